//! A history as the ids of its messages.

use ctxfold_core::{Anchor, History, MessageId, Role, chain_ids, handle};

/// The ids of a history's messages, which no other scope shares.
pub struct Chain {
    /// Whose conversation it is.
    pub scope: String,
    /// A hash of the scope, the model and the settings, under which folds are found by their ids.
    pub lookup: String,
    /// A hash of the scope, the format and the strategy, under which they are found by their anchors.
    family: String,
    /// The id after each number of messages.
    pub ids: Vec<MessageId>,
}

impl Chain {
    /// The chain of `history`. `strategy` is [`Config::strategy_settings`](crate::Config) as text.
    pub fn new(scope: &str, lookup: String, strategy: &str, history: &History) -> Self {
        let family = format!("{scope} {} {strategy}", history.format());
        Self { ids: chain_ids(scope, history), scope: scope.into(), lookup, family }
    }

    /// What stands for `anchor` in the store, which gives away nothing of it.
    pub fn anchor_name(&self, secret: &[u8; 32], anchor: &Anchor) -> String {
        handle(secret, &[b"anchor", self.family.as_bytes(), &anchor.hash])
    }

    /// The id of the first reply after this many messages. It names a conversation, since those
    /// often share their opening but hardly ever a model's reply.
    pub fn first_reply(&self, history: &History, after: usize) -> MessageId {
        let is_reply = |number: &usize| role_of(history, *number) == Some(Role::Assistant);
        self.ids[(after + 1..=history.len()).find(is_reply).unwrap_or(history.len())]
    }
}

/// The lengths at which an earlier request of this conversation is likely to have ended, longest first.
pub(super) fn request_ends(history: &History) -> impl Iterator<Item = usize> {
    (1..=history.len()).rev().filter(|len| match role_of(history, len + 1) {
        Some(next) => next != Role::Tool && role_of(history, *len) != Some(Role::Assistant),
        None => true,
    })
}

/// Whether the latest reply, which may be several items, comes straight after `len` messages.
pub(crate) fn has_one_reply_after(history: &History, len: usize) -> bool {
    let is_reply = |number| role_of(history, number) == Some(Role::Assistant);
    is_reply(len + 1) && !(len + 1..=history.len()).skip_while(|n| is_reply(*n)).any(is_reply)
}

/// The length of the request whose last reply or user's message had this number.
pub(super) fn request_end_after(history: &History, number: usize) -> usize {
    let is_answered = |len: &usize| role_of(history, len + 1) == Some(Role::Assistant);
    (number..history.len()).find(is_answered).unwrap_or(history.len())
}

fn role_of(history: &History, number: usize) -> Option<Role> {
    Some(history.message(number)?.role())
}
