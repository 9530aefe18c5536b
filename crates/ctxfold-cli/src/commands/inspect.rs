//! `ctxfold inspect`.

use std::path::PathBuf;

use ctxfold::{Budget, Compactor};

use crate::failure::Failure;
use crate::input::read_transcript;
use crate::inspect::{Findings, screen};
use crate::settings::Settings;
use crate::terminal::{print, print_styled};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The transcript or agent's log, or - for standard input
    file: PathBuf,

    /// Write JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let config = args.settings.config()?;
    let transcript = read_transcript(&args.file)?;
    let budget = match args.settings.find_window(&config).await?.or(transcript.recorded_window()) {
        Some(window) => Compactor::new(&config).budget(window, transcript.output_cap())?,
        None => Budget::default(),
    };
    let findings = Findings::new(&transcript, budget);
    match args.json {
        true => print(&format!("{:#}\n", findings.to_json())),
        false => print_styled(&screen::draw(&findings)),
    }
}
