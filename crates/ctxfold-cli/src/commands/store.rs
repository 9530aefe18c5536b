//! `ctxfold store`.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ctxfold::internal::{AGE_UNITS, grouped, parse_age};
use ctxfold::store::Listing;
use ctxfold::{MemoryStore, Store};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::store_flag::StoreFlag;
use crate::terminal::{print, printable, tell};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    store: StoreFlag,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the conversations, the newest first
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete conversations for good
    Forget {
        /// Names, as `store list` shows them
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Delete the conversations that have not changed for some time
    Prune {
        /// A number and a unit (s, m, h, d or w), such as 30d
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Duration,
    },
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let store = args.store.open_existing().await?.unwrap_or_else(|| Arc::new(MemoryStore::new()));
    let place = args.store.place()?.to_string();
    match args.action {
        Action::List { json } => list(&store.list().await?, json, &place),
        Action::Forget { names } => forget(&*store, &names, &place).await,
        Action::Prune { older_than } => {
            let cutoff = SystemTime::now().checked_sub(older_than).unwrap_or(UNIX_EPOCH);
            let count = store.prune(cutoff.max(UNIX_EPOCH)).await?;
            let plural = if count == 1 { "" } else { "s" };
            tell(format_args!("Forgot {} conversation{plural}.", grouped(count)));
            Ok(())
        }
    }
}

fn list(entries: &[Listing], as_json: bool, place: &str) -> Result<(), Failure> {
    if as_json {
        let entry = |Listing { name, messages, fold, updated, .. }: &Listing| {
            let updated = updated.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
            json!({"name": name, "messages": messages, "fold": fold, "updated": updated})
        };
        return print(&format!("{:#}\n", Value::from_iter(entries.iter().map(entry))));
    }
    if entries.is_empty() {
        tell(format_args!("There are no conversations in {place}."));
        return Ok(());
    }
    let handles = entries.iter().filter_map(|entry| entry.fold.as_ref());
    let width = handles.map(String::len).max().unwrap_or(0).max("FOLD".len());
    // Names come last, since their width on a terminal is not known.
    let row = |changed: &str, messages: &str, fold: &str, name: &str| {
        format!("{changed:<8}  {messages:>8}  {fold:<width$}  {name}\n")
    };
    let mut table = row("CHANGED", "MESSAGES", "FOLD", "NAME");
    for Listing { name, messages, fold, updated, .. } in entries {
        table += &row(&ago(*updated), &grouped(*messages), fold.as_deref().unwrap_or("-"), name);
    }
    print(&printable(&table))
}

async fn forget(store: &dyn Store, names: &[String], place: &str) -> Result<(), Failure> {
    // A name may be listed now and go with an earlier one, as an archive does.
    let listed = store.list().await?;
    let mut unknown = Vec::new();
    for name in names {
        if store.forget(name).await? || listed.iter().any(|entry| entry.name == *name) {
            tell(format_args!("Forgot {name}."));
        } else {
            unknown.push(format!("{name:?}"));
        }
    }
    if unknown.is_empty() {
        return Ok(());
    }
    Err(Failure::Failed(format!("{place} has no conversation named {}", unknown.join(" or "))))
}

fn ago(time: SystemTime) -> String {
    let seconds = time.elapsed().unwrap_or_default().as_secs();
    let (unit, size) =
        AGE_UNITS[1..].iter().find(|(_, size)| seconds >= *size).unwrap_or(&('s', 1));
    format!("{}{unit} ago", seconds / size)
}
