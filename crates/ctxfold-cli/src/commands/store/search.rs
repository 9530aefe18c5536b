//! `ctxfold store search`.

use std::collections::HashSet;
use std::sync::Arc;

use ctxfold::internal::{Query, Search, hits_page, overview, readable};
use ctxfold::{Error, Recall, Store};
use serde_json::{Value, json};

use crate::commands::recall::{MATCHES_PER_PAGE, PAGE_TOKENS};
use crate::failure::Failure;
use crate::terminal::{print, printable, role_name};

/// Ranks the messages of all conversations together, and prints page `page`, counted from 1.
pub(super) async fn search(
    store: Arc<dyn Store>,
    query: &str,
    page: usize,
    json: bool,
) -> Result<(), Failure> {
    let query =
        Query::new(query).ok_or_else(|| Failure::Usage("give a query to search for".into()))?;
    // Each entry that was read, and each message that was: its entry and its number.
    let (mut search, mut entries, mut places) = (Search::new(&query), Vec::new(), Vec::new());
    for one in overview(&*store).await? {
        // Forks share most of their messages.
        let mut seen = HashSet::new();
        for name in [one.listing.name].into_iter().chain(one.forks) {
            let recall = match one.listing.caller {
                Some(_) => Recall::of_handle(Arc::clone(&store), &name).await,
                None => Recall::of_conversation(Arc::clone(&store), &name).await,
            };
            let recall = match recall {
                // It was stored without its messages, or has just been forgotten.
                Err(Error::NotFound(_)) => continue,
                other => other?,
            };
            let read = |number, message: &ctxfold::Message| {
                if seen.insert((
                    number,
                    ring::digest::digest(&ring::digest::SHA256, message.json().as_bytes())
                        .as_ref()
                        .to_vec(),
                )) {
                    search.read(places.len(), message);
                    places.push((entries.len(), number));
                }
            };
            recall.visit(read).await?;
            entries.push((name, one.title.clone(), recall));
        }
    }
    let (ranked, mut hits) = (search.ranked(), Vec::new());
    for (entry, number) in ranked
        .chunks(MATCHES_PER_PAGE)
        .nth(page - 1)
        .unwrap_or_default()
        .iter()
        .map(|at| places[*at])
    {
        let (name, title, recall) = &entries[entry];
        hits.push((name, title, number, recall.message(number).await?));
    }
    let (total, pages) = (ranked.len(), ranked.len().div_ceil(MATCHES_PER_PAGE));
    if json {
        let matches = Value::from_iter(hits.iter().map(|(name, title, number, message)| {
            json!({"name": name, "title": title, "number": number, "role": role_name(message.role()), "text": readable(message)})
        }));
        return print(&format!(
            "{:#}\n",
            json!({"total": total, "page": page, "pages": pages, "matches": matches})
        ));
    }
    let hits =
        Vec::from_iter(hits.into_iter().map(|(name, title, number, message)| {
            (format!("{number} of {name}, {title:?}"), message)
        }));
    print(&printable(&hits_page(&query, &hits, total, (page, pages), PAGE_TOKENS)))
}
