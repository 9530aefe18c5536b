//! What `ctxfold inspect` finds, and its JSON form.

mod bar;
mod page;
pub(crate) mod screen;

use ctxfold::internal::Breakdown;
use ctxfold::internal::{Inspection, Large, Tally};
use ctxfold::{Budget, History, Threshold, Transcript};
use serde_json::{Map, Value, json};

use crate::terminal::role_name;

pub(crate) struct Findings<'a> {
    transcript: &'a Transcript,
    budget: Budget,
    tokens: usize,
    tool_calls: usize,
    kinds: Breakdown,
    details: Inspection,
}

impl<'a> Findings<'a> {
    pub(crate) fn new(transcript: &'a Transcript, budget: Budget) -> Self {
        let history = transcript.history();
        let messages = (1..=history.len()).filter_map(|number| history.message(number));
        Self {
            transcript,
            budget,
            tokens: history.tokens(),
            tool_calls: messages.map(|message| message.tool_calls().len()).sum(),
            kinds: history.breakdown(),
            details: Inspection::of(history),
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let Self { transcript, budget, tokens, details, .. } = self;
        let by_kind = self.kinds.kinds().map(|(kind, size)| (kind.into(), size.into()));
        let tool = |t: &Tally| json!({"name": t.name, "results": t.count, "tokens": t.tokens});
        let file = |f: &Tally| json!({"path": f.name, "reads": f.count, "tokens": f.tokens});
        let large = |Large { number, role, tokens, about }: &Large| json!({"number": number, "role": role_name(*role), "tokens": tokens, "about": about});
        let recorded = transcript.recorded_prompt();
        let recorded = recorded.map(|r| json!({"tokens": r.tokens, "estimate": r.estimate}));
        json!({
            "format": transcript.kind(),
            "messages": count(transcript.history()),
            "all_messages": count(transcript.full_history()),
            "tool_calls": self.tool_calls,
            "tokens": tokens,
            "tokens_by_kind": by_kind.collect::<Map<_, _>>(),
            "tool_output": details.tools.iter().map(tool).collect::<Value>(),
            "largest": details.largest.iter().map(large).collect::<Value>(),
            "reread": details.rereads.iter().map(file).collect::<Value>(),
            "recorded": recorded,
            "window": budget.window(),
            "reserve": budget.reserve(),
            "trigger": budget.trigger(),
            "trigger_rule": self.rule(),
            "tokens_to_trigger": budget.trigger().map(|trigger| trigger.saturating_sub(*tokens)),
            "should_compact": budget.should_compact(*tokens),
        })
    }

    /// The rule that a growing context meets first.
    fn rule(&self) -> Option<&'static str> {
        Some(match self.budget.first_threshold()? {
            Threshold::Reserve => "reserve",
            Threshold::Size => "size",
            _ => "ratio",
        })
    }
}

fn count(history: &History) -> usize {
    history.fixed().len() + history.len()
}
