//! A history as the ids of its messages.

use ctxfold_core::{History, MessageId, Role, chain_ids};

use crate::store::Tip;

/// The ids of a history's messages, which no other scope shares.
pub struct Chain {
    /// Whose conversation it is.
    pub scope: String,
    /// A hash of the scope, the model and the settings. Only folds that were made under it are used.
    pub lookup: String,
    /// The id after each number of messages.
    pub ids: Vec<MessageId>,
}

impl Chain {
    /// The chain of `history`.
    pub fn new(scope: &str, lookup: String, history: &History) -> Self {
        Self { ids: chain_ids(scope, history), scope: scope.into(), lookup }
    }

    /// The id of the first reply after this many messages. It names a conversation, since those
    /// often share their opening but hardly ever a model's reply.
    pub fn first_reply(&self, history: &History, after: usize) -> MessageId {
        let is_reply = |number: &usize| role_of(history, *number) == Some(Role::Assistant);
        self.ids[(after + 1..=history.len()).find(is_reply).unwrap_or(history.len())]
    }

    pub(super) fn tip(&self, len: usize) -> Tip {
        Tip { id: self.ids[len], len }
    }
}

/// The lengths at which an earlier request of this conversation is likely to have ended, longest first.
pub(super) fn request_ends(history: &History) -> impl Iterator<Item = usize> {
    (1..=history.len()).rev().filter(|len| match role_of(history, len + 1) {
        Some(next) => next != Role::Tool && role_of(history, *len) != Some(Role::Assistant),
        None => true,
    })
}

fn role_of(history: &History, number: usize) -> Option<Role> {
    Some(history.message(number)?.role())
}
