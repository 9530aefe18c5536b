//! `ctxfold replay`.

use std::path::PathBuf;

use ctxfold::internal::{Comparison, Prices, Replay};
use ctxfold::{Compactor, Config, Strategy};

use crate::failure::Failure;
use crate::input::read_transcript;
use crate::settings::Settings;
use crate::terminal::{print, printable};

/// Small enough for most recorded sessions to outgrow.
const DEFAULT_WINDOW: usize = 32_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Transcripts or agents' logs, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Write JSON, with every policy for every file
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: ReplayFlags,
}

/// What `replay` and `report` assume.
#[derive(clap::Args)]
pub(crate) struct ReplayFlags {
    /// The price of cached input, as a multiple of plain input's
    #[arg(long, value_name = "X", default_value_t = Prices::default().cache_read, value_parser = parse_price)]
    cache_read_price: f64,

    /// The price of input that is not cached yet
    #[arg(long, value_name = "X", default_value_t = Prices::default().cache_write, value_parser = parse_price)]
    cache_write_price: f64,

    /// The price of a summary's output
    #[arg(long, value_name = "X", default_value_t = Prices::default().output, value_parser = parse_price)]
    output_price: f64,

    /// The size to assume for a model's summary; 0 for none
    #[arg(long, value_name = "N", default_value_t = 700)]
    summary_tokens: usize,

    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let replay = args.flags.replay().await?;
    let mut comparison = Comparison::new(replay.budget);
    for file in &args.files {
        let transcript = read_transcript(file)?;
        let replay = with_output_cap(&replay, transcript.output_cap())?;
        let replayed = replay.run(transcript.full_history(), |_| {}).await;
        let replayed = replayed.map_err(|why| Failure::at(file, why))?;
        comparison.add(file.display().to_string(), replayed);
    }
    print(&if args.json { comparison.json() } else { printable(&comparison.to_string()) })
}

impl ReplayFlags {
    pub(crate) async fn replay(&self) -> Result<Replay, Failure> {
        let config = self.settings.config()?;
        if config.compaction.strategy != Strategy::Ledger {
            let why = "the simple strategy needs a model, and a replay calls none";
            return Err(Failure::Usage(why.into()));
        }
        let window = self.settings.find_window(&config).await?.unwrap_or(DEFAULT_WINDOW);
        self.with(&config, Some(window))
    }

    /// For folds that were really made, where no window is assumed and any strategy will do.
    pub(crate) fn retrace(&self) -> Result<Replay, Failure> {
        let config = self.settings.config()?;
        self.with(&config, self.settings.given_window(&config))
    }

    fn with(&self, config: &Config, window: Option<usize>) -> Result<Replay, Failure> {
        let compactor = Compactor::new(config);
        let budget = window.map(|window| compactor.budget(window, None)).transpose()?;
        Ok(Replay {
            budget: budget.unwrap_or_default(),
            compactor,
            prices: Prices {
                cache_read: self.cache_read_price,
                cache_write: self.cache_write_price,
                output: self.output_price,
            },
            summary_tokens: self.summary_tokens,
        })
    }
}

/// `replay` with the reserve that a request with this output cap gets.
pub(crate) fn with_output_cap(replay: &Replay, cap: Option<usize>) -> Result<Replay, Failure> {
    let window = replay.budget.window().unwrap_or(DEFAULT_WINDOW);
    Ok(Replay { budget: replay.compactor.budget(window, cap)?, ..replay.clone() })
}

fn parse_price(text: &str) -> Result<f64, String> {
    let price = text.trim().parse().ok().filter(|price| (0.0..=1e6).contains(price));
    price.ok_or_else(|| "expected a number of 0 or more, such as 0.1".into())
}
