//! The comparison in words.

use std::fmt;

use super::{AS_IT_RAN, BY_WINDOW, Log, Payoff};
use crate::receipt::grouped;

const LEGEND: &str = "\
cost   cache-priced input and summaries of all these logs, over what they came to as they really ran
worst  the same for the one log on which it does worst";

impl Payoff {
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
        let notes = [
            (
                "Logs with no usage, whose system prompt and tools cannot be counted",
                count(|log| log.unlogged_tokens.is_none()),
            ),
            (
                "Logs with no times, whose cache is taken never to expire",
                count(|log| !log.has_times),
            ),
            (
                "Logs whose requests shrank with no compaction on record. If that was ctxfold's doing, \
                 \"as it really ran\" has its saving already",
                count(|log| log.has_shrunk),
            ),
        ];
        notes
            .iter()
            .filter(|(_, logs)| *logs > 0)
            .try_for_each(|(note, logs)| writeln!(f, "{note}: {logs}."))
    }
}

impl fmt::Display for Payoff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (totals, windows) = (self.totals(), || self.logs.iter().map(|log| log.window));
        let Some(own) = totals.get(AS_IT_RAN).filter(|own| own.cost > 0.0) else { return Ok(()) };
        let windows = range(windows().min().unwrap_or(0), windows().max().unwrap_or(0));
        let logs =
            if self.logs.len() == 1 { "1 log".into() } else { format!("{} logs", self.logs.len()) };
        writeln!(f, "\nWould it pay? {logs}, in a window of {windows} tokens\n")?;
        writeln!(f, "{:22}  folds  names   cost  worst", "way")?;
        // A size that changes nothing would only repeat the row for ctxfold.
        for (at, way) in totals
            .iter()
            .enumerate()
            .filter(|(at, way)| *at <= BY_WINDOW || way.cost != totals[BY_WINDOW].cost)
        {
            let shares = self
                .logs
                .iter()
                .filter(|log| log.ways[AS_IT_RAN].cost > 0.0)
                .map(|log| log.ways[at].cost / log.ways[AS_IT_RAN].cost);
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

fn range(least: usize, most: usize) -> String {
    if least == most { grouped(least) } else { format!("{} to {}", grouped(least), grouped(most)) }
}
