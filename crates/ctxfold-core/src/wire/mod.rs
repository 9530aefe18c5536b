//! The providers' APIs: their messages, requests, replies and errors.
//!
//! All that is known of one API is in its own folder. Its `mod.rs` reads and writes messages, and its
//! `client.rs` writes requests and reads replies.

mod anthropic;
mod chat;
mod gemini;
mod responses;

mod blocks;
pub(crate) mod cache_marker;
mod classify;
mod client;
mod content;
pub(crate) mod envelope;
pub(crate) mod gist;
pub(crate) mod message;
mod model_error;
pub(crate) mod part;
mod prompt;
mod reply;
pub(crate) mod ties;
pub(crate) mod tool;
mod usage;

use std::fmt;
use std::str::FromStr;

pub use classify::{Outlook, error_within, refusal};
pub use client::{
    Client, OnText, Purpose, Quirks, ReplyBuilder, Route, StreamEndpoint, client_for, count,
    route_at_path, text,
};
pub use envelope::{OutputCap, Terms};
pub(crate) use message::total_tokens;
pub use message::{Message, Role};
pub use model_error::{ModelError, OverflowSign};
pub use prompt::{Prompt, ToolSpec};
pub use reply::{Reply, Stop};
use serde::{Deserialize, Serialize};
pub use tool::{ToolCall, ToolResult};
pub use usage::{Usage, UsageMeter, usage_of};

use self::part::Part;
use self::ties::{Standing, Ties};
use crate::error::Error;
use crate::json::{Node, Object, object, quote};
use crate::text::fingerprint;

/// The API whose shape messages have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// OpenAI Chat Completions, and the many servers that copy it.
    Chat,
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Responses.
    Responses,
    /// Gemini's `generateContent`.
    Gemini,
}

impl Format {
    /// In the order of detection: Chat has no mark that the others lack.
    const ALL: [Self; 4] = [Self::Gemini, Self::Anthropic, Self::Responses, Self::Chat];

    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Chat => &chat::Chat,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Responses => &responses::Responses,
            Self::Gemini => &gemini::Gemini,
        }
    }

    /// The field of a request that holds its messages.
    #[doc(hidden)]
    pub fn messages_key(self) -> &'static str {
        self.wire().messages_key()
    }

    /// A number that a call with this id shares with its result.
    pub(crate) fn call_key(self, id: &str) -> u64 {
        fingerprint(self.wire().pairing_key(id))
    }

    /// The format of the first message that could be in no other; failing that, of the body.
    pub(crate) fn detect(body: Option<&Object>, messages: &[Node]) -> Self {
        let of_body =
            || Self::ALL.into_iter().find(|f| body.is_some_and(|b| f.wire().owns_body(b)));
        // No other format can read an item with no role, whatever blocks come before it.
        let lacks_role =
            |message: &&Node| message.object().is_some_and(|m| m.get("role").is_none());
        let items: Vec<Node> = messages.iter().filter(lacks_role).copied().collect();
        let of_items = Self::of_messages(&items).or_else(|| items.first().and(of_body()));
        let of_items = of_items.filter(|format| *format == Self::Responses);
        of_items.or_else(|| Self::of_messages(messages)).or_else(of_body).unwrap_or(Self::Chat)
    }

    /// The format of the first tool definition that could be in no other.
    pub(crate) fn of_tools(tools: Node) -> Option<Self> {
        let of_tool = |tool: Object| Self::ALL.into_iter().find(|f| f.wire().owns_tool(&tool));
        tools.items().into_iter().filter_map(Node::object).find_map(of_tool)
    }

    pub(crate) fn of_messages(messages: &[Node]) -> Option<Self> {
        let of_message = |message: &Node| {
            let message = message.object()?;
            let blocks = message.items("content").into_iter().filter_map(Node::object);
            let kinds: Vec<_> = blocks.filter_map(|block| block.string("type")).collect();
            let kinds: Vec<&str> = kinds.iter().map(AsRef::as_ref).collect();
            Self::ALL.into_iter().find(|format| format.wire().owns_message(&message, &kinds))
        };
        messages.iter().find_map(of_message)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.wire().name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|f| f.wire().name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::Setting(format!(
                "unknown API {name:?}: use chat, anthropic, responses or gemini"
            ))
        })
    }
}

/// A message as its format reads it.
pub(crate) struct Reading<'a> {
    pub(crate) role: Role,
    pub(crate) parts: Vec<Part<'a>>,
}

/// How one API shapes its messages.
pub(crate) trait Wire: Client {
    fn name(&self) -> &'static str;

    /// Whether a message, whose content has blocks of these kinds, could be in no other format.
    fn owns_message(&self, message: &Object, block_kinds: &[&str]) -> bool;

    fn owns_body(&self, body: &Object) -> bool;

    /// Whether a tool's definition could be in no other format.
    fn owns_tool(&self, _tool: &Object) -> bool {
        false
    }

    /// A message as providers accept it, if agents keep it in another form.
    fn sendable(&self, message: Message) -> Message {
        message
    }

    /// Whether a summary request should forbid tools. Most APIs would miss their prompt cache.
    fn forbids_tools_in_summaries(&self) -> bool {
        false
    }

    fn read<'a>(&self, whole: Node<'a>, message: &Object<'a>) -> Result<Reading<'a>, String>;

    /// The part of a call's id that its result is sure to have too.
    fn pairing_key<'a>(&self, id: &'a str) -> &'a str {
        id
    }

    /// What ties a message that was read to others, or to the provider's state.
    fn ties(&self, _whole: Node, _message: &Object, _reading: &Reading) -> Ties {
        Ties::default()
    }

    /// The least that keeps a standing message in force, as whole messages. `earlier` has the
    /// assistant's messages just before it.
    fn essence(&self, message: &Message, _kind: Standing, _earlier: &[Message]) -> Vec<String> {
        vec![message.json().into()]
    }

    /// `message` without the citations whose sources are not among `kept`.
    fn without_lost_citations(&self, message: &Message, _kept: &[Message]) -> Message {
        message.clone()
    }

    /// A block of media from a tool's result, as a user's message must spell it.
    fn media_for_user(&self, block: Node) -> String {
        block.raw().into()
    }

    /// The request inside a body that only wraps one.
    fn unwrapped<'a>(&self, _body: &Object<'a>) -> Option<Node<'a>> {
        None
    }

    /// Whether no field of this API's own keeps the model from answering with one piece of plain text.
    fn is_free_to_answer(&self, _body: &Object) -> bool {
        true
    }

    /// What a request's body asks of the provider, beside a reply to its messages.
    fn terms(&self, _body: &Object) -> Terms {
        Terms::default()
    }

    /// The messages that give these results to the model.
    fn results(&self, results: &[ToolResult]) -> Vec<String>;

    /// A stand-in result for one call of `message`, where it differs from [`Wire::results`].
    fn special_result(&self, _message: &Object, _result: &ToolResult) -> Option<String> {
        None
    }

    /// The body's field for the messages.
    fn messages_key(&self) -> &'static str {
        "messages"
    }

    /// A message's field for its blocks.
    fn content_key(&self) -> &'static str {
        "content"
    }

    /// The body's system prompt that is not a message: text, or a list of blocks.
    fn system_prompt<'a>(&self, _body: &Object<'a>) -> Option<Node<'a>> {
        None
    }

    /// Where else than under `tools` a body may define them.
    fn other_tools<'a>(&self, _body: &Object<'a>) -> Option<Node<'a>> {
        None
    }

    /// The body's fields that cap the output.
    fn output_cap_keys(&self) -> &'static [&'static str];

    /// A block of a user's or a tool's text.
    fn text_block(&self, text: &str) -> String {
        object(&[("type", "\"text\""), ("text", &quote(text))])
    }

    fn text_message(&self, role: &str, text: &str) -> String {
        object(&[("role", &quote(role)), ("content", &quote(text))])
    }

    fn assistant_text(&self, text: &str) -> String {
        self.text_message("assistant", text)
    }

    /// What stands for a tool's output that was JSON, once it is clipped to `text`.
    fn clipped_data(&self, text: &str) -> String {
        quote(text)
    }

    /// Whether the provider takes this message with its text shortened.
    fn may_clip(&self, _message: &Message) -> bool {
        true
    }

    /// Whether text is best sent as one string, since some servers read no array of blocks.
    fn prefers_strings(&self) -> bool {
        false
    }

    /// Whether a message with calls must be followed by their results, not by more of its turn.
    fn turn_is_one_message(&self) -> bool {
        false
    }

    /// Whether other messages may come between a call and its result.
    fn allows_late_results(&self) -> bool {
        false
    }

    /// Whether all of a turn's results must share the one message that follows it.
    fn results_share_a_message(&self) -> bool {
        false
    }

    /// Whether a system message may stand among the others.
    fn has_system_messages(&self) -> bool {
        true
    }

    /// Whether a system message among the others must come after a user's.
    fn system_follows_user(&self) -> bool {
        false
    }

    /// Whether the provider refuses this message without the reasoning that came before it.
    fn needs_reasoning(&self, _message: &Object) -> bool {
        false
    }
}

/// The role that a message names, in any letter case.
fn named_role(message: &Object) -> Result<Role, String> {
    let role = message.get("role").ok_or("the message has no \"role\"")?;
    match role.text().trim().to_ascii_lowercase().as_str() {
        "system" | "developer" => Ok(Role::System),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "tool" | "function" => Ok(Role::Tool),
        _ => Err(format!(
            "unknown role {}: expected system, developer, user, assistant or tool",
            crate::text::shorten(role.raw(), 40)
        )),
    }
}
