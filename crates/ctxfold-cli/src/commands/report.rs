//! `ctxfold report`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use ctxfold::internal::{Recording, Report, Subject, open_private};

use super::replay::ReplayFlags;
use crate::failure::Failure;
use crate::output::Output;
use crate::page;
use crate::source::{OVERWRITES_SOURCE, Source};
use crate::store_flag::StoreFlag;
use crate::terminal::tell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A transcript or log (- for standard input), a conversation's name, a handle, or a folder for its
    /// last session [default: the last session in this folder]
    source: Option<PathBuf>,

    /// The HTML file to write, or - for standard output [default: report.html beside the store, which is
    /// then opened in your browser]
    #[arg(short, long, value_name = "PAGE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    flags: ReplayFlags,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let (source, name) = Source::or_last(args.source.as_deref(), &args.store).await?;
    let page = args.output.clone().map_or_else(|| usual_page(&args.store), Ok)?;
    source.protect_store(Some(&page), &args.store)?;
    let output = Output::new(Some(&page), &name)?.private();
    if output.replaces_input() {
        return Err(Failure::Usage(OVERWRITES_SOURCE.into()));
    }

    let report = match source {
        Source::Transcript(transcript) => {
            let subject = Subject::new(&transcript);
            Report::of_subject(&args.flags.replaying().await?.of(&subject)?, &subject).await
        }
        Source::Conversation { store, name } => {
            let recording = Recording::of_conversation(store, &name).await?;
            Report::of_recording(&args.flags.retrace()?, &recording)
        }
        Source::Fold { store, handle } => {
            let recording = Recording::of_handle(store, &handle).await?;
            Report::of_recording(&args.flags.retrace()?, &recording)
        }
    };
    output.write(&page::render(&title(&name), &report.map_err(|why| Failure::at(&name, why))?))?;
    if args.output.is_none() {
        tell(format_args!("Wrote {}", page.display()));
        if io::stderr().is_terminal() && open::that_detached(&page).is_err() {
            tell("No browser could be started, so open it yourself.");
        }
    }
    Ok(())
}

/// One file that each report replaces, so that copies of conversations do not pile up.
fn usual_page(store: &StoreFlag) -> Result<PathBuf, Failure> {
    let page = store.place()?.beside("report.html")?;
    open_private(File::options().create(true).append(true), &page)
        .map_err(|why| Failure::at(&page, why))?;
    Ok(page)
}

/// A page may be passed on, so it does not tell where its file was.
fn title(source: &Path) -> String {
    match source.file_name().filter(|_| source.exists()) {
        _ if source == Path::new("-") => "Standard input".into(),
        name => name.unwrap_or(source.as_os_str()).to_string_lossy().into(),
    }
}
