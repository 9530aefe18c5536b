//! What both strategies start from, and the parts of a fold that they write alike.

use std::sync::Arc;

use super::in_force::Parts;
use super::{Folded, Outcome, Unchanged};
use crate::conversation::fold_text::{self, FoldText, Pointer};
use crate::conversation::{Fold, History, Summary};
use crate::count::Budget;
use crate::count::budget::Room;
use crate::error::Error;
use crate::fold::clip::clip_messages;
use crate::ledger::{Index, Kept};
use crate::text::clip::{MIN_CLIPPED_TOKENS, clip_text};
use crate::text::{fair_cap, fenced, share};
use crate::wire::{Message, total_tokens};

/// With less room than this, not even a line about what is missing would fit.
const MIN_ROOM: usize = 40;
/// Tools that were found on the way may take this much of the room below the trigger.
const STANDING_SHARE: f64 = 0.5;

pub(super) struct Draft<'a> {
    pub(super) history: &'a History,
    pub(super) budget: Budget,
    pub(super) room: Room,
    /// The fixed part, with the pinned text and the standing messages.
    pub(super) fixed: usize,
    standing: Vec<(usize, Message)>,
    pub(super) index: Arc<Index>,
    pub(super) pointer: Pointer,
    handle: Option<String>,
    /// How many messages the fold in force stands for. A new one stands for at least as many.
    pub(super) start: usize,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        history: &'a History,
        budget: Budget,
        handle: Option<&str>,
    ) -> Result<Self, Error> {
        let fixed = history.fixed_tokens() + history.pinned_tokens();
        let (index, total) = (history.indexed(), history.tokens());
        let standing =
            index.standing.within(share(budget.room(fixed, total).trigger, STANDING_SHARE));
        let fixed = fixed + total_tokens(standing.iter().map(|(_, message)| message));
        let room = budget.room(fixed, total);
        if !room.fits && (room.limit < MIN_ROOM || history.is_empty()) {
            return Err(budget.no_room(fixed));
        }
        Ok(Self {
            history,
            budget,
            room,
            fixed,
            standing,
            index,
            pointer: Pointer::new(history, handle),
            handle: handle.map(Into::into),
            start: history.fold().map_or(0, Fold::folded),
        })
    }

    /// The messages that are not folded yet.
    pub(super) fn live(&self) -> &'a [Message] {
        self.history.since(self.start)
    }

    pub(super) fn carried_tokens(&self) -> usize {
        self.index.instructions(self.history.len()).map(|(_, message)| message.tokens()).sum()
    }

    /// The standing messages among the first `count`, and the system messages within `tokens`, of
    /// which the oldest go first.
    pub(super) fn carried(&self, count: usize, tokens: usize) -> Vec<Message> {
        let all: Vec<_> = self.index.instructions(count).collect();
        let cap =
            |from: usize| fair_cap(all[from..].iter().map(|(_, message)| message.tokens()), tokens);
        let from =
            (0..all.len()).find(|from| cap(*from) >= 2 * MIN_CLIPPED_TOKENS).unwrap_or(all.len());
        let cap = cap(from);
        let clipped = |(number, message): &(usize, &Message)| {
            let message =
                clip_messages(std::slice::from_ref(message), *number, cap, &self.pointer).pop()?;
            (message.tokens() <= cap).then_some((*number, message))
        };
        let standing = self.standing.iter().filter(|(number, _)| *number <= count).cloned();
        let mut carried = Vec::from_iter(all[from..].iter().filter_map(clipped).chain(standing));
        carried.sort_by_key(|(number, _)| *number);
        carried.into_iter().map(|(_, message)| message).collect()
    }

    /// The summary, or an inherited one, with only those of its sentences that were really said.
    pub(super) fn summary_parts(&self, summary: Option<&Summary>) -> Parts {
        let text = summary.map(|summary| &summary.text).or(self.index.inherited.summary.as_ref());
        let mut parts = text.map(|text| Parts::of(text)).unwrap_or_default();
        parts.in_force.retain(|sentence| self.index.words.have_said(sentence));
        parts
    }

    /// A note with its header and the `text` of the summary, within `tokens`.
    pub(super) fn note(
        &self,
        folded: usize,
        summary: Option<&Summary>,
        text: &str,
        tokens: usize,
    ) -> FoldText {
        let intro = match summary {
            Some(summary) => format!("A model's account, up to #{}.", summary.through),
            None => "A model's account, from an earlier compaction.".into(),
        };
        let mut note = FoldText::new(folded, &self.pointer);
        if !text.is_empty() && tokens >= MIN_CLIPPED_TOKENS.min(crate::text::estimate_tokens(text))
        {
            let text = clip_text(text, tokens, "it was longer", |_| Vec::new());
            note.section(fold_text::SUMMARY, &intro, &fenced(&text));
        }
        note
    }

    /// The user message of a fold's text and media.
    pub(super) fn user_message(&self, text: &str, media: &[String]) -> Message {
        let message = Message::user(self.history.format(), text);
        if media.is_empty() {
            message
        } else {
            message.with_blocks(&[&message.blocks(), media].concat())
        }
    }

    /// A fold that stands for `folded` messages and has no text yet.
    pub(super) fn fold(&self, folded: usize, summary: Option<Summary>) -> Fold {
        let (handle, made_at) = (self.handle.clone(), self.history.len());
        Fold {
            handle,
            folded,
            cut: folded,
            made_at,
            note: None,
            carried: Vec::new(),
            clipped: Vec::new(),
            clipped_for: None,
            summary,
            outline: None,
        }
    }

    /// What the view of `fold` takes beside the fixed part.
    pub(super) fn size(&self, fold: &Fold) -> usize {
        self.history.tokens_of(&self.history.view_with(fold)).saturating_sub(self.fixed)
    }

    pub(super) fn conclude(&self, mut fold: Fold, mut kept: Kept) -> Outcome<Folded> {
        let size = self.size(&fold);
        if !self.room.gains(size) && !self.budget.is_refused {
            return Outcome::Unchanged(Unchanged::NothingToGain);
        }
        fold.clipped_for = self.budget.window().filter(|_| !fold.clipped.is_empty());
        kept.recent_messages = self.history.len() - fold.folded;
        Outcome::Ready(Folded { fold, kept, tokens: self.budget.scaled(self.fixed + size) })
    }
}
