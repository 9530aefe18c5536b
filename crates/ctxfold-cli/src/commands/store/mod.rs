//! `ctxfold store`.

mod list;
mod search;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ctxfold::internal::{self, Forgotten, grouped, parse_age};
use ctxfold::{MemoryStore, Store, StoreError};
use ctxfold_proxy::caller_id;

pub(super) use self::list::rounded;
use crate::failure::Failure;
use crate::store_flag::{Place, StoreFlag};
use crate::terminal::{print, tell};

/// No more of the conversations that share text with a forgotten one are named.
const NAMED_AT_MOST: usize = 10;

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

        /// Show only what this caller sent through the proxy
        #[arg(long, value_name = "ID")]
        caller: Option<String>,
    },
    /// Show one conversation: where it came from, its folds, and the newest fold's text
    Show {
        /// A name or a handle
        name: String,

        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Search the messages of every conversation
    Search {
        /// Words, a name, a path or a phrase to find
        #[arg(required = true)]
        query: Vec<String>,

        /// Which page of the matches to print
        #[arg(long, value_name = "N", default_value = "1")]
        page: NonZeroUsize,

        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete conversations for good, with all their folds, forks and copies
    Forget {
        /// Names or handles, as `store list` shows them
        #[arg(required_unless_present = "caller", value_name = "NAME")]
        names: Vec<String>,

        /// Delete all that this caller sent through the proxy
        #[arg(long, value_name = "ID", conflicts_with = "names")]
        caller: Option<String>,
    },
    /// Delete the conversations that have expired
    Prune {
        /// Delete all that were not used for this long instead, even those with no expiry, such as 30d
        #[arg(long, value_name = "AGE", value_parser = parse_age)]
        older_than: Option<Duration>,
    },
    /// Print the id of the caller whose key is on standard input
    Caller,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let (place, existing) = (args.store.place()?, args.store.open_existing().await?);
    let store = existing.clone().unwrap_or_else(|| Arc::new(MemoryStore::new()));
    match args.action {
        Action::List { json, caller } => list::list(&*store, json, caller, &place).await,
        Action::Show { name, json } => list::show(store, &name, json, &place).await,
        Action::Search { query, page, json } => {
            search::search(store, &query.join(" "), page.get(), json).await
        }
        Action::Forget { caller: Some(caller), .. } => {
            match internal::forget_caller(&*store, &caller).await.map_err(with_advice)? {
                0 => {
                    Err(Failure::Failed(format!("{place} has nothing from the caller {caller:?}")))
                }
                count => tell_count(count, &place),
            }
        }
        Action::Forget { names, .. } => forget(&*store, &names, &place).await,
        Action::Prune { older_than: Some(age) } => {
            let cutoff = SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH);
            tell_count(store.prune(cutoff.max(UNIX_EPOCH)).await.map_err(with_advice)?, &place)
        }
        Action::Prune { older_than: None } => {
            tell_count(store.prune_expired().await.map_err(with_advice)?, &place)
        }
        Action::Caller if existing.is_none() => {
            Err(Failure::Failed(format!("there is no store at {place}")))
        }
        Action::Caller => print_caller(&*store).await,
    }
}

async fn forget(store: &dyn Store, names: &[String], place: &Place) -> Result<(), Failure> {
    // A name may be listed now and go with an earlier one, as an archive or a copy does.
    let listed = store.list().await?;
    let (mut unknown, mut alike, mut unerased) = (Vec::new(), BTreeSet::new(), None);
    for name in names {
        match internal::forget(store, name).await {
            Ok(Forgotten { entries: 0, .. }) if !listed.iter().any(|entry| entry.name == *name) => {
                unknown.push(format!("{name:?}"));
            }
            Ok(Forgotten { entries, copies, related }) => {
                match entries.saturating_sub(1 + copies.len()) {
                    0 => tell(format_args!("Forgot {name}.")),
                    more => tell(format_args!(
                        "Forgot {name}, and {} of its forks or archives.",
                        grouped(more)
                    )),
                }
                for copy in listed.iter().filter(|entry| copies.contains(&entry.name)) {
                    let caller = copy.caller.as_deref().unwrap_or("-");
                    tell(format_args!("Forgot its copy {}, of the caller {caller}.", copy.name));
                }
                alike.extend(related);
                unerased = None;
            }
            Err(error @ StoreError::NotErased(_)) => unerased = Some(error),
            Err(error) => return Err(error.into()),
        }
    }
    let staying = store.list().await?.into_iter().map(|entry| entry.name);
    tell_of_related(&Vec::from_iter(staying.filter(|name| alike.contains(name))));
    if unknown.len() < names.len() {
        tell_of_backups(place);
    }
    match unerased {
        Some(error) => Err(with_advice(error)),
        None if unknown.is_empty() => Ok(()),
        None => Err(Failure::Failed(format!(
            "{place} has no conversation named {}",
            unknown.join(" or ")
        ))),
    }
}

fn tell_of_related(names: &[String]) {
    if !names.is_empty() {
        let more = if names.len() > NAMED_AT_MOST { " …" } else { "" };
        let shown = names[..names.len().min(NAMED_AT_MOST)].join(" ");
        tell(format_args!(
            "Other conversations have some of the same text, and were kept: {shown}{more}"
        ));
    }
}

fn tell_count(count: usize, place: &Place) -> Result<(), Failure> {
    let plural = if count == 1 { "" } else { "s" };
    tell(format_args!("Forgot {} conversation{plural}.", grouped(count)));
    if count > 0 {
        tell_of_backups(place);
    }
    Ok(())
}

/// No client can make the server overwrite its files.
fn tell_of_backups(place: &Place) {
    if matches!(place, Place::Postgres { .. }) {
        tell(
            "The rows are deleted, but PostgreSQL keeps their bytes in its files until it reuses \
             the space, and in its backups.",
        );
    }
}

fn with_advice(error: StoreError) -> Failure {
    match error {
        StoreError::NotErased(_) => {
            Failure::Failed(format!("{error}. Close that program, then run `ctxfold store prune`"))
        }
        _ => error.into(),
    }
}

/// The key is not an argument, since other accounts can see those.
async fn print_caller(store: &dyn Store) -> Result<(), Failure> {
    let text = std::io::read_to_string(std::io::stdin());
    let text = text.map_err(|why| Failure::at("-".as_ref(), why))?;
    let keys = text.lines().map(str::trim).filter(|key| !key.is_empty());
    let keys = Vec::from_iter(keys.map(str::as_bytes));
    if keys.is_empty() {
        return Err(Failure::Usage("give the caller's key on standard input".into()));
    }
    print(&format!("{}\n", caller_id(&store.secret().await?, keys)))
}
