//! A model's answer.

use crate::wire::{Format, Message, ToolCall, Usage};

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It finished, with or without tool calls.
    Finished,
    /// It reached the output cap or the end of the window.
    Length,
    /// It declined, or a filter stopped it.
    Refused,
    /// The provider gave some other reason.
    Other,
}

/// One turn of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// What to add to the history: one message, or one for each item of a Responses turn.
    pub messages: Vec<Message>,
    /// Why it stopped.
    pub stop: Stop,
    /// What the call used, if the provider said.
    pub usage: Option<Usage>,
}

impl Reply {
    /// A reply with no usage.
    pub fn new(messages: Vec<Message>, stop: Stop) -> Self {
        Self { messages, stop, usage: None }
    }

    /// A finished reply of plain text.
    pub fn from_text(format: Format, text: &str) -> Self {
        Self::new(vec![Message::assistant(format, text)], Stop::Finished)
    }

    /// This reply with the usage that the provider reported.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// What it says, without reasoning or calls.
    pub fn text(&self) -> String {
        let texts = self.messages.iter().map(Message::text).filter(|text| !text.is_empty());
        texts.collect::<Vec<_>>().join("\n")
    }

    /// The tools that it asks to run.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        self.messages.iter().flat_map(Message::tool_calls).collect()
    }
}
