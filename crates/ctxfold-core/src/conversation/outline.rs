//! Telling whether a history is still the one that a fold or a summary was made from.
//!
//! Clients edit what they resend: they move reminders, blank old results, and drop their oldest
//! steps. An outline has hashes of what each message said, so that such habits can be told from a
//! user's edit, after which nothing that was made from the old words may be shown.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::{History, Summary, cuts};
use crate::text::notable_lines::pattern;
use crate::text::tags::without_tagged;
use crate::wire::gist::{Kind, NUMBER, PLACEHOLDER_BYTES, Print, output_of, short_hash};
use crate::wire::part::Part;
use crate::wire::{Message, Role};

/// Conversations seldom share this many replies and user's messages in a row.
const ANCHOR_MESSAGES: usize = 6;
const MAX_NUMBERS: usize = 400;
const PRINT_BYTES: usize = 15;
/// In a stored print's first byte, the sign that it starts a message.
const STARTS: u8 = 0x80;

/// Clients write their placeholders themselves, in English, whatever the user's language.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:cleared|omitted|elided|pruned|truncated|compacted|masked|evicted|removed (?:to|from|for))\b",
    )
});

/// Names a place in a conversation by the last few things that were said there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Anchor {
    /// The hash of those.
    pub hash: [u8; 32],
    /// The number of the last of them.
    pub number: usize,
}

/// What the first messages of a history said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    #[serde(serialize_with = "pack", deserialize_with = "unpack")]
    messages: Vec<Vec<Print>>,
    /// The number of its anchor's message.
    anchor: usize,
    /// The hash of the opening's whole text, and the numbers in that.
    opening: u32,
    numbers: Vec<String>,
    /// The hash of the last result without its last line, which may be a passing reminder.
    last_result: Option<u32>,
    /// What its client had been seen to do.
    pub habits: Habits,
}

/// The changes that are taken for a user's edit until they have been seen again and again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    /// The client drops its oldest messages.
    pub slides: bool,
    /// The client has a clock or a counter in its first message.
    pub ticks: bool,
}

/// Why a history is not the one that was outlined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch {
    /// Something that was said has been changed or removed.
    Changed,
    /// Its oldest words are gone. The first time, that may be the user's doing.
    Slid,
}

/// How a history's messages answer to an outline's.
pub(super) struct Matched {
    /// The position of each message that says something: in the outline, and in the history.
    pub(super) pairs: Vec<(usize, usize)>,
    /// The outline's positions of the messages whose text is no longer the same.
    pub(super) reworded: Vec<usize>,
}

impl History {
    /// The anchors among the first `len` messages, the latest first.
    pub fn anchors(&self, len: usize) -> impl Iterator<Item = Anchor> {
        let spoken = move |end: usize| {
            let said =
                |number| self.message(number).filter(|m| m.role() != Role::Tool)?.gist().spoken;
            (1..=end).rev().filter_map(move |number| Some((number, said(number)?)))
        };
        spoken(len).map(move |(number, _)| {
            let mut hasher = blake3::Hasher::new();
            spoken(number).take(ANCHOR_MESSAGES).for_each(|(_, said)| _ = hasher.update(&said));
            Anchor { hash: hasher.finalize().into(), number }
        })
    }

    /// A hash of the user's words before the first reply.
    pub fn opening_hash(&self) -> u32 {
        let opening = self.since(0).iter().take_while(|message| message.role() != Role::Assistant);
        opening.fold(0, |hash, message| hash.rotate_left(1) ^ message.gist().prints[0].content)
    }

    /// How many messages a summary that starts now may cover. It must not have words that are yet to
    /// be sent again, even if they share their message with results.
    pub(crate) fn to_summarise(&self) -> usize {
        let settled = self.before(self.settled());
        let has_words = |last: &Message| {
            last.role() == Role::Tool
                && last.gist().prints.iter().any(|print| print.kind == Kind::Words)
        };
        let step =
            || cuts::legal(settled).pop().map_or(0, |start| cuts::settled(&settled[..start]));
        self.released() + if settled.last().is_some_and(has_words) { step() } else { settled.len() }
    }

    /// How many messages the next request is likely to start with too.
    pub fn settled(&self) -> usize {
        self.released() + cuts::settled(self.since(0))
    }
}

impl Outline {
    /// The outline of the first `len` messages, and the anchor to find it by.
    pub fn of(history: &History, len: usize, habits: Habits) -> Option<(Self, Anchor)> {
        let (anchor, messages) = (history.anchors(len).next()?, history.before(len));
        let opening = opening_text(messages);
        let numbers = NUMBER.find_iter(&opening).take(MAX_NUMBERS);
        let last_result = messages.last().and_then(|last| {
            let text = results_of(last).pop()?;
            Some(short_hash(output_of(text.trim_end().rsplit_once('\n')?.0)))
        });
        let outline = Self {
            messages: messages.iter().map(|message| message.gist().prints.clone()).collect(),
            anchor: anchor.number,
            opening: short_hash(&opening),
            numbers: numbers.map(|number| number.as_str().into()).collect(),
            last_result,
            habits,
        };
        Some((outline, anchor))
    }

    /// A summary of the outlined messages, as one of `history`, which has their anchor `at` these numbers.
    pub fn summary_for(&self, text: String, history: &History, at: &[usize]) -> Option<Summary> {
        let (_, last) = *self.compare(history, at, &text).ok()?.pairs.last()?;
        Some(Summary::new(text, last + 1))
    }

    /// Whether `message` has words that the last outlined message did not have.
    pub(super) fn lacks_words_of(&self, message: &Message) -> bool {
        let is_new = |print: &Print| self.messages.last().is_none_or(|last| !last.contains(print));
        message.gist().prints.iter().any(|print| print.kind == Kind::Words && is_new(print))
    }

    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    /// The hashes of the system messages among the first `len`.
    pub(super) fn system_messages(&self, len: usize) -> impl Iterator<Item = u32> {
        let prints = self.messages[..len].iter().flatten();
        prints.filter(|print| print.kind == Kind::System).map(|print| print.content)
    }

    /// Pairs the messages of `history`, which has this outline's anchor `at` these numbers, the
    /// latest first, with the outlined ones.
    /// `summary` is what a model wrote of those.
    pub(super) fn compare(
        &self,
        history: &History,
        at: &[usize],
        summary: &str,
    ) -> Result<Matched, Mismatch> {
        let at =
            *at.iter().find(|at| **at == self.anchor).or(at.first()).ok_or(Mismatch::Changed)?;
        let now = history.since(0);
        let old = Vec::from_iter((0..self.len()).filter(|at| is_firm(&self.messages[*at])));
        let new = Vec::from_iter((0..now.len()).filter(|at| is_firm(&now[*at].gist().prints)));
        let before = |positions: &[usize], anchor| positions.partition_point(|at| *at < anchor);
        let gap =
            before(&old, self.anchor).checked_sub(before(&new, at)).ok_or(Mismatch::Changed)?;
        let added = (new.len() + gap).checked_sub(old.len()).ok_or(Mismatch::Changed)?;

        // A sliding window may keep the opening, and drops what follows that.
        let opening =
            old.iter().take_while(|at| self.messages[**at][0].kind == Kind::Words).count();
        let is_kept = |(old, new): &(&usize, &usize)| {
            self.messages[**old][0].identity == now[**new].gist().prints[0].identity
        };
        let head = old[..opening].iter().zip(&new).take_while(is_kept).count().min(old.len() - gap);
        let kept = old[..head].iter().chain(&old[head + gap..]);
        let pairs = Vec::from_iter(kept.copied().zip(new.iter().copied()));

        let mut reworded = Vec::new();
        let (text, changes) = (opening_text(now), Changes::new(self, now, &pairs));
        let numbers_may_change = self.may_be_clock(&text, summary);
        for (count, (old, new)) in pairs.iter().enumerate() {
            if self.messages[*old] != now[*new].gist().prints {
                let is_habit = changes.is_habit(*old, *new, count < head && numbers_may_change);
                reworded.push(is_habit.then_some(*old).ok_or(Mismatch::Changed)?);
            }
        }
        if short_hash(&text) != self.opening {
            let is_opening = |at: &usize| self.messages[*at][0].kind != Kind::System;
            reworded.extend((0..old.get(opening).map_or(self.len(), |at| *at)).filter(is_opening));
        }

        let mut dropped = old[head..head + gap].iter().flat_map(|at| &self.messages[*at]);
        let drops_words = dropped.any(|print| matches!(print.kind, Kind::Words | Kind::Reply));
        // A window drops about as much as it gains, whereas a user deletes a message and goes on.
        if drops_words && !(self.habits.slides && added <= 4 * (gap + 1)) {
            return Err(Mismatch::Slid);
        }
        Ok(Matched { pairs, reworded })
    }

    /// Whether the numbers that `opening` no longer has may be a clock's, and `summary` can do without.
    fn may_be_clock(&self, opening: &str, summary: &str) -> bool {
        let has = |text, number: &str| NUMBER.find_iter(text).any(|found| found.as_str() == number);
        let is_harmless = |number: &String| {
            let is_time = number.contains(':') || number.matches(['-', '/']).count() == 2;
            match (self.habits.ticks, is_time) {
                (true, true) => true,
                (false, false) => false,
                _ => !has(summary, number),
            }
        };
        short_hash(opening) != self.opening
            && self.numbers.len() < MAX_NUMBERS
            && self.numbers.iter().filter(|number| !has(opening, number)).all(is_harmless)
    }
}

/// What tells a client's habit from an edit, among the changes to one history.
struct Changes<'a> {
    outline: &'a Outline,
    now: &'a [Message],
    /// The hash of each result that has changed.
    new_results: Vec<u32>,
    /// The outline's position of the user's last message, if a later one has a tagged block now.
    note_left: Option<usize>,
}

impl<'a> Changes<'a> {
    fn new(outline: &'a Outline, now: &'a [Message], pairs: &[(usize, usize)]) -> Self {
        let both = |(old, new): &(usize, usize)| {
            outline.messages[*old].iter().zip(&now[*new].gist().prints)
        };
        let changed = pairs.iter().flat_map(both).filter(|(old, new)| old != new);
        let latest = now.iter().rposition(|message| message.role() == Role::User);
        let was_last = pairs.iter().rfind(|(_, new)| now[*new].role() == Role::User);
        let has_moved =
            |(_, new): &&(usize, usize)| latest.is_some_and(|at| at > *new && is_tagged(&now[at]));
        Self {
            outline,
            now,
            new_results: changed.map(|(_, new)| new.content).collect(),
            note_left: was_last.filter(has_moved).map(|(old, _)| *old),
        }
    }

    /// Whether a habit explains how the message at `new` differs from the outline's at `old`.
    fn is_habit(&self, old: usize, new: usize, numbers_may_change: bool) -> bool {
        let (before, message) = (&self.outline.messages[old], &self.now[new]);
        let (after, results) = (&message.gist().prints, results_of(message));
        // Words that share the last message with its results come and go as a message of their own would.
        let is_last_result = old + 1 == self.outline.len() && !results.is_empty();
        let compared = |prints: &[Print]| {
            prints.iter().filter(|print| !is_last_result || print.kind == Kind::Result).count()
        };
        let (before, after) = (&before[..compared(before)], &after[..compared(after)]);
        let is_explained = |(at, (was, is)): (usize, (&Print, &Print))| match was.kind {
            _ if (was.kind, was.identity) != (is.kind, is.identity) => false,
            _ if was.content == is.content => true,
            Kind::Words if numbers_may_change && was.partial == is.partial => true,
            Kind::Words => self.note_left == Some(old) && !is_tagged(message),
            Kind::Result
                if old + 1 == self.outline.len()
                    && self.outline.last_result == Some(is.content) =>
            {
                true
            }
            Kind::Result => self.is_blanked(was, is, output_of(&results[at])),
            _ => false,
        };
        before.len() == after.len() && before.iter().zip(after).enumerate().all(is_explained)
    }

    /// Whether a result was cut short or replaced by a placeholder, and not by another result.
    fn is_blanked(&self, was: &Print, is: &Print, text: &str) -> bool {
        let is_cut_short = was.partial == is.partial && is.size <= was.size / 2;
        let is_in_brackets = [('[', ']'), ('<', '>'), ('(', ')')]
            .iter()
            .any(|(open, close)| text.starts_with(*open) && text.ends_with(*close))
            && !text.contains('"');
        let is_repeated =
            || self.new_results.iter().filter(|other| **other == is.content).nth(1).is_some();
        let says_so =
            || is.size < was.size && (text.is_empty() || PLACEHOLDER.is_match(text.as_bytes()));
        is_cut_short
            || text.len() <= PLACEHOLDER_BYTES && (is_in_brackets || says_so() || is_repeated())
    }
}

/// Whether a message is one that clients neither add nor drop in the middle of a history.
fn is_firm(prints: &[Print]) -> bool {
    !matches!(prints[0].kind, Kind::Nothing | Kind::System)
}

fn is_tagged(message: &Message) -> bool {
    let is_tagged = |part: &Part| matches!(part, Part::Text(text) if without_tagged(&text.text()) != text.text());
    message.parts().iter().any(is_tagged)
}

fn opening_text(messages: &[Message]) -> String {
    let opening = messages.iter().take_while(|message| message.role() != Role::Assistant);
    opening.filter(|message| message.role() == Role::User).map(Message::text).collect()
}

fn results_of(message: &Message) -> Vec<String> {
    let text = |part: &Part| match part {
        Part::Result(result) => Some(result.text().into_owned()),
        _ => None,
    };
    message.parts().iter().filter_map(text).collect()
}

/// Every fold has an outline of all before it, so it is stored in few bytes.
fn pack<S: serde::Serializer>(messages: &[Vec<Print>], writer: S) -> Result<S::Ok, S::Error> {
    let mut bytes = Vec::new();
    for (at, print) in messages.iter().flat_map(|prints| prints.iter().enumerate()) {
        bytes.push(print.kind as u8 | if at == 0 { STARTS } else { 0 });
        bytes.extend(
            [print.identity, print.content, print.partial].map(u32::to_le_bytes).as_flattened(),
        );
        bytes.extend(print.size.to_le_bytes());
    }
    writer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn unpack<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<Vec<Vec<Print>>, D::Error> {
    const KINDS: [Kind; 6] =
        [Kind::Nothing, Kind::System, Kind::Words, Kind::Reply, Kind::Calls, Kind::Result];
    let damaged = || serde::de::Error::custom("its outline is damaged");
    let bytes = BASE64_STANDARD.decode(String::deserialize(reader)?).map_err(|_| damaged())?;
    let mut messages: Vec<Vec<Print>> = Vec::new();
    for print in bytes.as_chunks::<PRINT_BYTES>().0 {
        let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| print[at + byte]));
        let kind = *KINDS.get(usize::from(print[0] & !STARTS)).ok_or_else(damaged)?;
        let size = u16::from_le_bytes([print[13], print[14]]);
        messages.extend((print[0] & STARTS > 0).then(Vec::new));
        let print = Print { kind, identity: word(1), content: word(5), partial: word(9), size };
        messages.last_mut().ok_or_else(damaged)?.push(print);
    }
    Ok(messages)
}
