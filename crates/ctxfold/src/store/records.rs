//! What a store is given and gives back. Texts named `state`, `settings` and `data` are ctxfold's
//! own, and a store keeps them as they are.

use std::time::SystemTime;

use ctxfold_core::{Format, Message, MessageId};
use serde::Deserialize;
use serde_json::Value;

use super::StoreError;

/// The end of a chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tip {
    /// The id of its last message, or of its root if it has none.
    pub id: MessageId,
    /// How many messages it has.
    pub len: usize,
}

/// One link of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredMessage {
    /// The chain that ends with it.
    pub tip: Tip,
    /// The id before its own.
    pub parent: MessageId,
    /// The message.
    pub message: Message,
}

impl StoredMessage {
    /// The message with the id `id`, after the chain that ends at `after`.
    pub fn new(after: Tip, id: MessageId, message: Message) -> Self {
        Self { tip: Tip { id, len: after.len + 1 }, parent: after.id, message }
    }
}

/// A point in a conversation: where it is now, or a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// Its messages.
    pub tip: Tip,
    /// The handle of the fold in force.
    pub fold: Option<String>,
    /// Its token counts.
    pub state: String,
}

/// A named conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversation {
    /// How often it was written.
    pub version: u64,
    /// Its format, system prompt, tools and pinned text.
    pub settings: String,
    /// Where it is now.
    pub head: Mark,
    /// How many checkpoints it has.
    pub checkpoints: usize,
}

impl Conversation {
    /// The format of its messages.
    pub(crate) fn format(&self) -> Result<Format, StoreError> {
        let settings: Value = serde_json::from_str(&self.settings).unwrap_or_default();
        Format::deserialize(&settings["format"]).map_err(|why| {
            StoreError::Damaged(format!("the stored conversation is damaged: {why}"))
        })
    }
}

/// One write to a conversation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Update {
    /// The conversation.
    pub name: String,
    /// The version that it must have; 0 if it must not exist.
    pub version: u64,
    /// If set, the tip and fold that its head must have. A name that was forgotten and used again
    /// repeats its versions, so they alone do not tell.
    pub base: Option<(Tip, Option<String>)>,
    /// If set, its settings and head are first copied to an archive of this name.
    pub archive: Option<String>,
    /// Its new settings, if they change.
    pub settings: Option<String>,
    /// Its new head.
    pub head: Mark,
    /// Messages to add, each after its parent. Those that are stored already are skipped.
    pub messages: Vec<StoredMessage>,
    /// A fold to add.
    pub fold: Option<StoredFold>,
    /// How many of its checkpoints stay.
    pub kept_checkpoints: usize,
    /// The checkpoints that follow those.
    pub new_checkpoints: Vec<Mark>,
}

impl Update {
    /// Whether it may be applied to the conversation as the store has it.
    pub fn follows(&self, current: Option<&Conversation>) -> bool {
        current.map_or(self.version == 0, |Conversation { version, head, .. }| {
            *version == self.version
                && self
                    .base
                    .as_ref()
                    .is_none_or(|(tip, fold)| (tip, fold) == (&head.tip, &head.fold))
        })
    }
}

/// A fold. One with no `lookup` belongs to the conversations that point at it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredFold {
    /// Its name.
    pub handle: String,
    /// The fold that was in force when it was made.
    pub parent: Option<String>,
    /// The history when it was made.
    pub tip: Tip,
    /// The format of its messages.
    pub format: Format,
    /// Whose it is. Empty for a named conversation's.
    pub scope: String,
    /// What a request finds it by: a hash of the scope, the model and the settings.
    pub lookup: Option<String>,
    /// How many folds at the same tip it replaces.
    pub generation: u32,
    /// The fold.
    pub data: String,
    /// When its conversation may be deleted, if no other fold follows it by then.
    pub expires: Option<SystemTime>,
}

impl StoredFold {
    /// A fold with no parent, scope or lookup.
    pub fn new(
        handle: impl Into<String>,
        tip: Tip,
        format: Format,
        data: impl Into<String>,
    ) -> Self {
        let (handle, data) = (handle.into(), data.into());
        Self {
            handle,
            parent: None,
            tip,
            format,
            scope: String::new(),
            lookup: None,
            generation: 0,
            data,
            expires: None,
        }
    }
}

/// Which fold a request is looking for, and the facts that it wants with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoldQuery {
    /// The fold's `lookup`.
    pub lookup: String,
    /// It is at the first of these that has one; of several there, the highest generation.
    pub tips: Vec<MessageId>,
    /// The handle of a fold that the caller has, and need not be sent.
    pub held: Option<String>,
    /// The keys of facts to read.
    pub facts: Vec<String>,
}

impl FoldQuery {
    /// A query with nothing held and no facts.
    pub fn new(lookup: impl Into<String>, tips: impl Into<Vec<MessageId>>) -> Self {
        Self { lookup: lookup.into(), tips: tips.into(), ..Self::default() }
    }

    /// The handle that was found, if its fold must be sent.
    pub(super) fn lacks<'a>(&self, found: Option<&'a str>) -> Option<&'a str> {
        found.filter(|_| found != self.held.as_deref())
    }
}

/// The answer to a [`FoldQuery`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// The fold's handle.
    pub handle: Option<String>,
    /// The fold, unless it is the one that is held.
    pub fold: Option<StoredFold>,
    /// For each key in turn, its value if that has not expired.
    pub facts: Vec<Option<String>>,
}

/// What upkeep needs to know of a fold of the proxy's: all but its text.
#[derive(Clone, Debug)]
pub struct ProxyFold {
    pub(super) handle: String,
    pub(super) parent: Option<String>,
    pub(super) tip: Tip,
    pub(super) format: Format,
    pub(super) scope: String,
    pub(super) lookup: String,
    pub(super) used: SystemTime,
    pub(super) expires: Option<SystemTime>,
}

/// What one write removes. The messages that this leaves unneeded stay until a sweep.
#[derive(Clone, Debug)]
pub enum Removal {
    /// The conversation with this name, with its archives and folds.
    Conversation(String),
    /// The named conversations that were last changed before this time, with their folds.
    ConversationsBefore(SystemTime),
    /// The proxy's folds with these handles.
    Folds(Vec<String>),
    /// The summaries that wait for a fold in these scopes.
    Summaries(Vec<String>),
}

/// One entry of a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// A conversation's name, or for one that went through the proxy, its newest fold's handle.
    pub name: String,
    /// How many messages it has.
    pub messages: usize,
    /// The handle of its newest fold.
    pub fold: Option<String>,
    /// When it was last changed, or last used through the proxy.
    pub updated: SystemTime,
    /// Who sent it through the proxy, as an id that gives away no key.
    pub caller: Option<String>,
    /// When it will be deleted, unless it is used again.
    pub expires: Option<SystemTime>,
}

impl Listing {
    pub(super) fn named(
        name: String,
        messages: usize,
        fold: Option<String>,
        updated: SystemTime,
    ) -> Self {
        Self { name, messages, fold, updated, caller: None, expires: None }
    }

    pub(super) fn proxied(fold: &ProxyFold) -> Self {
        Self {
            name: fold.handle.clone(),
            messages: fold.tip.len,
            fold: Some(fold.handle.clone()),
            updated: fold.used,
            caller: Some(fold.scope.clone()),
            expires: fold.expires,
        }
    }
}
