//! All of a request body but its messages.

use std::borrow::Cow;
use std::ops::Range;

use super::Format;
use super::part::MESSAGE_TOKENS;
use crate::json::{Node, Object, splice};
use crate::text::estimate_tokens;

/// Anthropic's least `budget_tokens`, which must also be below `max_tokens`.
const MIN_THINKING_TOKENS: usize = 1024;

/// Where providers and gateways take a thinking budget, which must stay below the output cap.
const THINKING_BUDGETS: [&[&str]; 8] = [
    &["thinking", "budget_tokens"],
    &["thinking_budget"],
    &["thinking_budget_tokens"],
    &["thinking_token_budget"],
    &["reasoning_budget"],
    &["reasoning", "max_tokens"],
    &["chat_template_kwargs", "thinking_budget"],
    &["extra_body", "google", "thinking_config", "thinking_budget"],
];

/// A request's limit on the size of its reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutputCap {
    /// What the request asks for.
    pub asked: Option<usize>,
    /// How much of that it allows for thinking.
    pub thinking: Option<usize>,
}

/// What a request asks of the provider, beside a reply to its messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// Its messages go on from a history that the provider holds.
    pub continues_held_history: bool,
    /// It is valid only if it repeats the request before it, as a paused turn's does.
    pub repeats_last: bool,
    /// The provider may shorten the prompt, so a low count does not show a small window.
    pub may_be_edited: bool,
    /// The reply is the vendor's own compaction.
    pub asks_for_compaction: bool,
    /// The reply will report no usage unless the request is changed to ask for it.
    pub lacks_usage: bool,
}

impl OutputCap {
    /// The lowest cap that leaves room for the least thinking budget.
    pub(crate) fn least(&self) -> usize {
        self.thinking.map_or(1, |budget| budget.min(MIN_THINKING_TOKENS) + 1)
    }
}

impl From<Option<usize>> for OutputCap {
    fn from(asked: Option<usize>) -> Self {
        Self { asked, thinking: None }
    }
}

/// Where the parts that compaction may change lie in a body's text.
#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    pub(crate) messages: Range<usize>,
    caps: Vec<(Range<usize>, usize)>,
    thinking: Vec<(Range<usize>, usize)>,
}

impl Envelope {
    pub(crate) fn read(text: &str, body: &Object, messages: Node, format: Format) -> Self {
        let number = |node: Node| Some((node.span_in(text), node.number()?));
        let caps = format.wire().output_cap_keys().iter().filter_map(|key| number(body.get(key)?));
        let budget = |path: &&[&str]| {
            let (first, rest) = path.split_first()?;
            number(rest.iter().try_fold(body.get(first)?, |node, key| node.object()?.get(key))?)
        };
        let thinking = THINKING_BUDGETS.iter().filter_map(budget).collect();
        Self { messages: messages.span_in(text), caps: caps.collect(), thinking }
    }

    pub(crate) fn tools<'a>(body: &Object<'a>, format: Format) -> &'a str {
        body.get("tools").or_else(|| format.wire().other_tools(body)).map_or("", Node::raw)
    }

    /// The size of what the body tells the model apart from its messages and tools.
    pub(crate) fn system_tokens(body: &Object, format: Format) -> usize {
        let system = format.wire().system_prompt(body);
        let schemas =
            ["response_format", "text", "output_config"].iter().filter_map(|key| body.get(key));
        system.into_iter().chain(schemas).map(prompt_tokens).sum()
    }

    pub(crate) fn output_cap(&self) -> OutputCap {
        let thinking = self.thinking.iter().map(|(_, budget)| *budget).max();
        OutputCap { asked: self.caps.first().map(|(_, cap)| *cap), thinking }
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
            let thinking = self.thinking.iter().filter(|(_, budget)| *budget >= cap);
            let lowered = (cap * 3 / 4).max(MIN_THINKING_TOKENS);
            edits.extend(thinking.map(|(span, _)| (span.clone(), lowered.to_string().into())));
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
