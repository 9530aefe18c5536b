//! `ctxfold replay`.

use std::path::{Path, PathBuf};

use ctxfold::internal::{
    Comparison, Payoff, Prices, Replay, Subject, USUAL_SUMMARY_TOKENS, grouped,
};
use ctxfold::{Compactor, Config, Strategy};

use crate::failure::Failure;
use crate::settings::Settings;
use crate::source::Source;
use crate::store_flag::StoreFlag;
use crate::terminal::{print, printable, tell};

/// Small enough for most recorded sessions to outgrow.
const DEFAULT_WINDOW: usize = 32_000;
/// The reply may need a quarter of the window, and a fold some room too.
const FILLED_SHARE: f64 = 0.7;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Transcripts or logs (- for standard input), conversations' names, handles, or folders for all their
    /// sessions [default: the last session in this folder]
    #[arg(value_name = "SOURCE")]
    sources: Vec<PathBuf>,

    /// Write JSON, with every policy for every file
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    store: StoreFlag,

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
    #[arg(long, value_name = "N", default_value_t = USUAL_SUMMARY_TOKENS)]
    summary_tokens: usize,

    #[command(flatten)]
    settings: Settings,
}

/// A replay whose window may depend on its subject.
pub(crate) struct Replaying {
    replay: Replay,
    /// The user's, if they have chosen one.
    window: Option<usize>,
}

pub(crate) async fn run(args: Args) -> Result<(), Failure> {
    let replaying = args.flags.replaying().await?;
    let (mut comparison, mut payoff) =
        (Comparison::new(replaying.window.unwrap_or(DEFAULT_WINDOW)), Payoff::default());
    let mut add = async |source: Source, name: &Path| {
        let (subject, file) =
            (Subject::new(&source.transcript().await?), name.display().to_string());
        let replay = replaying.of(&subject)?;
        let replayed = replay.run(&subject, |_| {}).await.map_err(|why| Failure::at(name, why))?;
        comparison.add(file.clone(), &subject, replay.budget, replayed);
        if subject.is_agents_own() || replay.compactor.control().fold_at.is_some() {
            payoff
                .add(file, &subject, &replay, replaying.window.and(replay.budget.window()))
                .await
                .map_err(|why| Failure::at(name, why))?;
        }
        Ok::<_, Failure>(())
    };
    if args.sources.is_empty() {
        let (source, name) = Source::or_last(None, &args.store).await?;
        add(source, &name).await?;
    }
    for given in &args.sources {
        let mut names = Source::names(Some(given), &args.store).await?;
        // A session under `run` is in the agent's log too, and only the log has all of it.
        if names.iter().any(|name| Source::is_transcript(name)) {
            names.retain(|name| Source::is_transcript(name));
        }
        let mut read = 0;
        for name in &names {
            match async { add(Source::find(name, &args.store).await?, name).await }.await {
                Ok(()) => read += 1,
                Err(failure) if name != given => tell(format_args!("warning: skipped {failure}")),
                Err(failure) => return Err(failure),
            }
        }
        if read == 0 {
            return Err(Failure::at(given, "nothing in it could be replayed"));
        }
    }
    let mut json = comparison.json();
    json["payoff"] = payoff.json();
    print(&if args.json {
        format!("{json:#}\n")
    } else {
        printable(&format!("{comparison}{payoff}"))
    })
}

impl Replaying {
    /// What a log leaves out can fill a window alone. It is added to the default one, and to one that it would fill.
    pub(crate) fn of(&self, subject: &Subject) -> Result<Replay, Failure> {
        // A quarter of what is added may go to the reserve.
        let unlogged = (subject.unlogged_tokens().unwrap_or(0) * 4 / 3).next_multiple_of(1000);
        let window = match self.window {
            None => DEFAULT_WINDOW + unlogged,
            Some(window)
                if unlogged > 0 && subject.fixed_tokens() as f64 > window as f64 * FILLED_SHARE =>
            {
                tell(format_args!(
                    "warning: a log's system prompt and tools leave no room in a window of {}, so it gets {}",
                    grouped(window),
                    grouped(window + unlogged)
                ));
                window + unlogged
            }
            Some(window) => window,
        };
        Ok(Replay {
            budget: self.replay.compactor.budget(window, subject.output_cap)?,
            ..self.replay.clone()
        })
    }
}

impl ReplayFlags {
    pub(crate) async fn replaying(&self) -> Result<Replaying, Failure> {
        let config = self.settings.config()?;
        if config.compaction.strategy != Strategy::Ledger {
            let why = "the simple strategy needs a model, and a replay calls none";
            return Err(Failure::Usage(why.into()));
        }
        let window = self.settings.find_window(&config).await?;
        Ok(Replaying { replay: self.with(&config, window)?, window })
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

fn parse_price(text: &str) -> Result<f64, String> {
    let price = text.trim().parse().ok().filter(|price| (0.0..=1e6).contains(price));
    price.ok_or_else(|| "expected a number of 0 or more, such as 0.1".into())
}
