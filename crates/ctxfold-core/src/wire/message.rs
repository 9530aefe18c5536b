//! One message: its JSON exactly as given, and the few facts about it that planning needs.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::error::Error;
use crate::json::{self, MAX_DEPTH, Node, Object, object, quote};
use crate::text::fingerprint;
use crate::wire::part::{MESSAGE_TOKENS, Part, Reasoning, Seal, plain_text};
use crate::wire::{Format, Reading, ToolCall, ToolResult};

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// System and developer messages.
    System,
    /// The user.
    User,
    /// The model: text, reasoning and tool calls.
    Assistant,
    /// Tool results, also where the format sends them in the user's role.
    Tool,
}

/// A message in one wire format; for Responses, one item. It is cheap to clone.
#[derive(Clone)]
pub struct Message {
    source: Arc<String>,
    span: Range<usize>,
    pub(crate) shape: Arc<Shape>,
}

/// What is known of a message without reading its JSON again.
#[derive(Debug)]
pub(crate) struct Shape {
    format: Format,
    role: Role,
    tokens: usize,
    /// The share of `tokens` that a provider may not bill: reasoning and media.
    pub(crate) uncertain_tokens: usize,
    /// Fingerprints of the ids of its calls, and of the calls that it answers.
    pub(crate) calls: Box<[u64]>,
    pub(crate) results: Box<[u64]>,
    pub(crate) reasons: bool,
    pub(crate) signed: bool,
    pub(crate) needs_reasoning: bool,
    /// Whether it is, or refers to, history that only its provider can read.
    pub(crate) is_vendors: bool,
    /// The hash of its normal form.
    pub(crate) digest: OnceLock<[u8; 32]>,
    /// Its last `cache_control` value.
    pub(crate) cache_marker: Option<Box<str>>,
}

impl Message {
    /// Reads a message from its JSON. Unknown fields are kept.
    pub fn parse(format: Format, json: &str) -> Result<Self, Error> {
        let source = Arc::new(json.trim().to_owned());
        Self::within(format, &source, 0..source.len()).map_err(Error::Message)
    }

    /// A user's text.
    pub fn user(format: Format, text: &str) -> Self {
        Self::plain(format, "user", text)
    }

    /// A model's text.
    pub fn assistant(format: Format, text: &str) -> Self {
        Self::built(format, format.wire().assistant_text(text))
    }

    /// A system prompt.
    pub fn system(format: Format, text: &str) -> Self {
        Self::plain(format, "system", text)
    }

    /// The messages that answer a turn's calls: one for Anthropic, else one for each result.
    pub fn tool_results(format: Format, results: &[ToolResult]) -> Vec<Self> {
        if results.is_empty() {
            return Vec::new();
        }
        format.wire().results(results).into_iter().map(|json| Self::built(format, json)).collect()
    }

    /// The JSON, byte for byte as it was given.
    pub fn json(&self) -> &str {
        &self.source[self.span.clone()]
    }

    /// Its wire format.
    pub fn format(&self) -> Format {
        self.shape.format
    }

    /// Who it is from.
    pub fn role(&self) -> Role {
        self.shape.role
    }

    /// Its estimated size: text, reasoning, calls, results and media.
    pub fn tokens(&self) -> usize {
        self.shape.tokens
    }

    /// What it says, a tool's output included. Reasoning and calls are left out.
    pub fn text(&self) -> String {
        let parts = self.parts();
        let pieces = parts.iter().map(|part| match part {
            Part::Result(result) => plain_text(&result.content),
            other => plain_text(std::slice::from_ref(other)),
        });
        pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The tools that it asks to run.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        if self.shape.calls.is_empty() {
            return Vec::new();
        }
        let call = |part| match part {
            Part::Call(call) => Some(ToolCall {
                arguments: call.arguments_text().into_owned(),
                id: call.id.into_owned(),
                name: call.name.into_owned(),
            }),
            _ => None,
        };
        self.parts().into_iter().filter_map(call).collect()
    }

    /// Reads the message at `span`, sharing the text that holds it.
    pub(crate) fn within(
        format: Format,
        source: &Arc<String>,
        span: Range<usize>,
    ) -> Result<Self, String> {
        let shape = Arc::new(Shape::of(format, &source[span.clone()])?);
        Ok(Self { source: Arc::clone(source), span, shape })
    }

    /// The message at `span`, whose very bytes were found to have `shape` before.
    pub(crate) fn known(source: &Arc<String>, span: Range<usize>, shape: Arc<Shape>) -> Self {
        Self { source: Arc::clone(source), span, shape }
    }

    /// Reads a message from its JSON without copying it.
    #[doc(hidden)]
    pub fn from_string(format: Format, json: String) -> Result<Self, Error> {
        let span = 0..json.len();
        Self::within(format, &Arc::new(json), span).map_err(Error::Message)
    }

    /// For JSON that this crate wrote.
    pub(crate) fn built(format: Format, json: String) -> Self {
        let span = 0..json.len();
        Self::within(format, &Arc::new(json), span).expect("built messages are well formed")
    }

    /// A copy that does not keep a whole file or request body alive.
    pub(crate) fn detached(&self) -> Self {
        if self.span.len() == self.source.len() {
            return self.clone();
        }
        let source = Arc::new(self.json().to_owned());
        Self { span: 0..source.len(), source, shape: Arc::clone(&self.shape) }
    }

    pub(crate) fn fields(&self) -> Object<'_> {
        Node::trusted(self.json()).object().unwrap_or_default()
    }

    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        let reading = self.format().wire().read(Node::trusted(self.json()), &self.fields());
        reading.map(|reading| reading.parts).unwrap_or_default()
    }

    fn plain(format: Format, role: &str, text: &str) -> Self {
        Self::built(format, object(&[("role", &quote(role)), ("content", &quote(text))]))
    }
}

impl Shape {
    fn of(format: Format, json: &str) -> Result<Self, String> {
        if json::too_deep(json).is_some() {
            return Err(format!("the message is nested more than {MAX_DEPTH} deep"));
        }
        if !json.starts_with('{') {
            return Err(format!(
                "a message must be an object, not {}",
                crate::text::shorten(json, 40)
            ));
        }
        let fields = Object::parse(json).map_err(|why| why.to_string())?;
        let Reading { role, parts } = format.wire().read(Node::trusted(json), &fields)?;
        let (mut calls, mut results, mut seals) = (Vec::new(), Vec::new(), Vec::new());
        for part in &parts {
            match part {
                Part::Call(call) => calls.push(fingerprint(&call.id)),
                Part::Result(result) => results.push(fingerprint(&result.id)),
                Part::Reasoning(Reasoning { seal, .. }) => seals.push(*seal),
                _ => {}
            }
        }
        Ok(Self {
            format,
            role,
            tokens: MESSAGE_TOKENS + parts.iter().map(Part::tokens).sum::<usize>(),
            uncertain_tokens: parts.iter().map(Part::uncertain_tokens).sum(),
            is_vendors: parts.iter().any(Part::is_vendors),
            digest: OnceLock::new(),
            calls: calls.into(),
            results: results.into(),
            reasons: !seals.is_empty(),
            signed: seals.iter().any(|seal| matches!(seal, Seal::Signed(_))),
            needs_reasoning: format.wire().needs_reasoning(&fields),
            cache_marker: crate::wire::cache_marker::last_in(json, &fields)
                .map(|node| node.raw().into()),
        })
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.format() == other.format() && self.json() == other.json()
    }
}

impl Eq for Message {}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.json())
    }
}

/// With serde_json, a message is written as its own JSON.
impl serde::Serialize for Message {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &serde_json::value::RawValue =
            serde_json::from_str(self.json()).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

pub(crate) fn total_tokens<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    messages.into_iter().map(Message::tokens).sum()
}
