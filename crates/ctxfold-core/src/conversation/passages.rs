//! Messages as plain text: for a summariser, for a tail that cannot be kept as it is, and for
//! people. Reasoning is left out.

use std::borrow::Cow;

use crate::conversation::{fold_text, without_excerpts};
use crate::text::tags::is_agents_text;
use crate::wire::part::{Part, plain_text, readable_json};
use crate::wire::{Message, Role};

/// The source of a block that only its provider understands.
pub(crate) const PROVIDER_DATA: &str = "provider data";

/// One piece of a message, with who or what it is from.
pub(crate) struct Passage<'a> {
    pub(crate) source: String,
    pub(crate) text: Cow<'a, str>,
    pub(crate) is_output: bool,
}

/// The non-blank passages of a message.
pub(crate) fn passages(message: &Message) -> Vec<Passage<'_>> {
    let speaker = match message.role() {
        Role::System => "system",
        Role::Assistant => "assistant",
        Role::User if message.ties().is_from_agent => "another agent",
        Role::User | Role::Tool => "user",
    };
    let mut passages = Vec::new();
    let mut add = |source: &str, text, is_output| {
        passages.push(Passage { source: source.to_owned(), text, is_output });
    };
    for part in message.parts() {
        match &part {
            Part::Text(node) => match node.text() {
                text if text.trim().is_empty() => {}
                text if fold_text::is_note(&text) => add("an earlier compaction", text, false),
                text if speaker == "user" && is_agents_text(&text) => {
                    add("the agent's note", text, false)
                }
                text => match without_excerpts(&text) {
                    own if own.len() == text.len() => add(speaker, text, false),
                    own => add(speaker, own.to_owned().into(), false),
                },
            },
            Part::Media(_) => add(speaker, plain_text(std::slice::from_ref(&part)), false),
            Part::Call(call) => {
                add(
                    &format!("assistant calls {}", plain_name(&call.name)),
                    call.arguments_text(),
                    false,
                );
            }
            Part::Result(result) => {
                let source = if result.failed { "tool error" } else { "tool result" };
                add(source, result.text(), true);
            }
            Part::Document(parts) if parts.is_empty() => {}
            Part::Document(parts) => add("attached text", plain_text(parts), true),
            Part::Opaque(node) => add(PROVIDER_DATA, readable_json(*node).into(), true),
            Part::Reasoning(_) => {}
        }
    }
    passages
}

impl Passage<'_> {
    /// `text`, which is this passage or a part of it, fenced under its heading.
    pub(crate) fn block(&self, number: usize, text: &str) -> String {
        fold_text::block(&format!("Message {number}: {}", self.source), text)
    }
}

/// A tool's or a user's name, made safe for a heading.
pub(crate) fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric() || "_-.:".contains(*c)).take(80).collect()
}
