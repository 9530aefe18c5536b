//! "Would it pay for me?": what the agent really did, beside ctxfold with several sizes to fold at.

use std::fmt;

use ctxfold_core::analysis::replay::Score;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Replay, Subject};
use crate::Error;
use crate::receipt::grouped;

const SIZES: [usize; 7] = [50_000, 75_000, 100_000, 150_000, 200_000, 300_000, 400_000];
/// The windows that most models have. A log that does not name its own is given the first that it fits.
const USUAL_WINDOWS: [usize; 2] = [200_000, 1_000_000];
/// A larger size keeps more in view, so it is suggested if it costs no more than this beyond the cheapest.
const NEARLY_AS_CHEAP: f64 = 1.05;
/// A size is suggested only if it costs this share of the default's at most.
const WORTHWHILE: f64 = 0.95;
const LEGEND: &str = "\
cost   cache-priced input and summaries of all these logs, over what the agent's own way comes to
worst  the same for the one log on which it does worst";

/// The replays of agents' own logs, each in its own window.
#[derive(Debug, Default)]
pub struct Payoff {
    logs: Vec<Log>,
}

#[derive(Debug, Serialize)]
struct Log {
    file: String,
    window: usize,
    /// Its largest request with no compaction.
    tokens: usize,
    has_times: bool,
    /// The size of the system prompt and tools that it leaves out, if its usage shows that.
    unlogged_tokens: Option<usize>,
    /// The same ways for every log, the agent's own first.
    ways: Vec<Way>,
}

#[derive(Clone, Debug, Serialize)]
struct Way {
    way: String,
    fold_at: Option<usize>,
    folds: usize,
    /// In tokens of plain input.
    cost: f64,
    names_kept: usize,
    names_needed: usize,
}

impl Payoff {
    /// Adds the log called `file`. `window` is the user's, if they have chosen one.
    pub async fn add(
        &mut self,
        file: String,
        subject: &Subject,
        replay: &Replay,
        window: Option<usize>,
    ) -> Result<(), Error> {
        let largest =
            subject.requests().iter().filter_map(|request| request.tokens).max().unwrap_or(0);
        let usual = USUAL_WINDOWS.into_iter().find(|window| *window >= largest);
        let window = window.or(subject.window).or(usual).unwrap_or(largest);
        let chosen = replay.compactor.control();
        let play = async |fold_at: Option<usize>, cache_timing: bool| {
            let mut control = chosen.clone();
            (control.fold_at, control.cache_timing) = (fold_at, cache_timing);
            let compactor = replay.compactor.with_control(control);
            let budget = compactor.budget(window, subject.output_cap)?;
            Replay { compactor, budget, ..replay.clone() }.run_alone(subject, SIZES[0]).await
        };
        let plain = play(None, true).await?;
        let budget = replay.budget.calibrated(&subject.meter());
        let way = |name: &str, fold_at, score: &Score| Way {
            way: name.into(),
            fold_at,
            folds: score.rewrites,
            cost: budget.scaled(score.cost as usize) as f64,
            names_kept: score.names.kept,
            names_needed: score.names.needed,
        };
        let own = subject.as_it_ran(
            replay.prices,
            subject.cache_lifetime(chosen.cache_seconds),
            replay.summary_tokens,
        );
        let mut ways = vec![
            way("the agent's own", None, &own),
            way("no compaction", None, &plain.endless),
            way("ctxfold", None, &plain.ctxfold),
        ];

        let (tokens, mut sizes) = (
            budget.scaled(plain.endless.peak_tokens),
            Vec::from_iter(SIZES.into_iter().chain(chosen.fold_at)),
        );
        sizes.sort_unstable();
        sizes.dedup();
        for size in sizes {
            // Not even an expired cache brings a fold this far below it.
            let score = if tokens < size / 4 {
                plain.ctxfold.clone()
            } else {
                play(Some(size), true).await?.ctxfold
            };
            ways.push(way(&flag(size), Some(size), &score));
            if chosen.fold_at == Some(size) {
                ways.push(way(
                    "  with no cache timing",
                    None,
                    &play(Some(size), false).await?.ctxfold,
                ));
            }
        }
        let (has_times, unlogged_tokens) = (subject.has_times(), subject.unlogged_tokens());
        self.logs.push(Log { file, window, tokens, has_times, unlogged_tokens, ways });
        Ok(())
    }

    /// Every way for every log, and the size that is suggested.
    pub fn json(&self) -> Value {
        json!({"suggested_fold_at": self.suggestion().and_then(|way| way.fold_at), "logs": self.logs})
    }

    fn totals(&self) -> Vec<Way> {
        let add = |mut sums: Vec<Way>, ways: Vec<Way>| {
            for (sum, way) in sums.iter_mut().zip(ways) {
                sum.folds += way.folds;
                sum.cost += way.cost;
                sum.names_kept += way.names_kept;
                sum.names_needed += way.names_needed;
            }
            sums
        };
        self.logs.iter().map(|log| log.ways.clone()).reduce(add).unwrap_or_default()
    }

    fn suggestion(&self) -> Option<Way> {
        let totals = self.totals();
        let most = totals.first()?.cost.min(totals.get(2)?.cost) * WORTHWHILE;
        let sized = || totals.iter().filter(|way| way.fold_at.is_some());
        let cheapest = sized().map(|way| way.cost).min_by(f64::total_cmp)?;
        sized().rfind(|way| way.cost <= most.min(cheapest * NEARLY_AS_CHEAP)).cloned()
    }

    fn write_notes(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |holds: fn(&Log) -> bool| self.logs.iter().filter(|log| holds(log)).count();
        let unlogged = || self.logs.iter().filter_map(|log| log.unlogged_tokens);
        if let Some((least, most)) = unlogged().min().zip(unlogged().max()) {
            writeln!(
                f,
                "The logged usage shows {} tokens of system prompt and tools that are not in a log. They are counted.",
                range(least, most)
            )?;
        }
        match count(|log| log.unlogged_tokens.is_none()) {
            0 => Ok(()),
            logs => writeln!(
                f,
                "Logs with no usage, whose system prompt and tools cannot be counted: {logs}."
            ),
        }?;
        match count(|log| !log.has_times) {
            0 => Ok(()),
            logs => {
                writeln!(f, "Logs with no times, whose cache is taken never to expire: {logs}.")
            }
        }
    }
}

impl fmt::Display for Payoff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (totals, windows) = (self.totals(), || self.logs.iter().map(|log| log.window));
        let Some(own) = totals.first().filter(|own| own.cost > 0.0) else { return Ok(()) };
        let windows = range(windows().min().unwrap_or(0), windows().max().unwrap_or(0));
        let logs =
            if self.logs.len() == 1 { "1 log".into() } else { format!("{} logs", self.logs.len()) };
        writeln!(f, "\nWould it pay? {logs}, in a window of {windows} tokens\n")?;
        writeln!(f, "{:22}  folds  names   cost  worst", "way")?;
        // A size that changes nothing would only repeat the row for ctxfold.
        for (at, way) in
            totals.iter().enumerate().filter(|(at, way)| *at < 3 || way.cost != totals[2].cost)
        {
            let shares = self
                .logs
                .iter()
                .filter(|log| log.ways[0].cost > 0.0)
                .map(|log| log.ways[at].cost / log.ways[0].cost);
            let names = if way.names_needed == 0 {
                "-".into()
            } else {
                format!("{:.2}", way.names_kept as f64 / way.names_needed as f64)
            };
            let (cost, worst) = (way.cost / own.cost, shares.fold(0.0, f64::max));
            writeln!(
                f,
                "{:22} {:>6} {names:>6} {cost:>6.2} {worst:>6.2}",
                way.way,
                grouped(way.folds)
            )?;
        }
        writeln!(f, "\n{LEGEND}")?;
        self.write_notes(f)?;
        match self.suggestion() {
            Some(way) => writeln!(
                f,
                "Try {}. It would have saved about {:.0}%.",
                way.way,
                100.0 * (1.0 - way.cost / own.cost)
            ),
            None => {
                writeln!(f, "No --fold-at would have saved a twentieth more, so leave it unset.")
            }
        }
    }
}

fn flag(size: usize) -> String {
    if size.is_multiple_of(1000) {
        format!("--fold-at {}k", size / 1000)
    } else {
        format!("--fold-at {size}")
    }
}

fn range(least: usize, most: usize) -> String {
    if least == most { grouped(least) } else { format!("{} to {}", grouped(least), grouped(most)) }
}
