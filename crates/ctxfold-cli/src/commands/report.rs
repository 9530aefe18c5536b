//! `ctxfold report`.

use std::path::{Path, PathBuf};

use ctxfold::internal::{Recording, Report};

use super::replay::{ReplayFlags, with_output_cap};
use crate::failure::Failure;
use crate::output::Output;
use crate::page;
use crate::source::Source;
use crate::store_flag::StoreFlag;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A transcript or agent's log, - for standard input, a conversation's name or a fold's handle
    source: PathBuf,

    /// The HTML file to write, or - for standard output
    #[arg(short, long, value_name = "PAGE")]
    output: PathBuf,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    flags: ReplayFlags,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let source = Source::find(&args.source, &args.store).await?;
    let inputs = match source {
        Source::Transcript(_) => vec![args.source.clone()],
        _ => args.store.files()?,
    };
    for input in &inputs {
        if Output::new(Some(&args.output), input)?.replaces_input() {
            let why = "-o names the file that the conversation is read from: choose another";
            return Err(Failure::Usage(why.into()));
        }
    }

    let report = match source {
        Source::Transcript(transcript) => {
            let replay = with_output_cap(&args.flags.replay().await?, transcript.output_cap())?;
            Report::of_transcript(&replay, &transcript).await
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
    let report = report.map_err(|why| Failure::at(&args.source, why))?;
    let output = Output::new(Some(&args.output), &args.source)?.private();
    output.write(&page::render(&title(&args.source), &report))
}

/// A page may be passed on, so it does not tell where its file was.
fn title(source: &Path) -> String {
    match source.file_name().filter(|_| source.exists()) {
        _ if source == Path::new("-") => "Standard input".into(),
        name => name.unwrap_or(source.as_os_str()).to_string_lossy().into(),
    }
}
