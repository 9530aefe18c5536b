//! The savings in words.

use ctxfold::internal::{PRICE_LIST_DATE, grouped};
use ctxfold_proxy::{Calls, StepSize, Tally};
use serde_json::{Value, json};

use super::Savings;
use super::cost::{Cost, Totals, Unit};
use crate::terminal::counted;

/// The agents whose own logs `ctxfold report` finds.
const LOGGING_AGENTS: [&str; 3] = ["claude", "codex", "kimi"];

impl Savings {
    /// A few lines, the last with no line break.
    pub(crate) fn receipt(&self) -> String {
        let (totals, folds) = (self.totals(), counted(self.tally.folds, "fold"));
        let steps = counted(totals.real.count, "step");
        let mut text = match self.is_shadow {
            true => format!(
                "{steps} in shadow mode, which changed nothing. It would have made {folds}."
            ),
            false => format!("{steps}, {folds}."),
        };
        let is_changed = self.tally.folds > 0 || totals.otherwise != totals.real.tokens();
        let rows = [
            ("Sent", (totals.real.count > 0).then(|| self.sent(&totals, is_changed))),
            ("Failed", self.failures()),
            ("Cache", cache(&totals.real)),
            ("Summaries", self.summaries(&totals)),
            ("Net", (is_changed || totals.summaries.count > 0).then(|| self.net(&totals.cost))),
            ("Note", self.outgrown().filter(|_| is_changed)),
            ("No fold", (!is_changed).then(|| self.why_no_fold())),
            ("Report", self.report_command().filter(|_| totals.real.count > 0)),
        ];
        for (label, row) in rows {
            text.extend(row.map(|row| format!("\n  {label:9}  {row}")));
        }
        text
    }

    /// One short line, for an agent's status bar.
    pub(crate) fn line(&self) -> String {
        let (totals, mut parts) = (self.totals(), Vec::new());
        parts.extend(self.tally.latest.map(|StepSize { view, trigger, .. }| {
            trigger.map_or(thousands(view), |trigger| {
                format!("{}/{}", thousands(view), thousands(trigger))
            })
        }));
        parts.push(counted(self.tally.folds, "fold"));
        parts.extend(hit_rate(&totals.real).map(|rate| format!("cache {rate:.0}%")));
        let Cost { with_ctxfold, without, unit, .. } = &totals.cost;
        if with_ctxfold != without {
            let share = format!(
                "{:.0}%",
                100.0 * (without - with_ctxfold).abs() / without.max(f64::MIN_POSITIVE)
            );
            let size = if matches!(unit, Unit::InputTokens(_)) {
                share
            } else {
                amount((without - with_ctxfold).abs(), unit)
            };
            let verb = match (self.is_shadow, with_ctxfold < without) {
                (false, true) => "saved",
                (false, false) => "lost",
                (true, true) => "would save",
                (true, false) => "would lose",
            };
            parts.push(format!("{verb} ~{size}"));
        }
        format!("ctxfold{}: {}", if self.is_shadow { " (shadow)" } else { "" }, parts.join(" · "))
    }

    pub(crate) fn json(&self) -> Value {
        let Totals { real, otherwise, summaries, cost } = self.totals();
        let (sent, is_money) = (real.tokens().input(), !matches!(cost.unit, Unit::InputTokens(_)));
        let (with, without) =
            if self.is_shadow { (otherwise.input(), sent) } else { (sent, otherwise.input()) };
        json!({
            "agent": self.origin.agent, "folder": self.origin.folder, "address": self.address,
            "shadow": self.is_shadow, "steps": real.count, "folds": self.tally.folds, "failed": self.tally.failed,
            "reported_tokens": real.reported.input(), "estimated_tokens": real.estimated.input(),
            "cached_tokens": real.reported.cached, "tokens_with": with, "tokens_without": without,
            "summaries": summaries.count, "summary_input_tokens": summaries.tokens().input(),
            "summary_output_tokens": summaries.tokens().output,
            "cost_with": cost.with_ctxfold, "cost_without": cost.without, "summary_cost": cost.summaries,
            "cost_unit": if is_money { "dollars" } else { "input_tokens" },
            "handle": self.tally.handle.as_ref().map(|(_, handle)| handle),
        })
    }

    fn sent(&self, totals: &Totals, is_changed: bool) -> String {
        let other = if self.is_shadow { "with" } else { "without" };
        let against =
            format!(", against an estimated {} {other} ctxfold", grouped(totals.otherwise.input()));
        format!("{}{}", input_tokens(&totals.real), if is_changed { &against } else { "" })
    }

    fn failures(&self) -> Option<String> {
        let Tally { failed, too_long, .. } = self.tally;
        let cause = match (too_long, self.is_shadow) {
            (0, _) => String::new(),
            (_, false) => format!(", {too_long} as too long"),
            (_, true) => format!(", {too_long} as too long. ctxfold would have folded those"),
        };
        (failed > 0).then(|| format!("{failed} more, which the provider refused{cause}"))
    }

    fn summaries(&self, Totals { summaries, cost, .. }: &Totals) -> Option<String> {
        let done = (summaries.count > 0).then(|| {
            let (count, input, output) =
                (summaries.count, input_tokens(summaries), grouped(summaries.tokens().output));
            let verb = if self.is_shadow { "would have cost" } else { "cost" };
            format!(
                "{count}, with {input} in and {output} out, which {verb} {}",
                amount(cost.summaries, &cost.unit)
            )
        });
        let pending = (self.tally.pending_summaries > 0)
            .then(|| format!("{} unfinished, and not counted", self.tally.pending_summaries));
        done.into_iter().chain(pending).reduce(|done, pending| format!("{done}; {pending}"))
    }

    fn net(&self, Cost { with_ctxfold, without, unit, .. }: &Cost) -> String {
        let verb = match (self.is_shadow, with_ctxfold <= without) {
            (false, true) => "saved",
            (false, false) => "lost",
            (true, true) => "would have saved",
            (true, false) => "would have lost",
        };
        let difference = (without - with_ctxfold).abs();
        let share = 100.0 * difference / without.max(f64::MIN_POSITIVE);
        let basis = match unit {
            Unit::DollarsAtOwnPrices => "at your prices".into(),
            Unit::DollarsAtListPrices => format!("at the list prices of {PRICE_LIST_DATE}"),
            Unit::InputTokens(model) => {
                format!("at usual cache prices, since those of {model:?} are not known")
            }
        };
        format!(
            "{verb} about {}, or {share:.0}% of the cost of the input, {basis}",
            amount(difference, unit)
        )
    }

    /// The comparison is with a request that no provider would have taken.
    fn outgrown(&self) -> Option<String> {
        let StepSize { history, window, .. } = self.tally.largest?;
        let window = grouped(window.filter(|window| history > *window)?);
        Some(format!(
            "with no compaction at all, the history would have outgrown the window of {window}"
        ))
    }

    fn why_no_fold(&self) -> String {
        let hint = match self.fold_at.zip(self.tally.largest) {
            None => ". To fold for cost, give --fold-at",
            Some((size, step)) if step.trigger > Some(size) => {
                ", since one at --fold-at would not pay while the cache is warm"
            }
            Some(_) => "",
        };
        match self.tally.largest {
            None if self.tally.unread > 0 => format!(
                "{} went through unread: compaction is off, or the provider holds the history",
                counted(self.tally.unread, "request")
            ),
            None => "no request for a model was answered".into(),
            Some(StepSize { history, trigger: None, .. }) => {
                format!(
                    "the largest request had about {} tokens, and no window is known. Give --window or --fold-at",
                    grouped(history)
                )
            }
            Some(StepSize { history, trigger: Some(trigger), .. }) if history < trigger => {
                format!(
                    "the largest request had about {} tokens, and folds start at {}{hint}",
                    grouped(history),
                    grouped(trigger)
                )
            }
            Some(_) => {
                "a request reached the trigger, but held too little that a fold could replace"
                    .into()
            }
        }
    }

    fn report_command(&self) -> Option<String> {
        let has_log =
            self.origin.agent.as_deref().is_some_and(|agent| LOGGING_AGENTS.contains(&agent));
        match &self.tally.handle {
            Some((_, handle)) => Some(format!("ctxfold report {handle}{}", self.store_flag)),
            None => has_log.then(|| "ctxfold report".into()),
        }
    }
}

fn input_tokens(calls: &Calls) -> String {
    match (calls.reported.input(), calls.estimated.input()) {
        (reported, 0) => format!("{} reported tokens", grouped(reported)),
        (0, estimated) => format!("{} estimated tokens", grouped(estimated)),
        (reported, estimated) => {
            format!("{} reported and {} estimated tokens", grouped(reported), grouped(estimated))
        }
    }
}

fn hit_rate(calls: &Calls) -> Option<f64> {
    let input = Some(calls.reported.input()).filter(|input| *input > 0)?;
    Some(100.0 * calls.reported.cached as f64 / input as f64)
}

fn cache(calls: &Calls) -> Option<String> {
    let unreported = (calls.count > 0)
        .then(|| "the provider reported no usage, so a usual cache is assumed".into());
    hit_rate(calls)
        .map(|rate| format!("{rate:.0}% of the reported tokens were read from it"))
        .or(unreported)
}

fn amount(cost: f64, unit: &Unit) -> String {
    match unit {
        Unit::InputTokens(_) => {
            format!("the price of {} input tokens", grouped(cost.round() as usize))
        }
        _ if cost < 0.1 => format!("${cost:.4}"),
        _ => format!("${cost:.2}"),
    }
}

fn thousands(tokens: usize) -> String {
    format!("{}k", (tokens + 500) / 1000)
}
