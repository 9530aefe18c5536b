//! What a message says, without all that clients add, move and drop when they resend it: reasoning,
//! reminders, cache markers and fields that say nothing. It is kept as short hashes.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::part::{Outcome, Part, plain_text};
use super::{Message, Role, cache_marker};
use crate::json::Node;
use crate::text::head;
use crate::text::tags::{without_injected, without_reminders, without_tagged};

/// Larger JSON is hashed as it is spelt, since respelling it takes several copies.
const MAX_RESPELT_BYTES: usize = 8 << 20;
/// No more of a message's numbers are kept apart.
pub(crate) const MAX_NUMBERS: usize = 63;

/// What a clock changes: a number with the signs inside a time or a date, and the names of days and months.
pub(crate) static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}";
    let day = "(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?";
    let named =
        format!(r"(?-u:\b)(?:{month} [0-9]{{1,2}}|[0-9]{{1,2}} {month}|{day}|[AP]M)(?-u:\b)");
    Regex::new(&format!("{named}|[0-9]+(?:[-:./T+,][0-9]+)*")).expect("the pattern is valid")
});

/// The gist of one message.
#[derive(Clone, Debug)]
pub(crate) struct Gist {
    /// One for each result, and one for all else. There is always at least one.
    pub(crate) prints: Vec<Print>,
    /// For a reply or a user's message: a full hash of what no client's habit changes.
    pub(crate) spoken: Option<[u8; 32]>,
    /// The numbers in a user's words. The last stands for all the rest, if there are too many.
    pub(crate) numbers: Vec<String>,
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
    /// A part of that: the user's words without numbers, or a reply without its calls' arguments.
    pub(crate) partial: u32,
    /// The length of a result, or of a reply's arguments, in units of 16 bytes.
    pub(crate) size: u16,
}

impl Message {
    pub(crate) fn gist(&self) -> &Gist {
        self.shape.gist.get_or_init(|| Box::new(Gist::of(self)))
    }

    /// Whether it says something in the user's role, beside results and reminders.
    pub(crate) fn has_words(&self) -> bool {
        self.gist().prints.iter().any(|print| print.kind == Kind::Words)
    }
}

impl Gist {
    fn of(message: &Message) -> Self {
        let (mut prints, mut spoken, mut numbers, mut bytes) = (Vec::new(), None, Vec::new(), 0);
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
                    let words = without_reminders(&text).trim();
                    add_numbers(&mut numbers, words);
                    add(&mut whole, words);
                    add_unnumbered(&mut unnumbered, words);
                    add_unnumbered(&mut bare, without_tagged(words).trim());
                    says_something |= !words.is_empty();
                    continue;
                }
                other => said_by(other, role),
            };
            [&mut whole, &mut bare].into_iter().for_each(|all| add(all, &text));
            match &part {
                Part::Call(call) => {
                    add(&mut unnumbered, &format!("{} {}", call.id, call.name));
                    bytes += text.len();
                }
                _ => add(&mut unnumbered, &text),
            }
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
            prints.push(Print { kind, identity, content, partial, size: size_of(bytes) });
        }
        Self { prints, spoken, numbers }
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
            partial: 0,
            size: size_of(text.len()),
        }
    }
}

/// A result's text without the blocks that a client put around it.
pub(crate) fn output_of(text: &str) -> &str {
    let text = text.trim();
    Some(without_injected(text)).filter(|rest| !rest.is_empty()).unwrap_or(text)
}

/// The `content` of a print of this text.
pub(crate) fn short_hash(text: &str) -> u32 {
    let mut hasher = blake3::Hasher::new();
    add(&mut hasher, text);
    short(hasher.finalize())
}

fn size_of(bytes: usize) -> u16 {
    bytes.div_ceil(16).try_into().unwrap_or(u16::MAX)
}

fn add_numbers(numbers: &mut Vec<String>, text: &str) {
    let mut found = NUMBER.find_iter(text).map(|number| number.as_str());
    numbers
        .extend(found.by_ref().take(MAX_NUMBERS.saturating_sub(numbers.len())).map(String::from));
    let mut rest = blake3::Hasher::new();
    found.for_each(|number| add(&mut rest, number));
    if rest.count() > 0 {
        numbers.push(short(rest.finalize()).to_string());
    }
}

fn short(hash: blake3::Hash) -> u32 {
    let [a, b, c, d, ..] = *hash.as_bytes();
    u32::from_le_bytes([a, b, c, d])
}

fn add(hasher: &mut blake3::Hasher, text: &str) {
    if !text.trim().is_empty() {
        hasher.update(text.trim().as_bytes()).update(b"\n");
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
            // In place, since the arguments may be most of a huge request.
            let mut said = parsed.unwrap_or_else(|_| text.into_owned());
            said.insert_str(0, &format!("{} {} ", call.id, call.name));
            said.into()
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
