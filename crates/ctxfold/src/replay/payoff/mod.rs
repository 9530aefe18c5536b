//! "Would it pay for me?": what the agent really did, beside ctxfold with several sizes to fold at.

mod table;

use ctxfold_core::analysis::replay::Score;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Replay, Subject};
use crate::Error;

const SIZES: [usize; 7] = [50_000, 75_000, 100_000, 150_000, 200_000, 300_000, 400_000];
/// The windows that most models have. A log that does not name its own is given the first that it fits.
const USUAL_WINDOWS: [usize; 2] = [200_000, 1_000_000];
/// A larger size keeps more in view, so it is suggested if it costs no more than this beyond the cheapest.
const NEARLY_AS_CHEAP: f64 = 1.05;
/// A size is suggested only if it costs this share of the default's at most.
const WORTHWHILE: f64 = 0.95;
/// The places of two ways among all.
const AS_IT_RAN: usize = 0;
const BY_WINDOW: usize = 2;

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
    /// Whether its requests became smaller with no compaction in the log.
    has_shrunk: bool,
    /// The same ways for every log: [`AS_IT_RAN`], no compaction, [`BY_WINDOW`], and then each size.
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
            way("as it really ran", None, &own),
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
        let has_shrunk = own.rewrites > subject.logged_compactions();
        self.logs.push(Log { file, window, tokens, has_times, has_shrunk, unlogged_tokens, ways });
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
        let most = totals.get(AS_IT_RAN)?.cost.min(totals[BY_WINDOW].cost) * WORTHWHILE;
        let sized = || totals.iter().filter(|way| way.fold_at.is_some());
        let cheapest = sized().map(|way| way.cost).min_by(f64::total_cmp)?;
        sized().rfind(|way| way.cost <= most.min(cheapest * NEARLY_AS_CHEAP)).cloned()
    }
}

fn flag(size: usize) -> String {
    if size.is_multiple_of(1000) {
        format!("--fold-at {}k", size / 1000)
    } else {
        format!("--fold-at {size}")
    }
}
