//! One message: its JSON exactly as given, and the few facts about it that planning needs.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::error::Error;
use crate::json::{self, MAX_DEPTH, Node, Object};
use crate::text::as_lines;
use crate::wire::gist::Gist;
use crate::wire::part::{MESSAGE_TOKENS, Part, Reasoning, Seal, plain_text};
use crate::wire::ties::{Standing, Ties};
use crate::wire::{Format, ToolCall, ToolResult, tool};

const ABSENT: &str = r#"{"role":"user","content":[],"dropped_by_client":true}"#;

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
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    format: Format,
    role: Role,
    tokens: usize,
    /// The share of `tokens` that a provider may not bill: reasoning and media.
    uncertain_tokens: usize,
    /// The keys of its calls, and of the calls that it answers.
    pub(crate) calls: Box<[u64]>,
    pub(crate) results: Box<[u64]>,
    pub(crate) reasons: bool,
    pub(crate) signed: bool,
    pub(crate) needs_reasoning: bool,
    ties: Option<Box<Ties>>,
    /// Whether one of its results says only that an earlier one still holds.
    pub(crate) has_stub: bool,
    /// What is compared when a client has edited its history.
    pub(crate) gist: OnceLock<Box<Gist>>,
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

    /// The messages that answer a turn's calls: one for Anthropic and Gemini, else one for each result.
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
            Part::Result(result) => result.text(),
            other => plain_text(std::slice::from_ref(other)),
        });
        as_lines(pieces.map(Cow::into_owned))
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

    /// This message as `json`, which only adds `tokens` of text. That saves reading it again at every step.
    pub(super) fn grown(&self, json: String, tokens: usize) -> Self {
        let (tokens, (gist, digest)) = (self.tokens() + tokens, Default::default());
        let shape = Arc::new(Shape { tokens, gist, digest, ..Shape::clone(&self.shape) });
        Self { span: 0..json.len(), source: Arc::new(json), shape }
    }

    /// A copy that does not keep a whole file or request body alive.
    pub(crate) fn detached(&self) -> Self {
        if self.span.len() == self.source.len() {
            return self.clone();
        }
        let source = Arc::new(self.json().to_owned());
        Self { span: 0..source.len(), source, shape: Arc::clone(&self.shape) }
    }

    /// The place of a message that its client no longer sends. It keeps the others' numbers as they
    /// were, and is never in a view.
    pub(crate) fn absent(format: Format) -> Self {
        Self::built(format, ABSENT.into())
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.json() == ABSENT
    }

    pub(crate) fn is_vendors_compaction(&self) -> bool {
        self.ties().standing == Some(Standing::Compaction)
    }

    /// The part of its size that every provider counts.
    pub(crate) fn firm_tokens(&self) -> usize {
        self.tokens() - self.shape.uncertain_tokens
    }

    pub(crate) fn ties(&self) -> &Ties {
        self.shape.ties.as_deref().unwrap_or(Ties::NONE)
    }

    /// This message, where its results for `calls` go to a program and so take no room.
    pub(crate) fn read_by_program(&self, calls: &[u64]) -> Self {
        let (mut shape, mut ties) = (Shape::clone(&self.shape), self.ties().clone());
        for part in self.parts() {
            let Part::Result(result) = &part else { continue };
            let id = self.format().call_key(&result.id);
            if calls.contains(&id) && !ties.of_program.contains(&id) {
                shape.tokens -= part.tokens();
                shape.uncertain_tokens -= part.uncertain_tokens();
                ties.of_program.push(id);
            }
        }
        shape.ties = Some(Box::new(ties));
        Self { shape: Arc::new(shape), ..self.clone() }
    }

    /// Whether this part of it is a result that only a program reads.
    pub(crate) fn is_for_program(&self, part: &Part) -> bool {
        matches!(part, Part::Result(result) if self.ties().of_program.contains(&self.format().call_key(&result.id)))
    }

    pub(crate) fn fields(&self) -> Object<'_> {
        Node::trusted(self.json()).object().unwrap_or_default()
    }

    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        let reading = self.format().wire().read(Node::trusted(self.json()), &self.fields());
        reading.map(|reading| reading.parts).unwrap_or_default()
    }

    fn plain(format: Format, role: &str, text: &str) -> Self {
        Self::built(format, format.wire().text_message(role, text))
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
        let reading = format.wire().read(Node::trusted(json), &fields)?;
        let mut ties = format.wire().ties(Node::trusted(json), &fields, &reading);
        let (role, parts, mut has_stub) = (reading.role, reading.parts, false);
        let (mut calls, mut results, mut seals) = (Vec::new(), Vec::new(), Vec::new());
        for part in &parts {
            match part {
                Part::Call(call) => {
                    let id = format.call_key(&call.id);
                    calls.push(id);
                    ties.of_program.extend(call.is_programs.then_some(id));
                    ties.still_running.extend(call.is_async.then_some(id));
                }
                Part::Result(result) => {
                    let id = format.call_key(&result.id);
                    results.push(id);
                    ties.still_running.extend(result.is_running.then_some(id));
                    has_stub |= tool::is_stub(result);
                }
                Part::Reasoning(Reasoning { seal, .. }) => seals.push(*seal),
                _ => {}
            }
        }
        Ok(Self {
            format,
            role,
            tokens: MESSAGE_TOKENS + parts.iter().map(Part::tokens).sum::<usize>(),
            uncertain_tokens: parts.iter().map(Part::uncertain_tokens).sum(),
            ties: (ties != *Ties::NONE).then(|| Box::new(ties)),
            has_stub,
            gist: OnceLock::new(),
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
