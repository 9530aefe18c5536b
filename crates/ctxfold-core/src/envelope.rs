//! All of a request body but its messages.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{Node, Object, splice};
use crate::part::MESSAGE_TOKENS;
use crate::{Budget, Format, History, estimate_tokens};

/// Anthropic's least `budget_tokens`, which must also be below `max_tokens`.
const MIN_THINKING_TOKENS: usize = 1024;

/// Where the parts that compaction may change lie in a body's text.
#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    pub(crate) messages: Range<usize>,
    caps: Vec<(Range<usize>, usize)>,
    thinking: Option<(Range<usize>, usize)>,
}

impl Envelope {
    pub(crate) fn read(text: &str, body: &Object, messages: Node, format: Format) -> Self {
        let number = |node: Node| Some((node.span_in(text), node.number()?));
        let caps = format.wire().output_cap_keys().iter().filter_map(|key| number(body.get(key)?));
        let thinking =
            body.object("thinking").and_then(|thinking| number(thinking.get("budget_tokens")?));
        Self { messages: messages.span_in(text), caps: caps.collect(), thinking }
    }

    /// An empty history that counts the body's system prompt and tools.
    pub(crate) fn history(body: &Object, format: Format) -> History {
        let mut history = Self::history_without_tools(body, format);
        history.set_tools(Self::tools(body));
        history
    }

    pub(crate) fn tools<'a>(body: &Object<'a>) -> &'a str {
        body.get("tools").or_else(|| body.get("functions")).map_or("", Node::raw)
    }

    pub(crate) fn history_without_tools(body: &Object, format: Format) -> History {
        let mut history = History::new(format);
        let system = format.wire().system_key().and_then(|key| body.get(key));
        let schemas =
            ["response_format", "text", "output_config"].iter().filter_map(|key| body.get(key));
        history.system_tokens = system.into_iter().chain(schemas).map(prompt_tokens).sum();
        history
    }

    pub(crate) fn output_cap(&self) -> Option<usize> {
        self.caps.first().map(|(_, cap)| *cap)
    }

    /// The cap to send instead of the body's, if that is above the reserve and would overflow the
    /// window beside a prompt of `tokens`.
    pub(crate) fn lowered_cap(&self, budget: &Budget, tokens: usize) -> Option<usize> {
        let cap = self.output_cap()?;
        let least = self.thinking.as_ref().map_or(0, |_| MIN_THINKING_TOKENS + 1);
        Some(budget.lowered_cap(cap, tokens)?.max(least)).filter(|lowered| *lowered < cap)
    }

    /// `text` with another list of messages, given in pieces, with another cap, or with both.
    pub(crate) fn write(&self, text: &str, list: Option<Vec<&str>>, cap: Option<usize>) -> String {
        let mut edits: Vec<(Range<usize>, Cow<str>)> = Vec::new();
        if let Some(pieces) = list {
            let start = self.messages.start;
            edits.extend(pieces.into_iter().map(|piece| (start..start, piece.into())));
            edits.push((self.messages.clone(), "".into()));
        }
        if let Some(cap) = cap {
            edits.extend(self.caps.iter().map(|(span, _)| (span.clone(), cap.to_string().into())));
            let thinking = self.thinking.clone().filter(|(_, budget)| *budget >= cap);
            let lowered = (cap * 3 / 4).max(MIN_THINKING_TOKENS);
            edits.extend(thinking.map(|(span, _)| (span, lowered.to_string().into())));
        }
        splice(text, edits)
    }
}

/// The size of a prompt that is text, a list of text blocks, or a schema.
pub(crate) fn prompt_tokens(node: Node) -> usize {
    let block_text = |block: Node| {
        estimate_tokens(&block.object().and_then(|b| b.get("text")).unwrap_or(block).text())
    };
    let tokens = if node.is_array() {
        node.items().into_iter().map(block_text).sum()
    } else {
        estimate_tokens(&node.text())
    };
    MESSAGE_TOKENS + tokens
}
