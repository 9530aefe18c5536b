//! `ctxfold windows`.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use ctxfold::MemoryStore;
use ctxfold::internal::grouped;
use ctxfold_proxy::{StoredWindow, learnt_windows, reset_windows};
use serde_json::{Value, json};

use super::store::rounded;
use crate::failure::Failure;
use crate::store_flag::StoreFlag;
use crate::terminal::{print, printable, tell};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this model's
    model: Option<String>,

    /// Forget them. Proxies that are running on this store do so at their next request
    #[arg(long)]
    reset: bool,

    /// Print JSON
    #[arg(long, conflicts_with = "reset")]
    json: bool,

    #[command(flatten)]
    store: StoreFlag,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let store = args.store.open_existing().await?.unwrap_or_else(|| Arc::new(MemoryStore::new()));
    if args.reset {
        let count = reset_windows(&*store, args.model.as_deref()).await?;
        tell(format_args!("Forgot {count} learnt window{}.", if count == 1 { "" } else { "s" }));
        return Ok(());
    }
    let mut windows = learnt_windows(&*store).await?;
    windows.retain(|window| args.model.as_ref().is_none_or(|model| window.model == *model));
    if args.json {
        return print(&format!("{:#}\n", Value::from_iter(windows.iter().map(as_json))));
    }
    if windows.is_empty() {
        tell(format_args!("No learnt window is in force in {}.", args.store.place()?));
    }
    print(&printable(&windows.iter().map(as_line).collect::<String>()))
}

fn as_json(StoredWindow { upstream, model, caller, learnt }: &StoredWindow) -> Value {
    let expires = learnt.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    json!({
        "upstream": upstream, "model": model, "caller": caller, "window": learnt.tokens,
        "evidence": learnt.evidence, "expires": expires,
    })
}

fn as_line(window @ StoredWindow { upstream, model, caller, learnt }: &StoredWindow) -> String {
    let left = rounded(learnt.expires.duration_since(SystemTime::now()).unwrap_or_default());
    let (tokens, reason) = (grouped(learnt.tokens), window.reason());
    format!(
        "{model:?} at {upstream}, caller {caller}: {tokens} tokens for another {left}, because {reason}\n"
    )
}
