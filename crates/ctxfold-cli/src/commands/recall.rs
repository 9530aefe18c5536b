//! `ctxfold recall`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use ctxfold::internal::readable;
use ctxfold::{Recall, RecallRequest, Role};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::source::Source;
use crate::store_flag::StoreFlag;
use crate::terminal::{print, print_exact, printable};

const MATCHES_PER_PAGE: usize = 20;
/// Enough for a page of text to have as many matches as a page of JSON.
const PAGE_TOKENS: usize = 4000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A transcript (- for standard input), a conversation's name or a fold's handle
    source: PathBuf,

    /// Words, a name, a path or a phrase to find. If it starts with a dash, put -- before it
    query: Vec<String>,

    /// Print message N whole instead of searching
    #[arg(long, value_name = "N", conflicts_with_all = ["query", "page"], value_parser = parse_number)]
    message: Option<usize>,

    /// Which page of the matches to print
    #[arg(long, value_name = "N", default_value = "1")]
    page: NonZeroUsize,

    /// Print JSON: the matches or, with --message, the message as it was written
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    store: StoreFlag,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let query = args.query.join(" ");
    if args.message.is_none() && query.trim().is_empty() {
        return Err(Failure::Usage("give a query to search for, or --message N".into()));
    }
    let recall = Source::find(&args.source, &args.store).await?.recall().await?;
    let page = args.page.get();
    match (args.message, args.json) {
        (Some(number), true) => print_exact(&format!("{}\n", recall.message(number).await?.json())),
        (Some(number), false) => print_exact(&readable(&recall.message(number).await?)),
        (None, true) => print_exact(&format!("{:#}\n", matches(&recall, &query, page).await?)),
        (None, false) => {
            let mut request = RecallRequest::search(query);
            request.page = Some(page);
            print(&printable(&recall.max_tokens(PAGE_TOKENS).answer(&request).await?))
        }
    }
}

async fn matches(recall: &Recall, query: &str, page: usize) -> Result<Value, Failure> {
    let ranked = recall.search(query).await?;
    let mut matches = Vec::new();
    for number in ranked.chunks(MATCHES_PER_PAGE).nth(page - 1).unwrap_or_default() {
        let message = recall.message(*number).await?;
        let role = match message.role() {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            _ => "tool",
        };
        matches.push(json!({"number": number, "role": role, "text": readable(&message)}));
    }
    let pages = ranked.len().div_ceil(MATCHES_PER_PAGE);
    Ok(json!({"total": ranked.len(), "page": page, "pages": pages, "matches": matches}))
}

/// `12`, or `#12` as folds write it.
fn parse_number(text: &str) -> Result<usize, String> {
    text.trim_start_matches('#').parse().map_err(|_| "expected a message's number".into())
}
