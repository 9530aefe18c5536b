//! `ctxfold recall`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use ctxfold::internal::readable;
use ctxfold::{Message, RecallRequest};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::folder::{Folder, Place};
use crate::reader::{Reader, ReaderFlags};
use crate::terminal::{print, print_whole, printable, role_name};

pub(super) const MATCHES_PER_PAGE: usize = 20;
/// Enough for a page of text to have as many matches as a page of JSON.
pub(super) const PAGE_TOKENS: usize = 4000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A transcript or log (- for standard input), a conversation's name, a fold's handle or a folder
    source: PathBuf,

    /// Words, a name, a path or a phrase to find. If it starts with a dash, put -- before it
    query: Vec<String>,

    /// Print message N whole instead of searching
    #[arg(long, value_name = "N", conflicts_with_all = ["query", "page"], value_parser = parse_number)]
    message: Option<usize>,

    /// Which page of the matches to print
    #[arg(long, value_name = "N", default_value = "1")]
    page: NonZeroUsize,

    /// In an agent's log, read only the live context, numbered as inspect and compact number it
    #[arg(long)]
    live: bool,

    /// Print JSON: the matches or, with --message, the message as it was written
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    pub(crate) reader: ReaderFlags,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let query = args.query.join(" ");
    if args.message.is_none() && query.trim().is_empty() {
        return Err(Failure::Usage("give a query to search for, or --message N".into()));
    }
    if let Some(folder) = args.reader.folder(&args.source).await {
        return search_folder(&folder, &query, &args);
    }
    let recall = args.reader.find(&args.source, args.live).await?;
    let page = args.page.get();
    match (args.message, args.json) {
        (Some(number), true) => print_whole(&format!("{}\n", recall.message(number).await?.json())),
        (Some(number), false) => print_whole(&readable(&recall.message(number).await?)),
        (None, true) => print_whole(&format!("{:#}\n", matches(&recall, &query, page).await?)),
        (None, false) => {
            let mut request = RecallRequest::search(query);
            request.page = Some(page);
            print(&printable(&recall.answer(&request, PAGE_TOKENS).await?))
        }
    }
}

async fn matches(recall: &Reader, query: &str, page: usize) -> Result<Value, Failure> {
    let ranked = recall.search(query).await?;
    let mut matches = Vec::new();
    for number in ranked.chunks(MATCHES_PER_PAGE).nth(page - 1).unwrap_or_default() {
        matches.push(as_match(*number, &recall.message(*number).await?));
    }
    let pages = ranked.len().div_ceil(MATCHES_PER_PAGE);
    Ok(json!({"total": ranked.len(), "page": page, "pages": pages, "matches": matches}))
}

fn search_folder(folder: &Folder, query: &str, args: &Args) -> Result<(), Failure> {
    if args.message.is_some() || args.live {
        return Err(Failure::Usage("--message and --live need one file, not a folder".into()));
    }
    let page = args.page.get();
    let found = folder.search(query, page, MATCHES_PER_PAGE)?;
    if !args.json {
        return print(&printable(&found.to_text(PAGE_TOKENS)));
    }
    let with_file = |(Place { file, number }, message): &(Place, Message)| {
        let mut found = as_match(*number, message);
        found["file"] = file.to_string_lossy().into();
        found
    };
    let matches: Value = found.hits.iter().map(with_file).collect();
    let all = json!({"total": found.total, "page": page, "pages": found.pages, "matches": matches});
    print_whole(&format!("{all:#}\n"))
}

fn as_match(number: usize, message: &Message) -> Value {
    json!({"number": number, "role": role_name(message.role()), "text": readable(message)})
}

/// `12`, or `#12` as folds write it.
fn parse_number(text: &str) -> Result<usize, String> {
    text.trim_start_matches('#').parse().map_err(|_| "expected a message's number".into())
}
