//! The store's conversations as people look for them: each once, with its title and where it came from.

use std::collections::HashMap;

use ctxfold_core::{Format, Message, title_of};
use serde::{Deserialize, Serialize};

use super::copies::{Likeness, Original};
use super::lineage::Lineage;
use super::{FoldQuery, Listing, ProxyFold, Store, StoreError, Tip, fold_fact_key};

/// An agent's instructions may come before the user's first words, but no more than this.
const TITLE_WITHIN_BYTES: usize = 64 << 10;
/// Comparing conversations reads them whole. More with one title are a template's, and not copies.
const MAX_COMPARED: usize = 12;
const FACTS_AT_ONCE: usize = 500;

/// Where a proxied conversation came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The program's name.
    pub agent: Option<String>,
    /// The folder that it ran in.
    pub folder: Option<String>,
}

/// One conversation.
#[derive(Clone, Debug)]
pub struct Overview {
    /// Its entry or, if it has several, the one that was used last.
    pub listing: Listing,
    /// The start of the user's first words. It is empty if the store has none.
    pub title: String,
    /// Where it came from, as far as that is known.
    pub origin: Origin,
    /// The names of its other entries: its forks, and its caller's copies of it.
    pub forks: Vec<String>,
}

impl Origin {
    /// The key and the value that keep it with the fold `handle`.
    pub fn as_fact(&self, handle: &str) -> (String, String) {
        (origin_key(handle), serde_json::json!(self).to_string())
    }
}

fn origin_key(handle: &str) -> String {
    fold_fact_key(handle, "origin")
}

/// Every conversation, the one that was used last first.
pub async fn overview(store: &dyn Store) -> Result<Vec<Overview>, StoreError> {
    let (mut all, folds) = (Vec::new(), store.proxy_folds().await?);
    for listing in store.named().await? {
        let Some(stored) = store.conversation(&listing.name).await? else { continue };
        let title = match stored.format() {
            Ok(format) => title(store, format, stored.head.tip).await?,
            Err(_) => String::new(),
        };
        all.push(Overview { listing, title, origin: Origin::default(), forks: Vec::new() });
    }
    let (lineage, mut alike) = (Lineage::new(&folds), HashMap::<_, Vec<_>>::new());
    for root in lineage.roots() {
        alike
            .entry((&root.scope, title(store, root.format, root.tip).await?))
            .or_default()
            .push(root);
    }
    let named = all.len();
    for ((_, title), roots) in alike {
        for copies in grouped_by_copy(store, &lineage, roots).await? {
            let mut newest =
                Vec::from_iter(copies.into_iter().flat_map(|root| lineage.newest_from(root)));
            newest.sort_by_key(|fold| (fold.used, fold.tip.len, &fold.handle));
            let Some(listing) = newest.pop().map(Listing::proxied) else { continue };
            let forks = newest.into_iter().rev().map(|fold| fold.handle.clone()).collect();
            all.push(Overview { listing, title: title.clone(), origin: Origin::default(), forks });
        }
    }
    for some in all[named..].chunks_mut(FACTS_AT_ONCE) {
        let facts = some.iter().map(|one| origin_key(&one.listing.name)).collect();
        let found = store.find_fold(&FoldQuery { facts, ..FoldQuery::default() }).await?;
        for (one, value) in some.iter_mut().zip(found.facts) {
            one.origin =
                value.and_then(|value| serde_json::from_str(&value).ok()).unwrap_or_default();
        }
    }
    all.sort_by(|a, b| {
        b.listing.updated.cmp(&a.listing.updated).then(a.listing.name.cmp(&b.listing.name))
    });
    Ok(all)
}

async fn title(store: &dyn Store, format: Format, tip: Tip) -> Result<String, StoreError> {
    let messages = store.messages(tip, 1, TITLE_WITHIN_BYTES).await?;
    let mut messages = messages.into_iter().flat_map(|json| Message::from_string(format, json));
    Ok(messages.find_map(|message| title_of(&message)).unwrap_or_default())
}

/// `roots` in groups that are each one conversation.
async fn grouped_by_copy<'a>(
    store: &dyn Store,
    lineage: &Lineage<'a>,
    mut roots: Vec<&'a ProxyFold>,
) -> Result<Vec<Vec<&'a ProxyFold>>, StoreError> {
    let (mut groups, is_few) = (Vec::new(), roots.len() <= MAX_COMPARED);
    while let Some(first) = roots.pop() {
        let mut group = vec![first];
        if is_few && !roots.is_empty() {
            let original = Original::read(store, lineage, first).await?;
            for other in std::mem::take(&mut roots) {
                let is_copy = original.likeness(store, lineage, other).await? == Likeness::Copy;
                if is_copy { &mut group } else { &mut roots }.push(other);
            }
        }
        groups.push(group);
    }
    Ok(groups)
}
