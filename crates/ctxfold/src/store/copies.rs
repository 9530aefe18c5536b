//! Finding the other copies of a proxied conversation.
//!
//! A change of model, key or window starts a new tree of folds, and may change the messages' ids,
//! their reasoning or their whole format. What was said and called stays the same, so that is
//! compared. Conversations often share examples or a document, so only one that holds all of
//! another counts as its copy.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ctxfold_core::{Message, Role};

use super::lineage::Lineage;
use super::{ProxyFold, Store, StoreError};

const BATCH_BYTES: usize = 1 << 20;
/// Conversations with no line in common among this many first messages are read no further.
const OPENING_MESSAGES: usize = 8;
/// Shorter lines, such as "ok" or a brace, are common to any two.
const TELLING_LINE_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Likeness {
    Copy,
    /// They have some text in common, but each has more.
    Related,
    None,
}

/// One conversation, to compare others with.
pub(super) struct Original<'a> {
    root: &'a ProxyFold,
    opening: Said,
    to_first_fold: Said,
    /// One for each fork.
    to_newest_folds: Vec<Said>,
}

/// What was said, line by line, since formats differ in what makes one message.
#[derive(Default)]
struct Said {
    lines: Vec<u64>,
    telling: HashSet<u64>,
}

impl<'a> Original<'a> {
    pub(super) async fn read<S: Store + ?Sized>(
        store: &S,
        lineage: &Lineage<'a>,
        root: &'a ProxyFold,
    ) -> Result<Self, StoreError> {
        let opening = Said::read(store, root, OPENING_MESSAGES).await?;
        Self::read_rest(store, lineage, root, opening).await
    }

    async fn read_rest<S: Store + ?Sized>(
        store: &S,
        lineage: &Lineage<'a>,
        root: &'a ProxyFold,
        opening: Said,
    ) -> Result<Self, StoreError> {
        let mut to_newest_folds = Vec::new();
        for fold in lineage.newest_from(root) {
            to_newest_folds.push(Said::read(store, fold, usize::MAX).await?);
        }
        let to_first_fold = Said::read(store, root, usize::MAX).await?;
        Ok(Self { root, opening, to_first_fold, to_newest_folds })
    }

    /// How the conversation whose first fold is `root` compares with this one.
    pub(super) async fn likeness<S: Store + ?Sized>(
        &self,
        store: &S,
        lineage: &Lineage<'a>,
        root: &'a ProxyFold,
    ) -> Result<Likeness, StoreError> {
        // Folds that were stored without their messages have only their ids to compare.
        if root.tip == self.root.tip {
            return Ok(Likeness::Copy);
        }
        let opening = Said::read(store, root, OPENING_MESSAGES).await?;
        if opening.telling.is_disjoint(&self.opening.telling) {
            return Ok(Likeness::None);
        }
        let other = Self::read_rest(store, lineage, root, opening).await?;
        // With equal settings, two of one caller's that agree this far would be forks in one tree.
        let is_fork =
            root.scope == self.root.scope && self.to_first_fold.agrees_with(&other.to_first_fold);
        let is_held =
            |theirs: &Said| self.to_newest_folds.iter().any(|own| own.agrees_with(theirs));
        let is_copy = is_fork || other.to_newest_folds.iter().any(is_held);
        Ok(if is_copy { Likeness::Copy } else { Likeness::Related })
    }
}

impl Said {
    /// Reads the messages up to `fold`, but no more than `limit` of them.
    async fn read<S: Store + ?Sized>(
        store: &S,
        fold: &ProxyFold,
        limit: usize,
    ) -> Result<Self, StoreError> {
        let (mut said, mut read) = (Self::default(), 0);
        let bytes = if limit < fold.tip.len { 1 } else { BATCH_BYTES };
        while read < fold.tip.len.min(limit) {
            let batch = store.messages(fold.tip, read + 1, bytes).await?;
            if batch.is_empty() {
                break;
            }
            read += batch.len();
            let messages =
                batch.into_iter().flat_map(|json| Message::from_string(fold.format, json));
            messages.filter(|message| message.role() != Role::System).for_each(|m| said.add(&m));
        }
        Ok(said)
    }

    fn add(&mut self, message: &Message) {
        let calls = message.tool_calls().into_iter().map(|call| {
            let parsed = serde_json::from_str::<serde_json::Value>(&call.arguments);
            format!("\n{} {}", call.name, parsed.map_or(call.arguments, |json| json.to_string()))
        });
        let text = String::from_iter([message.text()].into_iter().chain(calls));
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(line);
            if line.len() >= TELLING_LINE_BYTES || self.lines.is_empty() {
                self.telling.insert(hash);
            }
            self.lines.push(hash);
        }
    }

    /// Whether one of them starts with all of the other. Messages that were not stored agree with none.
    fn agrees_with(&self, other: &Self) -> bool {
        let len = self.lines.len().min(other.lines.len());
        len > 0 && self.lines[..len] == other.lines[..len]
    }
}
