//! `ctxfold store`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ctxfold::internal::{self, AGE_UNITS, Forgotten, grouped, parse_age};
use ctxfold::store::Listing;
use ctxfold::{MemoryStore, Store, StoreError};
use ctxfold_proxy::caller_id;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::store_flag::{Place, StoreFlag};
use crate::terminal::{print, printable, tell};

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
        Action::List { json, caller } => {
            let mut entries = store.list().await?;
            entries.retain(|entry| caller.is_none() || entry.caller == caller);
            if json { list_as_json(&entries) } else { list(&entries, caller, &place) }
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

fn list_as_json(entries: &[Listing]) -> Result<(), Failure> {
    let seconds = |time: &SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let entry = |Listing { name, messages, fold, updated, caller, expires, .. }: &Listing| {
        json!({
            "name": name, "messages": messages, "fold": fold, "updated": seconds(updated),
            "caller": caller, "expires": expires.as_ref().map(seconds),
        })
    };
    print(&format!("{:#}\n", Value::from_iter(entries.iter().map(entry))))
}

fn list(entries: &[Listing], caller: Option<String>, place: &Place) -> Result<(), Failure> {
    if entries.is_empty() {
        let whose = caller.map(|caller| format!(" of the caller {caller:?}")).unwrap_or_default();
        tell(format_args!("There are no conversations{whose} in {place}."));
        return Ok(());
    }
    let row = |Listing { name, messages, fold, updated, caller, expires, .. }: &Listing| {
        let left = |end: SystemTime| end.duration_since(SystemTime::now());
        let expires = expires
            .map(|end| left(end).map_or("now".into(), |left| format!("in {}", rounded(left))));
        [
            format!("{} ago", rounded(updated.elapsed().unwrap_or_default())),
            expires.unwrap_or("never".into()),
            grouped(*messages),
            caller.clone().unwrap_or("-".into()),
            fold.clone().unwrap_or("-".into()),
            name.clone(),
        ]
    };
    let titles = ["USED", "EXPIRES", "MESSAGES", "CALLER", "FOLD", "NAME"].map(String::from);
    let rows = Vec::from_iter([titles].into_iter().chain(entries.iter().map(row)));
    let [callers, folds] = [3, 4].map(|at| rows.iter().map(|row| row[at].len()).max().unwrap_or(0));
    // Names come last, since their width on a terminal is not known.
    let line = |[used, expires, messages, caller, fold, name]: &[String; 6]| {
        format!(
            "{used:<8}  {expires:<7}  {messages:>8}  {caller:<callers$}  {fold:<folds$}  {name}\n"
        )
    };
    print(&printable(&rows.iter().map(line).collect::<String>()))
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

pub(super) fn rounded(time: Duration) -> String {
    let seconds = time.as_secs();
    let (unit, size) =
        AGE_UNITS[1..].iter().find(|(_, size)| seconds >= *size).unwrap_or(&('s', 1));
    format!("{}{unit}", seconds / size)
}
