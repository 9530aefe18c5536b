//! Finding the other copies of a proxied conversation.
//!
//! A change of model, key or window starts a new tree of folds, and may change the messages' ids,
//! their reasoning or their whole format. What was said stays the same, so that is compared.

use std::hash::{DefaultHasher, Hash, Hasher};

use ctxfold_core::{Message, Role};

use super::{ProxyFold, Store, StoreError};

const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Likeness {
    /// A copy, or a fork that parted late.
    SameConversation,
    /// Conversations often share a greeting, examples or a document, and are not one for that.
    SameStart,
    None,
}

/// What was said up to a fold, line by line, since formats differ in what makes one message.
#[derive(Default)]
pub(super) struct Said {
    lines: Vec<u64>,
    /// For each message that says something: how many lines and bytes there are up to its end.
    ends: Vec<(usize, usize)>,
}

impl Said {
    pub(super) async fn read<S: Store + ?Sized>(
        store: &S,
        fold: &ProxyFold,
    ) -> Result<Self, StoreError> {
        Self::read_while(store, fold, |_| true).await
    }

    /// How the conversation up to `other` compares with this one.
    pub(super) async fn likeness<S: Store + ?Sized>(
        &self,
        store: &S,
        other: &ProxyFold,
    ) -> Result<Likeness, StoreError> {
        // Most conversations differ in their first line, and are read no further.
        let may_match = |said: &Self| {
            said.lines.first().is_none_or(|_| said.lines.first() == self.lines.first())
        };
        let other = Self::read_while(store, other, may_match).await?;
        let shared = self.lines.iter().zip(&other.lines).take_while(|(a, b)| a == b).count();
        Ok(if self.is_mostly_in(shared) || other.is_mostly_in(shared) {
            Likeness::SameConversation
        } else if [self, &other].iter().all(|said| said.messages_in(shared) > 0) {
            Likeness::SameStart
        } else {
            Likeness::None
        })
    }

    async fn read_while<S: Store + ?Sized>(
        store: &S,
        fold: &ProxyFold,
        goes_on: impl Fn(&Self) -> bool,
    ) -> Result<Self, StoreError> {
        let (mut said, mut read) = (Self::default(), 0);
        while read < fold.tip.len && goes_on(&said) {
            let bytes = if read == 0 { 1 } else { BATCH_BYTES };
            let batch = store.messages(fold.tip, read + 1, bytes).await?;
            if batch.is_empty() {
                break;
            }
            read += batch.len();
            let messages = batch.into_iter().map(|json| Message::from_string(fold.format, json));
            messages.flatten().for_each(|message| said.add(&message));
        }
        Ok(said)
    }

    fn add(&mut self, message: &Message) {
        if message.role() == Role::System {
            return;
        }
        let (text, before) = (message.text(), self.lines.len());
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        self.lines.extend(lines.map(|line| {
            let mut hasher = DefaultHasher::new();
            line.hash(&mut hasher);
            hasher.finish()
        }));
        if self.lines.len() > before {
            self.ends.push((self.lines.len(), self.bytes_in(self.ends.len()) + text.len()));
        }
    }

    /// Whether the first `lines` hold more than half of both its messages and its text.
    fn is_mostly_in(&self, lines: usize) -> bool {
        let (messages, all) = (self.messages_in(lines), self.ends.len());
        2 * messages > all && 2 * self.bytes_in(messages) > self.bytes_in(all)
    }

    fn messages_in(&self, lines: usize) -> usize {
        self.ends.partition_point(|(end, _)| *end <= lines)
    }

    fn bytes_in(&self, messages: usize) -> usize {
        self.ends[..messages].last().map_or(0, |(_, bytes)| *bytes)
    }
}
