//! Telling whether a history is still the one that a fold or a summary was made from.
//!
//! Clients edit what they resend: they move reminders, blank old results, and drop their oldest
//! steps. An outline has hashes of what each message said, so that `habits.rs` can tell those changes
//! from a user's edit, after which nothing that was made from the old words may be shown.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::habits::{Changes, Split, opening_numbers, possible_notes};
use super::{Habits, History, Summary, cuts};
use crate::wire::gist::{Kind, Print, short_hash};
use crate::wire::{Message, Role};

/// Conversations seldom share this many replies in a row.
const ANCHOR_MESSAGES: usize = 6;
const PRINT_BYTES: usize = 15;
/// In a stored print's first byte, the sign that it starts a message.
const STARTS: u8 = 0x80;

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
    splits: Vec<Split>,
    /// What its client had been seen to do.
    pub habits: Habits,
}

/// How a history's messages answer to an outline's.
pub(super) struct Matched {
    /// The position of each message that says something: in the outline, and in the history.
    pub(super) pairs: Vec<(usize, usize)>,
    /// The outline's positions of the messages whose text is no longer the same.
    pub(super) reworded: Vec<usize>,
    /// The habits that were known, and those that the changes show.
    pub(super) habits: Habits,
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
            // A client's note on a user's message moves on, so those count only if the replies repeat
            // themselves, and the latest never does.
            let is_users =
                |at: usize| at < number && self.message(at).is_some_and(|m| m.role() == Role::User);
            let near = Vec::from_iter(spoken(number).take(3 * ANCHOR_MESSAGES));
            let mut said =
                Vec::from_iter(near.iter().filter(|(at, _)| !is_users(*at)).take(ANCHOR_MESSAGES));
            if (1..said.len()).any(|end| said[..end].iter().any(|(_, other)| *other == said[end].1))
            {
                said.extend(
                    near.iter().filter(|(at, _)| is_users(*at)).skip(1).take(ANCHOR_MESSAGES),
                );
            }
            said.iter().for_each(|(_, said)| _ = hasher.update(said));
            Anchor { hash: hasher.finalize().into(), number }
        })
    }

    /// How many messages a summary that starts now may cover. It must not have words that are yet to
    /// be sent again, even if they share their message with results.
    pub(crate) fn to_summarise(&self) -> usize {
        let settled = self.before(self.settled());
        let has_words = |last: &Message| last.role() == Role::Tool && last.has_words();
        let step =
            || cuts::legal(settled).pop().map_or(0, |start| cuts::settled(&settled[..start]));
        self.released() + if settled.last().is_some_and(has_words) { step() } else { settled.len() }
    }

    /// How many messages come before those that the model has yet to answer.
    pub fn newest(&self) -> usize {
        self.released() + cuts::newest(self.since(0))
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
        let outline = Self {
            messages: messages.iter().map(|message| message.gist().prints.clone()).collect(),
            anchor: anchor.number,
            opening: opening_hash(messages),
            numbers: opening_numbers(messages),
            splits: possible_notes(messages),
            habits,
        };
        Some((outline, anchor))
    }

    /// A summary of the outlined messages, as one of `history`, which has their anchor `at` these numbers.
    pub fn summary_for(
        &self,
        text: String,
        history: &History,
        at: &[usize],
        habits: Habits,
    ) -> Option<Summary> {
        let (_, last) = *self.compare(history, at, &text, habits)?.pairs.last()?;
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

    /// Pairs the messages of `history` with the outlined ones, unless a user has edited those. It has this
    /// outline's anchor `at` these numbers, the latest first. `summary` is what a model wrote of them.
    pub(super) fn compare(
        &self,
        history: &History,
        at: &[usize],
        summary: &str,
        known: Habits,
    ) -> Option<Matched> {
        let (at, now) =
            (*at.iter().find(|at| **at == self.anchor).or(at.first())?, history.since(0));
        let old = Vec::from_iter((0..self.len()).filter(|at| is_firm(&self.messages[*at])));
        let new = Vec::from_iter((0..now.len()).filter(|at| is_firm(&now[*at].gist().prints)));
        let before = |positions: &[usize], anchor| positions.partition_point(|at| *at < anchor);
        let gap = before(&old, self.anchor).checked_sub(before(&new, at))?;
        let added = (new.len() + gap).checked_sub(old.len())?;

        // A sliding window may keep the opening, and drops what follows that.
        let opening =
            old.iter().take_while(|at| self.messages[**at][0].kind == Kind::Words).count();
        let is_kept = |(old, new): &(&usize, &usize)| {
            gap == 0 || self.messages[**old][0].identity == now[**new].gist().prints[0].identity
        };
        let head = old[..opening].iter().zip(&new).take_while(is_kept).count().min(old.len() - gap);
        let dropped =
            Vec::from_iter(old[head..head + gap].iter().map(|at| &self.messages[*at][..]));
        let mut habits = self.habits.and(known);
        if gap > 0 {
            habits.slides = habits.explains_gap(&dropped, added).then_some(true)?;
        }
        let kept = old[..head].iter().chain(&old[head + gap..]);
        let pairs = Vec::from_iter(kept.copied().zip(new.iter().copied()));

        let changes = Changes {
            pairs: pairs.iter().map(|(old, new)| (&self.messages[*old][..], &now[*new])).collect(),
            added: &now[pairs.last()?.1 + 1..],
            splits: &self.splits,
        };
        habits.blanks |= changes.has_blanking();
        let has_clock = habits.explains_numbers(&self.numbers, &opening_numbers(now), summary);
        let mut reworded = Vec::new();
        for (at, (old, new)) in pairs.iter().enumerate() {
            if self.messages[*old] != now[*new].gist().prints {
                reworded.push(
                    changes.is_habit(at, habits.blanks, at < head && has_clock).then_some(*old)?,
                );
            }
        }
        // A fold quotes the opening with its reminders.
        if opening_hash(now) != self.opening {
            let is_opening = |at: &usize| self.messages[*at][0].kind != Kind::System;
            reworded.extend((0..old.get(opening).map_or(self.len(), |at| *at)).filter(is_opening));
        }
        Some(Matched { pairs, reworded, habits })
    }
}

/// Whether a message is one that clients neither add nor drop in the middle of a history.
fn is_firm(prints: &[Print]) -> bool {
    !matches!(prints[0].kind, Kind::Nothing | Kind::System)
}

fn opening_hash(messages: &[Message]) -> u32 {
    let opening = messages.iter().take_while(|message| message.role() != Role::Assistant);
    let of_user = opening.filter(|message| message.role() == Role::User);
    of_user.fold(0, |hash, message| hash.rotate_left(1) ^ short_hash(&message.text()))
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
