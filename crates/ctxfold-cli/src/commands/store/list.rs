//! `ctxfold store list` and `store show`.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use console::{Alignment, measure_text_width, pad_str};
use ctxfold::Store;
use ctxfold::internal::{AGE_UNITS, Overview, Recording, grouped, overview};
use ctxfold::store::Listing;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::store_flag::Place;
use crate::terminal::{print, printable, tell};

pub(super) async fn list(
    store: &dyn Store,
    json: bool,
    caller: Option<String>,
    place: &Place,
) -> Result<(), Failure> {
    let mut all = overview(store).await?;
    all.retain(|one| caller.is_none() || one.listing.caller == caller);
    if json {
        return print(&format!("{:#}\n", Value::from_iter(all.iter().map(as_json))));
    }
    if all.is_empty() {
        let whose = caller.map(|caller| format!(" of the caller {caller:?}")).unwrap_or_default();
        tell(format_args!("There are no conversations{whose} in {place}."));
        return Ok(());
    }
    let mut rows = vec![
        ["USED", "EXPIRES", "MESSAGES", "CALLER", "AGENT", "FOLDER", "NAME", "TITLE"]
            .map(String::from)
            .to_vec(),
    ];
    rows.extend(all.iter().map(|Overview { listing, title, origin, .. }| {
        let [caller, agent, folder] = [&listing.caller, &origin.agent, &origin.folder].map(or_dash);
        vec![
            used(listing),
            expires(listing),
            grouped(listing.messages),
            caller,
            agent,
            from_home(folder),
            listing.name.clone(),
            title.clone(),
        ]
    }));
    // One person's store has one caller, whose id says nothing.
    let mut callers = all.iter().filter_map(|one| one.listing.caller.as_ref());
    let first = callers.next();
    if callers.all(|other| Some(other) == first) {
        rows.iter_mut().for_each(|row| _ = row.remove(3));
    }
    print(&table(&rows))
}

/// `name` is a conversation's name, or the handle of any of its folds.
pub(super) async fn show(
    store: Arc<dyn Store>,
    name: &str,
    json: bool,
    place: &Place,
) -> Result<(), Failure> {
    let recording = match store.conversation(name).await? {
        Some(_) => Recording::of_conversation(Arc::clone(&store), name).await?,
        None if store.fold(name).await?.is_some() => {
            Recording::of_handle(Arc::clone(&store), name).await?
        }
        None => {
            return Err(Failure::Failed(format!(
                "{place} has no conversation or fold named {name:?}"
            )));
        }
    };
    let is_it =
        |one: &Overview| one.listing.name == name || one.forks.iter().any(|fork| fork == name);
    let (one, folds) = (overview(&*store).await?.into_iter().find(is_it), recording.folds());
    let text = folds.last().map(|fold| fold.text()).filter(|text| !text.is_empty());
    if json {
        let mut shown = one.as_ref().map_or_else(|| json!({"name": name}), as_json);
        shown["folds"] = folds.iter().map(|fold| json!({"handle": fold.handle(), "folded": fold.folded(), "made_at": fold.made_at()})).collect();
        shown["text"] = text.into();
        return print(&format!("{shown:#}\n"));
    }
    let mut rows =
        vec![("Name", name.to_owned()), ("Messages", grouped(recording.history().len()))];
    if let Some(Overview { listing, title, origin, forks }) = &one {
        rows.extend([
            ("Title", title.clone()),
            ("Agent", or_dash(&origin.agent)),
            ("Folder", or_dash(&origin.folder)),
        ]);
        rows.extend([
            ("Caller", or_dash(&listing.caller)),
            ("Used", used(listing)),
            ("Expires", expires(listing)),
        ]);
        rows.extend(
            [&listing.name]
                .into_iter()
                .chain(forks)
                .filter(|other| *other != name)
                .map(|other| ("Fork", other.clone())),
        );
    }
    for fold in folds {
        let (handle, folded, at) =
            (fold.handle().unwrap_or("-"), grouped(fold.folded()), grouped(fold.made_at()));
        rows.push(("Fold", format!("{handle}, made at message {at}, stands for {folded}")));
    }
    let rows = Vec::from_iter(rows.into_iter().map(|(label, value)| vec![label.into(), value]));
    print(
        &(table(&rows) + &text.map(|text| format!("\n{}\n", printable(&text))).unwrap_or_default()),
    )
}

fn as_json(Overview { listing, title, origin, forks }: &Overview) -> Value {
    let seconds = |time: &SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let Listing { name, messages, fold, updated, caller, expires, .. } = listing;
    json!({
        "name": name, "messages": messages, "fold": fold, "updated": seconds(updated),
        "caller": caller, "expires": expires.as_ref().map(seconds),
        "title": title, "agent": origin.agent, "folder": origin.folder, "forks": forks,
    })
}

fn table(rows: &[Vec<String>]) -> String {
    let cell = |text: &String| printable(text).replace(['\n', '\t'], " ");
    let rows = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(cell))));
    let width = |at: usize| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows[0].len()).map(width));
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
        format!("{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn or_dash(text: &Option<String>) -> String {
    text.clone().unwrap_or("-".into())
}

fn from_home(folder: String) -> String {
    let rest = std::env::home_dir().and_then(|home| {
        Some(std::path::Path::new("~").join(std::path::Path::new(&folder).strip_prefix(home).ok()?))
    });
    rest.map_or(folder, |short| short.display().to_string())
}

fn used(listing: &Listing) -> String {
    format!("{} ago", rounded(listing.updated.elapsed().unwrap_or_default()))
}

fn expires(listing: &Listing) -> String {
    let left = |end: SystemTime| {
        end.duration_since(SystemTime::now())
            .map_or("now".into(), |left| format!("in {}", rounded(left)))
    };
    listing.expires.map_or("never".into(), left)
}

pub(crate) fn rounded(time: Duration) -> String {
    let seconds = time.as_secs();
    let (unit, size) =
        AGE_UNITS[1..].iter().find(|(_, size)| seconds >= *size).unwrap_or(&('s', 1));
    format!("{}{unit}", seconds / size)
}
