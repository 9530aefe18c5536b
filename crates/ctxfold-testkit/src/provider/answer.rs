use std::time::Duration;

use serde_json::Value;

/// What the provider does with one accepted request. It is streamed if the request asks.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(super) kind: Kind,
    pub(super) text: Option<String>,
    pub(super) reasoning: Option<String>,
    pub(super) calls: Vec<(String, Value)>,
    pub(super) namespace: Option<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) delay: Duration,
    pub(super) pause: Duration,
    pub(super) cut: Option<(usize, Cut)>,
    pub(super) omit_usage: bool,
    pub(super) prompt_tokens: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Finished,
    CutOff,
    Refusal,
    Error(u16, String),
    Raw {
        status: u16,
        content_type: String,
        body: String,
    },
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cut {
    Close,
    Break,
}

impl Answer {
    /// Text with a clean stop.
    pub fn text(text: impl Into<String>) -> Self {
        Answer::default().with_text(text)
    }

    /// Only whitespace, with a clean stop.
    pub fn blank() -> Self {
        Answer::text(" \n")
    }

    /// Text stopped by the output cap.
    pub fn cut_off(text: impl Into<String>) -> Self {
        Answer { kind: Kind::CutOff, ..Answer::text(text) }
    }

    /// A refusal, marked in the API's own way.
    pub fn refusal(text: impl Into<String>) -> Self {
        Answer { kind: Kind::Refusal, ..Answer::text(text) }
    }

    /// One tool call. In Responses, a string for `arguments` makes it a custom tool's.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Answer::default().with_call(name, arguments)
    }

    /// Reasoning and nothing else.
    pub fn reasoning_only(reasoning: impl Into<String>) -> Self {
        Answer::default().with_reasoning(reasoning)
    }

    /// An HTTP error, with the message in the API's error envelope.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Answer { kind: Kind::Error(status, message.into()), ..Answer::default() }
    }

    /// Exactly this JSON.
    pub fn json(status: u16, body: Value) -> Self {
        Answer::raw(status, "application/json", body.to_string())
    }

    /// Exactly this body. A `text/event-stream` is sent event by event.
    pub fn raw(status: u16, content_type: &str, body: impl Into<String>) -> Self {
        let kind = Kind::Raw { status, content_type: content_type.into(), body: body.into() };
        Answer { kind, ..Answer::default() }
    }

    /// Never answers.
    pub fn hang() -> Self {
        Answer { kind: Kind::Hang, ..Answer::default() }
    }

    /// Sets the text.
    pub fn with_text(self, text: impl Into<String>) -> Self {
        Answer { text: Some(text.into()), ..self }
    }

    /// Sets the reasoning.
    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Answer { reasoning: Some(reasoning.into()), ..self }
    }

    /// Adds a tool call.
    pub fn with_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    /// In Responses, says that the called tools are in this namespace.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Answer { namespace: Some(namespace.into()), ..self }
    }

    /// Adds a response header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Reports this prompt size instead of the true one.
    pub fn with_prompt_tokens(self, tokens: usize) -> Self {
        Answer { prompt_tokens: Some(tokens), ..self }
    }

    /// Reports no usage.
    pub fn without_usage(self) -> Self {
        Answer { omit_usage: true, ..self }
    }

    /// Waits before sending the status line.
    pub fn delayed(self, delay: Duration) -> Self {
        Answer { delay, ..self }
    }

    /// Waits between events.
    pub fn paced(self, pause: Duration) -> Self {
        Answer { pause, ..self }
    }

    /// Ends the HTTP body properly, but after only this many events.
    pub fn closed_after(self, events: usize) -> Self {
        Answer { cut: Some((events, Cut::Close)), ..self }
    }

    /// Drops the connection after this many events. A body that is no stream is one event.
    pub fn broken_after(self, events: usize) -> Self {
        Answer { cut: Some((events, Cut::Break)), ..self }
    }
}
