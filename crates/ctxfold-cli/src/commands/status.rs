//! `ctxfold status`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use ctxfold::internal::Origin;
use serde_json::Value;

use crate::failure::Failure;
use crate::savings::{Savings, running};
use crate::store_flag::StoreFlag;
use crate::terminal::{print, printable};

const INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep showing it as it changes, until Ctrl-C
    #[arg(short, long)]
    follow: bool,

    /// Print one short line for each proxy, for an agent's status bar
    #[arg(long, conflicts_with = "json")]
    line: bool,

    /// Print JSON, on one line
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    store: StoreFlag,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let (place, mut shown) = (args.store.place()?, None);
    loop {
        let text = text(&running(&place)?, &args);
        if !args.follow {
            return print(&text);
        }
        if shown.as_ref() != Some(&text) {
            if io::stdout().is_terminal() && !args.json {
                let _ = console::Term::stdout().clear_screen();
            }
            // Whoever read it has had enough.
            if io::stdout().write_all(text.as_bytes()).is_err() {
                return Ok(());
            }
            shown = Some(text);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn text(all: &[Savings], args: &Args) -> String {
    let block = |savings: &Savings| {
        let what = match (&savings.origin, &savings.address) {
            (_, Some(address)) => format!("serve on {address}"),
            (Origin { agent, folder }, None) => format!(
                "{} in {}",
                agent.as_deref().unwrap_or("run"),
                folder.as_deref().unwrap_or("?")
            ),
        };
        format!("{what}: {}\n", savings.receipt())
    };
    printable(&match all {
        _ if args.json => format!("{}\n", Value::from_iter(all.iter().map(Savings::json))),
        [] if args.line => "ctxfold: not running\n".into(),
        [] => "No `ctxfold run` or `ctxfold serve` is running on this store.\n".into(),
        _ if args.line => all.iter().map(|savings| savings.line() + "\n").collect(),
        _ => Vec::from_iter(all.iter().map(block)).join("\n"),
    })
}
