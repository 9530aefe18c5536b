//! The replays of several conversations side by side, as a table or as JSON.

use std::fmt;

use ctxfold_core::analysis::replay::{Policy, Score};
use serde::Serialize;

use super::{Replayed, Subject};
use crate::Budget;
use crate::receipt::grouped;

const MAX_NAME_CHARS: usize = 38;
const LEGEND: &str = "\
folds  requests that rewrote earlier messages, and so missed the prompt cache
peak   the largest request, in tokens
names  the share still in view of the identifiers that the agent took from older history
lines  the same for whole lines
cost   cache-priced input and summaries, over that of a window with no end
A replay cannot tell whether the agent would have solved its task.";

/// Replays with one window.
#[derive(Debug)]
pub struct Comparison {
    /// The window, or what it is beside the system prompt and tools that each log leaves out.
    window: usize,
    files: Vec<File>,
}

#[derive(Debug, Serialize)]
struct File {
    file: String,
    steps: usize,
    tokens: usize,
    window: usize,
    /// Whether it never outgrows the window. If so it is left out of the totals.
    fits: bool,
    policies: Vec<Row>,
}

#[derive(Clone, Debug, Serialize)]
struct Row {
    policy: &'static str,
    folds: usize,
    peak_tokens: usize,
    names: Option<f64>,
    lines: Option<f64>,
    cost: Option<f64>,
}

impl Comparison {
    /// No replays yet.
    pub fn new(window: usize) -> Self {
        Self { window, files: Vec::new() }
    }

    /// Adds the replay of the file called `file`, which had this budget.
    pub fn add(&mut self, file: String, subject: &Subject, budget: Budget, replayed: Replayed) {
        let (window, budget) =
            (budget.window().unwrap_or(self.window), budget.calibrated(&subject.meter()));
        let Replayed { steps, ctxfold, endless, baselines } = replayed;
        let row = |policy, score: &Score| Row {
            policy,
            folds: score.rewrites,
            peak_tokens: budget.scaled(score.peak_tokens),
            names: score.names.share(),
            lines: score.lines.share(),
            cost: (endless.cost > 0.0).then(|| score.cost / endless.cost),
        };
        let mut policies = vec![row("ctxfold", &ctxfold)];
        policies.extend(baselines.iter().map(|(policy, score)| row(name_of(*policy), score)));
        let tokens = budget.scaled(endless.peak_tokens);
        self.files.push(File { file, steps, tokens, window, fits: tokens <= window, policies });
    }

    /// Every policy for every file, and the totals.
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!({
            "window": self.window,
            "conversations": self.outgrown().count(),
            "steps": self.outgrown().map(|file| file.steps).sum::<usize>(),
            "policies": self.totals(),
            "files": self.files,
        })
    }

    fn outgrown(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| !file.fits)
    }

    /// Shares and costs are means over conversations, so that no long one outweighs the rest.
    fn totals(&self) -> Vec<Row> {
        let total = |(at, first): (usize, &Row)| {
            let rows = || self.outgrown().map(|file| &file.policies[at]);
            let mean = |of: fn(&Row) -> Option<f64>| {
                let count = rows().filter_map(of).count();
                (count > 0).then(|| rows().filter_map(of).sum::<f64>() / count as f64)
            };
            Row {
                policy: first.policy,
                folds: rows().map(|row| row.folds).sum(),
                peak_tokens: rows().map(|row| row.peak_tokens).max().unwrap_or(0),
                names: mean(|row| row.names),
                lines: mean(|row| row.lines),
                cost: mean(|row| row.cost),
            }
        };
        self.outgrown().take(1).flat_map(|file| &file.policies).enumerate().map(total).collect()
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (window, count) = (grouped(self.window), self.outgrown().count());
        let beside = match self.files.iter().filter(|file| file.window != self.window).count() {
            0 => String::new(),
            logs if logs == self.files.len() => " plus the system prompt and tools".into(),
            logs => format!(" (plus the system prompt and tools, for {logs} of the logs)"),
        };
        if count == 0 {
            let largest = self.files.iter().map(|file| file.tokens).max().unwrap_or(0);
            return writeln!(
                f,
                "Nothing outgrows a window of {window} tokens{beside}: the largest request has {}. \
                 Try a smaller --window.",
                grouped(largest)
            );
        }
        if count > 1 {
            let rows = self.outgrown().map(|file| (end_of(&file.file), &file.policies[0]));
            write_table(f, "ctxfold on each file", rows.collect())?;
        }
        let steps = grouped(self.outgrown().map(|file| file.steps).sum());
        let plural = if count == 1 { "" } else { "s" };
        write!(
            f,
            "{count} conversation{plural}, {steps} steps, a window of {window} tokens{beside}"
        )?;
        match self.files.len() - count {
            0 => writeln!(f, "\n"),
            fitting => writeln!(f, "\nLeft out, since they never outgrow it: {fitting}\n"),
        }?;
        let totals = self.totals();
        write_table(f, "policy", totals.iter().map(|row| (row.policy.into(), row)).collect())?;
        writeln!(f, "{LEGEND}")
    }
}

fn write_table(f: &mut fmt::Formatter, title: &str, rows: Vec<(String, &Row)>) -> fmt::Result {
    let width = rows.iter().map(|(name, _)| name.chars().count()).fold(title.len(), usize::max);
    writeln!(f, "{title:width$}  folds       peak  names  lines   cost")?;
    for (name, row) in rows {
        let [names, lines, cost] = [row.names, row.lines, row.cost]
            .map(|share| share.map_or("-".into(), |share| format!("{share:.2}")));
        let (folds, peak) = (grouped(row.folds), grouped(row.peak_tokens));
        writeln!(f, "{name:width$} {folds:>6} {peak:>10} {names:>6} {lines:>6} {cost:>6}")?;
    }
    writeln!(f)
}

fn name_of(policy: Policy) -> &'static str {
    match policy {
        Policy::Sliding => "sliding window",
        Policy::Masking => "mask old tool output",
        Policy::Halving => "drop the older half",
    }
}

/// Paths differ most at their ends.
fn end_of(path: &str) -> String {
    match path.chars().count().checked_sub(MAX_NAME_CHARS + 1) {
        Some(extra) => ['…'].into_iter().chain(path.chars().skip(extra + 2)).collect(),
        None => path.into(),
    }
}
