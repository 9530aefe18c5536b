//! Telling a client's habits from a user's edits, among the changes to a history.
//!
//! Many changes look the same whoever makes them. Those count as a habit only once there are several,
//! since a client does the same at every step and a user seldom does it twice.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::History;
use crate::text::notable_lines::pattern;
use crate::text::tags::{without_reminders, without_tagged};
use crate::text::{as_lines, narrowed};
use crate::wire::gist::{Kind, MAX_NUMBERS, NUMBER, Print, output_of, short_hash};
use crate::wire::part::Part;
use crate::wire::{Message, Role};

/// How often a change must be seen to be taken for a habit.
const SEVERAL: usize = 3;
/// A placeholder for a result, or a note on a message, is no longer than this.
const NOTE_BYTES: usize = 1000;
const NOTE_LINES: usize = 12;
/// Clients put a note on one of this many of the user's last messages.
const NOTED_MESSAGES: usize = 5;

/// Clients write their placeholders themselves, in English, whatever the user's language.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^.{0,200}\b(?:cleared|omitted|elided|pruned|truncated|compacted|evicted)\b.{0,200}$",
    )
});

/// What a client has been seen to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    /// It drops its oldest messages.
    pub slides: bool,
    /// It shortens its old results.
    pub blanks: bool,
    /// A bit for each number in its first message that is a clock or a counter.
    pub ticks: u64,
}

/// Watches the start of a conversation from step to step. Each part has its hash, and at how many steps
/// that has changed.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    first_reply: Option<(u32, u8)>,
    numbers: Vec<(u32, u8)>,
}

/// A text that may end or start with a client's note: the hashes of the rest, and of the note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Split(u32, u32);

/// The changes between a history and an earlier version of it.
pub(super) struct Changes<'a> {
    /// The prints of each earlier message, and the message now.
    pub(super) pairs: Vec<(&'a [Print], &'a Message)>,
    /// The messages that came after those.
    pub(super) added: &'a [Message],
    /// Where the earlier version's last result and last user's messages may have had a note.
    pub(super) splits: &'a [Split],
}

impl Habits {
    /// The habits of either.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            slides: self.slides || other.slides,
            blanks: self.blanks || other.blanks,
            ticks: self.ticks | other.ticks,
        }
    }

    /// Whether a window has slid past `dropped`, given that `added` messages have come since.
    pub(super) fn explains_gap(&self, dropped: &[&[Print]], added: usize) -> bool {
        let count = |kinds: &[Kind]| {
            dropped.iter().copied().flatten().filter(|print| kinds.contains(&print.kind)).count()
        };
        let (steps, words) = (count(&[Kind::Reply, Kind::Calls]), count(&[Kind::Words]));
        // A window drops about as much as it gains, whereas a user deletes something and goes on.
        let is_plain =
            steps >= SEVERAL && (words == 0 || words >= SEVERAL) && dropped.len() <= 2 * added;
        self.slides && added <= 4 * (dropped.len() + 1) || is_plain
    }

    /// Whether a clock explains how the opening's numbers differ, and `summary` has none that are gone.
    pub(super) fn explains_numbers(&self, were: &[String], are: &[String], summary: &str) -> bool {
        let is_harmless = |(at, (was, is)): (usize, (&String, &String))| {
            let is_time = was.contains(|c: char| c == ':' || c.is_alphabetic())
                || was.matches(['-', '/']).count() == 2;
            let ticks = at <= MAX_NUMBERS && self.ticks >> at & 1 == 1;
            let is_unsaid = || NUMBER.find_iter(summary).all(|number| number.as_str() != was);
            was == is || ticks && is_time || (ticks || is_time) && is_unsaid()
        };
        were.len() == are.len() && were.iter().zip(are).enumerate().all(is_harmless)
    }
}

impl Watch {
    /// This, after a later step with this history.
    #[must_use]
    pub fn after(&self, history: &History) -> Self {
        let counted = |before: Option<&(u32, u8)>, hash: u32| {
            (hash, before.map_or(0, |(was, changes)| changes.saturating_add((*was != hash).into())))
        };
        let replies = history.since(0).iter().filter(|message| message.role() == Role::Assistant);
        let first_reply =
            replies.map(|reply| reply.gist().prints[0]).find(|print| print.kind != Kind::Nothing);
        let numbers =
            opening_numbers(history.since(0)).into_iter().take(MAX_NUMBERS + 1).enumerate();
        Self {
            first_reply: first_reply.map(|print| counted(self.first_reply.as_ref(), print.partial)),
            numbers: numbers
                .map(|(at, number)| counted(self.numbers.get(at), short_hash(&number)))
                .collect(),
        }
    }

    /// The habits that explain what has changed at several steps.
    pub fn habits(&self) -> Habits {
        let is_often = |(_, changes): &(u32, u8)| usize::from(*changes) >= SEVERAL;
        let ticking = self.numbers.iter().enumerate().filter(|(_, number)| is_often(number));
        Habits {
            slides: self.first_reply.iter().any(is_often),
            blanks: false,
            ticks: ticking.map(|(at, _)| 1 << at).sum(),
        }
    }
}

impl Changes<'_> {
    /// Whether several results have lost half of their length or more.
    pub(super) fn has_blanking(&self) -> bool {
        let prints =
            self.pairs.iter().flat_map(|(before, now)| before.iter().zip(&now.gist().prints));
        prints
            .filter(|(was, is)| was.kind == Kind::Result && is.size <= was.size / 2 && was != is)
            .count()
            >= SEVERAL
    }

    /// Whether a habit explains how the message at `at` has changed.
    pub(super) fn is_habit(&self, at: usize, blanks: bool, has_clock: bool) -> bool {
        let (before, message) = self.pairs[at];
        let (after, results) = (&message.gist().prints, results_of(message));
        // Words that share the last message with its results come and go as a message of their own would.
        let is_last_result = at + 1 == self.pairs.len() && !results.is_empty();
        let compared = |prints: &[Print]| {
            prints.iter().filter(|print| !is_last_result || print.kind == Kind::Result).count()
        };
        let is_explained = |(piece, (was, is)): (usize, (&Print, &Print))| match was.kind {
            _ if was == is => true,
            _ if was.kind != is.kind => false,
            Kind::Words => {
                has_clock && was.partial == is.partial || self.has_note_moved(at, was, is)
            }
            Kind::Calls => blanks && was.partial == is.partial && is.size < was.size,
            Kind::Result if was.identity == is.identity => {
                let text = output_of(&results[piece]);
                is_last_result && self.splits.iter().any(|Split(rest, _)| *rest == is.content)
                    || PLACEHOLDER.is_match(text.as_bytes())
                    || blanks && (is.size <= was.size / 2 || text.len() <= NOTE_BYTES / 4)
            }
            _ => false,
        };
        let (before, after) = (&before[..compared(before)], &after[..compared(after)]);
        before.len() == after.len() && before.iter().zip(after).enumerate().all(is_explained)
    }

    /// Whether the user's message at `at` has gained a note, or lost one that a later message has now.
    fn has_note_moved(&self, at: usize, was: &Print, is: &Print) -> bool {
        let changed =
            self.pairs[at + 1..].iter().filter(|(before, now)| *before != now.gist().prints);
        let later = Vec::from_iter(
            changed.map(|(_, now)| *now).chain(self.added).filter(|now| now.role() == Role::User),
        );
        let has_tag = |print: &Print| print.kind == Kind::Words && print.identity != print.partial;
        let was_only_tag =
            self.pairs.iter().skip(1).filter(|(before, _)| before.iter().any(has_tag)).count() <= 1;
        let has_tag_moved = was.identity == is.identity
            && !has_tag(is)
            && has_tag(was)
            && was_only_tag
            && later.iter().any(|now| now.gist().prints.iter().any(has_tag));
        let is_same_note = |Split(rest, note): &Split| {
            *rest == is.content
                && later
                    .iter()
                    .flat_map(|now| splits(&words_of(now)))
                    .any(|Split(_, own)| own == *note)
        };
        let words = words_of(self.pairs[at].1);
        let has_only_gained = short_hash(without_tagged(&words)) == was.content
            || splits(&words).iter().any(|Split(rest, _)| *rest == was.content);
        has_only_gained || has_tag_moved || self.splits.iter().any(is_same_note)
    }
}

/// The places where the last result and the last few user's messages of `messages` may have a note.
pub(super) fn possible_notes(messages: &[Message]) -> Vec<Split> {
    let result = messages.last().and_then(|last| results_of(last).pop());
    let users = messages.iter().rev().filter(|message| message.role() == Role::User);
    let words = Vec::from_iter(users.take(NOTED_MESSAGES).map(words_of));
    result
        .iter()
        .map(|text| output_of(text))
        .chain(words.iter().map(String::as_str))
        .flat_map(splits)
        .collect()
}

pub(super) fn opening_numbers(messages: &[Message]) -> Vec<String> {
    let opening = messages.iter().take_while(|message| message.role() != Role::Assistant);
    opening.flat_map(|message| message.gist().numbers.clone()).collect()
}

/// Each way to take a few lines off the start or the end of `text`.
fn splits(text: &str) -> Vec<Split> {
    let breaks = || text.match_indices('\n').map(|(at, _)| text.split_at(at));
    let starts = breaks().take(NOTE_LINES).map(|(note, rest)| (rest, note));
    let ends = text.rmatch_indices('\n').take(NOTE_LINES).map(|(at, _)| text.split_at(at));
    let short = starts.chain(ends).filter(|(_, note)| note.len() <= NOTE_BYTES);
    short
        .map(|(rest, note)| Split(short_hash(rest), short_hash(&NUMBER.replace_all(note, ""))))
        .collect()
}

fn words_of(message: &Message) -> String {
    let words = |part: &Part| match part {
        Part::Text(text) => {
            Some(narrowed(text.text(), |text| without_reminders(text).trim()).into())
        }
        _ => None,
    };
    as_lines(message.parts().iter().filter_map(words))
}

fn results_of(message: &Message) -> Vec<String> {
    let text = |part: &Part| match part {
        Part::Result(result) => Some(result.text().into_owned()),
        _ => None,
    };
    message.parts().iter().filter_map(text).collect()
}
