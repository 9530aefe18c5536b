//! The successive views of a growing history. Between folds a step costs only what it adds.

use super::{MessageList, Sent};
use crate::conversation::{History, pairing};
use crate::wire::{Message, Role};

/// The latest view of a history, after its fixed part.
#[derive(Default)]
pub struct GrowingView {
    messages: Vec<Message>,
    shown: MessageList,
    /// How many of `messages` the last request started with too.
    same: usize,
    /// How long the history was, if its view then had a tail and no call waited for its result.
    settled: Option<usize>,
}

impl GrowingView {
    /// Moves on to the view of `history`. `is_refolded` tells whether its fold or its excerpts have changed.
    pub fn advance(&mut self, history: &History, is_refolded: bool) {
        let added = self.settled.filter(|_| !is_refolded).map(|len| history.since(len));
        let is_plain_step = |added: &&[Message]| {
            added.first().is_none_or(|first| first.role() == Role::Assistant)
                && !added.iter().any(|message| message.shape.has_stub)
                && pairing::repair(added) == *added
        };
        let (kept, new) = match added.filter(is_plain_step) {
            Some(added) => (self.messages.len(), added.to_vec()),
            None => {
                let mut view = history.view().split_off(history.fixed().len());
                let kept =
                    self.messages.iter().zip(&view).take_while(|(old, new)| old == new).count();
                (kept, view.split_off(kept))
            }
        };
        self.same = self.same.min(kept);
        self.messages.truncate(kept);
        self.shown.truncate(kept);
        new.iter().for_each(|message| self.shown.push(message));
        self.messages.extend(new);
        let has_tail = history.fold().is_none_or(|fold| fold.cut < history.len());
        self.settled = (has_tail && !pairing::is_pending(&self.messages)).then(|| history.len());
    }

    /// Notes that this view was sent.
    pub fn mark_sent(&mut self) {
        self.same = self.messages.len();
    }

    /// Its messages, and how many of them the last request started with too.
    pub fn messages(&self) -> (&[Message], usize) {
        (&self.messages, self.same)
    }

    /// Its size.
    pub fn tokens(&self) -> usize {
        self.shown.total()
    }

    /// It as a request after the last one.
    pub fn sent(&self) -> Sent {
        Sent { tokens: self.tokens(), same_tokens: self.shown.tokens(0..self.same) }
    }

    /// Its texts, the newest first.
    pub fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.shown.len()).rev().map(|at| self.shown.text(at))
    }
}
