//! A fold: "show the history up to here as this instead".

use std::sync::Arc;

use crate::conversation::{Outline, fold_text};
use crate::wire::Message;

/// A model's account of the start of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// What the model wrote.
    pub text: String,
    /// The number of the last message that it covers.
    pub through: usize,
}

impl Summary {
    /// A summary of messages 1 to `through`.
    pub fn new(text: impl Into<String>, through: usize) -> Self {
        Self { text: text.into(), through }
    }
}

/// What one compaction decided. It changes the view and leaves the history alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fold {
    pub(crate) handle: Option<String>,
    /// The summary and the ledger stand for this many messages.
    pub(crate) folded: usize,
    /// The view goes on after this many. It is past `folded` when the note took the tail in.
    pub(crate) cut: usize,
    /// The length of the history when the fold was made.
    pub(crate) made_at: usize,
    /// The user message with the fold's text.
    pub(crate) note: Option<Message>,
    /// The folded messages that stay in force: system messages, and standing ones.
    pub(crate) carried: Vec<Message>,
    /// Shortened forms of kept messages, by position.
    pub(crate) clipped: Vec<(usize, Message)>,
    /// The window that they were shortened for.
    pub(crate) clipped_for: Option<usize>,
    pub(crate) summary: Option<Summary>,
    /// What it was made from, for finding it again in a history that a client has edited.
    pub(crate) outline: Option<Arc<Outline>>,
}

impl Fold {
    /// A fold that changes nothing, so that a history can be stored under a handle.
    #[doc(hidden)]
    pub fn of_nothing(handle: &str, made_at: usize) -> Self {
        let (handle, (folded, cut, note, carried, clipped, clipped_for, summary, outline)) =
            (Some(handle.into()), Default::default());
        Self { handle, folded, cut, made_at, note, carried, clipped, clipped_for, summary, outline }
    }

    pub(super) fn shows_the_same(&self, other: &Self) -> bool {
        (self.made_at, self.cut, &self.note, &self.clipped)
            == (other.made_at, other.cut, &other.note, &other.clipped)
    }

    /// What recall finds this conversation by, if it is stored.
    pub fn handle(&self) -> Option<&str> {
        self.handle.as_deref()
    }

    /// How many messages it stands for, from the first after the system prompt.
    pub fn folded(&self) -> usize {
        self.folded
    }

    /// The numbers of the kept messages that were shortened.
    pub fn clipped(&self) -> Vec<usize> {
        self.clipped.iter().map(|(position, _)| position + 1).collect()
    }

    /// The summary that it shows, which may be older than the fold.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    /// What the model reads in place of the folded messages. Empty if the fold only clips.
    pub fn text(&self) -> String {
        let mut texts = self.carried.iter().chain(&self.note).map(Message::text);
        texts.find(|text| fold_text::is_note(text)).unwrap_or_default()
    }
}
