//! `ctxfold inspect`.

use std::path::PathBuf;

use ctxfold::{Budget, Compactor};

use crate::failure::Failure;
use crate::inspect::{Findings, screen};
use crate::settings::Settings;
use crate::source::Source;
use crate::store_flag::StoreFlag;
use crate::terminal::{print, print_styled};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A transcript or log (- for standard input), a conversation's name, a handle, or a folder for its
    /// last session [default: the last session in this folder]
    source: Option<PathBuf>,

    /// Write JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let config = args.settings.config()?;
    let transcript =
        Source::or_last(args.source.as_deref(), &args.store).await?.0.transcript().await?;
    let budget = match args.settings.find_window(&config).await?.or(transcript.recorded_window()) {
        Some(window) => Compactor::new(&config).budget(window, transcript.output_cap())?,
        None => Budget::without_window(&config.loop_control),
    };
    let findings = Findings::new(&transcript, budget);
    match args.json {
        true => print(&format!("{:#}\n", findings.to_json())),
        false => print_styled(&screen::draw(&findings)),
    }
}
