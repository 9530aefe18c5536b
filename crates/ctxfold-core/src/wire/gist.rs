//! What a message says, without all that clients add, move and drop when they resend it: reasoning,
//! reminders, cache markers and fields that say nothing. It is kept as short hashes.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::part::{Outcome, Part, plain_text};
use super::{Message, Role, cache_marker};
use crate::json::Node;
use crate::text::head;
use crate::text::tags::{without_injected, without_tagged};

/// A result that was cut short still has this much of its start.
const HEAD_BYTES: usize = 64;
/// Larger JSON is hashed as it is spelt, since respelling it takes several copies.
const MAX_RESPELT_BYTES: usize = 8 << 20;
/// What a client leaves in place of a result is no longer than this.
pub(crate) const PLACEHOLDER_BYTES: usize = 320;

/// A number, with the signs inside a time or a date.
pub(crate) static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9]+(?:[-:./T+,][0-9]+)*").expect("the pattern is valid"));

/// The gist of one message.
#[derive(Clone, Debug)]
pub(crate) struct Gist {
    /// One for each result, and one for all else. There is always at least one.
    pub(crate) prints: Vec<Print>,
    /// For a reply or a user's message: a full hash of what no client's habit changes.
    pub(crate) spoken: Option<[u8; 32]>,
}

/// What a piece of a message is. Stored outlines hold these numbers, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Reasoning or a reminder alone, or a message that is gone.
    Nothing = 0,
    System = 1,
    Words = 2,
    Reply = 3,
    Calls = 4,
    Result = 5,
}

/// The hashes of one piece of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Print {
    pub(crate) kind: Kind,
    /// Which piece it is: a result's call, or the user's words without tagged blocks and numbers.
    pub(crate) identity: u32,
    /// All that it says.
    pub(crate) content: u32,
    /// A part of that: a result's start, or the user's words without numbers.
    pub(crate) partial: u32,
    /// A result's length, in units of 16 bytes.
    pub(crate) size: u16,
}

impl Message {
    pub(crate) fn gist(&self) -> &Gist {
        self.shape.gist.get_or_init(|| Box::new(Gist::of(self)))
    }
}

impl Gist {
    fn of(message: &Message) -> Self {
        let (mut prints, mut spoken) = (Vec::new(), None);
        let (mut whole, mut unnumbered, mut bare) = Default::default();
        let (role, mut says_something) = (message.role(), false);
        for part in message.parts() {
            let text = match &part {
                Part::Result(result) => {
                    prints.push(Print::of_result(result));
                    continue;
                }
                Part::Text(text) if matches!(role, Role::User | Role::Tool) => {
                    let text = text.text();
                    let words = without_injected(&text).trim();
                    add(&mut whole, words);
                    add_unnumbered(&mut unnumbered, words);
                    add_unnumbered(&mut bare, without_tagged(words).trim());
                    says_something |= !words.is_empty();
                    continue;
                }
                other => said_by(other, role),
            };
            [&mut whole, &mut unnumbered, &mut bare].into_iter().for_each(|all| add(all, &text));
            says_something |= !text.trim().is_empty();
        }
        let kind = match role {
            _ if !says_something => Kind::Nothing,
            Role::System => Kind::System,
            Role::Assistant if message.shape.calls.is_empty() => Kind::Reply,
            Role::Assistant => Kind::Calls,
            Role::User | Role::Tool => Kind::Words,
        };
        if says_something && matches!(role, Role::User | Role::Assistant) {
            spoken = Some(bare.finalize().into());
        }
        if says_something || prints.is_empty() {
            let [identity, content, partial] =
                [bare, whole, unnumbered].map(|all| short(all.finalize()));
            prints.push(Print { kind, identity, content, partial, size: 0 });
        }
        Self { prints, spoken }
    }
}

impl Print {
    fn of_result(result: &Outcome) -> Self {
        let text = result.text();
        let text = output_of(&text);
        Self {
            kind: Kind::Result,
            identity: short_hash(&result.id),
            content: short_hash(text),
            partial: short_hash(head(text, HEAD_BYTES)),
            size: text.len().div_ceil(16).try_into().unwrap_or(u16::MAX),
        }
    }
}

/// A result's text without the blocks that a client put around it.
pub(crate) fn output_of(text: &str) -> &str {
    let text = text.trim();
    Some(without_injected(text)).filter(|rest| !rest.is_empty()).unwrap_or(text)
}

pub(crate) fn short_hash(text: &str) -> u32 {
    short(blake3::hash(text.as_bytes()))
}

fn short(hash: blake3::Hash) -> u32 {
    let [a, b, c, d, ..] = *hash.as_bytes();
    u32::from_le_bytes([a, b, c, d])
}

fn add(hasher: &mut blake3::Hasher, text: &str) {
    if !text.trim().is_empty() {
        hasher.update(text.trim().as_bytes()).update(b"\0");
    }
}

fn add_unnumbered(hasher: &mut blake3::Hasher, text: &str) {
    if !text.is_empty() {
        NUMBER.split(text).for_each(|piece| _ = hasher.update(piece.as_bytes()).update(b"\0"));
    }
}

fn said_by<'a>(part: &Part<'a>, role: Role) -> Cow<'a, str> {
    match part {
        Part::Reasoning(_) => "".into(),
        Part::Call(call) => {
            // Clients parse the arguments and write them again, in their own order and spacing.
            let text = call.arguments_text();
            let parsed = serde_json::from_str::<serde_json::Value>(head(&text, MAX_RESPELT_BYTES))
                .map(|mut value| {
                    value.sort_all_objects();
                    value.to_string()
                });
            format!("{} {} {}", call.id, call.name, parsed.as_deref().unwrap_or(&text)).into()
        }
        // A provider's own blocks gain and lose fields as reasoning does.
        Part::Opaque(node) if role == Role::Assistant => {
            node.object().and_then(|block| block.string("type")).unwrap_or_default()
        }
        Part::Opaque(node) => unmarked(*node),
        Part::Media(media) => unmarked(media.block),
        other => plain_text(std::slice::from_ref(other)),
    }
}

fn unmarked(block: Node<'_>) -> Cow<'_, str> {
    match block.raw() {
        raw if raw.len() > MAX_RESPELT_BYTES && !raw.contains(cache_marker::KEY) => raw.into(),
        raw => Node::trusted(&cache_marker::strip(raw)).compact().into(),
    }
}
