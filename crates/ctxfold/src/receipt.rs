//! What a compaction did, for people and logs.

use std::fmt;

use ctxfold_core::{Budget, History, Kept, Reason, Unchanged, Usage};

/// Where a fold's summary is from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SummarySource {
    /// This model wrote it.
    Model(String),
    /// The caller supplied it.
    Given,
    /// No model was given.
    NoModel,
    /// There was nothing to summarise, or no room for a summary.
    NotNeeded,
    /// The model failed for this reason.
    Failed(String),
}

/// An account of one compaction. Its `Display` is a few lines of text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Receipt {
    /// Why it ran.
    pub reason: Reason,
    /// The window and its thresholds.
    pub budget: Budget,
    /// The request's size before.
    pub tokens_before: usize,
    /// The request's size after.
    pub tokens_after: usize,
    /// The part of both that is the system prompt and tools.
    pub fixed_tokens: usize,
    /// The part of the size after that is excerpts.
    pub excerpt_tokens: usize,
    /// Why nothing changed, if so.
    pub unchanged: Option<Unchanged>,
    /// How many messages the fold stands for.
    pub folded: usize,
    /// The numbers of the kept messages that were shortened.
    pub clipped: Vec<usize>,
    /// What the fold kept.
    pub kept: Kept,
    /// Where its summary is from.
    pub summary: SummarySource,
    /// The last message that the summary in the fold covers, if it has one.
    pub summary_through: Option<usize>,
    /// What the summary calls used, rejected ones included.
    pub usage: Option<Usage>,
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (before, after) = (grouped(self.tokens_before), grouped(self.tokens_after));
        let window =
            self.budget.window().map(|window| format!(" in a window of {}", grouped(window)));
        let window = window.unwrap_or_default();
        if let Some(why) = self.unchanged {
            let fixed = grouped(self.fixed_tokens);
            return write!(
                f,
                "Not compacted: {why}. {before} tokens{window}; the system prompt and tools take {fixed}."
            );
        }
        writeln!(f, "Compacted: {before} → {after} tokens{window} ({}).", self.reason)?;
        writeln!(f, "Folded:  {}.", count(self.folded, "message"))?;
        writeln!(f, "Kept:    {}.", kept(&self.kept))?;
        if !self.clipped.is_empty() {
            let numbers: Vec<String> =
                self.clipped.iter().take(12).map(|number| format!("#{number}")).collect();
            let more = if self.clipped.len() > numbers.len() { " and more" } else { "" };
            writeln!(f, "Clipped: {}{more}, too large to keep whole.", numbers.join(", "))?;
        }
        if self.excerpt_tokens > 0 {
            writeln!(
                f,
                "Quoted:  {} tokens of excerpts beside the last message.",
                grouped(self.excerpt_tokens)
            )?;
        }
        self.write_summary(f)
    }
}

impl Receipt {
    /// Counts the excerpts that `history` has got since its fold was made.
    pub(crate) fn count_excerpts(&mut self, history: &History) {
        if self.unchanged.is_none() {
            self.excerpt_tokens = history.excerpt_tokens();
            self.tokens_after += self.excerpt_tokens;
        }
    }

    fn write_summary(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let older =
            self.summary_through.map_or("none".into(), |through| format!("only up to #{through}"));
        match &self.summary {
            SummarySource::Model(name) => write!(f, "Summary: written by {name}")?,
            SummarySource::Given => write!(f, "Summary: written ahead")?,
            SummarySource::NoModel => write!(f, "Summary: {older} (no model was named)")?,
            SummarySource::NotNeeded => write!(f, "Summary: {older} (no need or no room for one)")?,
            SummarySource::Failed(why) => write!(f, "Summary: {older} ({why})")?,
        }
        match self.usage {
            Some(usage) => {
                write!(f, "; {} tokens in, {} out.", grouped(usage.input), grouped(usage.output))
            }
            None => write!(f, "."),
        }
    }
}

fn kept(kept: &Kept) -> String {
    let kinds = [
        (kept.recent_messages, "recent message"),
        (kept.user_messages, "earlier user message"),
        (kept.todo_items, "to-do item"),
        (kept.files, "file"),
        (kept.calls, "call"),
        (kept.errors, "error"),
        (kept.lines, "exact line"),
        (kept.names, "name"),
    ];
    let kinds: Vec<String> =
        kinds.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    if kinds.is_empty() { "nothing else".into() } else { kinds.join(", ") }
}

fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number with commas between its thousands.
pub fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
