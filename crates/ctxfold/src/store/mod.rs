//! Where conversations are kept.
//!
//! Messages form chains, as commits do in git, so conversations that start alike share their
//! start. A conversation, a checkpoint and a fold each point at the tip of a chain.

mod chain;
mod copies;
mod lineage;
mod memory;
pub(crate) mod overview;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod records;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod upkeep;

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
#[doc(hidden)]
pub use ctxfold_core::MessageId;
use ctxfold_core::{ExcerptPlace, handle};

pub(crate) use chain::Chain;
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use records::Listing;
#[doc(hidden)]
pub use records::{
    Conversation, FoldQuery, Found, Mark, ProxyFold, Removal, StoredFold, StoredMessage, Tip,
    Update,
};
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

/// Why a store could not do what was asked. A write that failed changed nothing, but a removal
/// takes several writes, and the next one finishes it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Someone else changed or forgot what the write builds on.
    #[error("the conversation was changed or forgotten elsewhere; open it again")]
    Conflict,

    /// The store was written by a later release, and was left untouched.
    #[error(
        "{place} has format version {found}, but this ctxfold reads up to {known}: upgrade ctxfold"
    )]
    #[non_exhaustive]
    Newer {
        /// The store.
        place: String,
        /// Its version.
        found: u32,
        /// The newest version that this release reads.
        known: u32,
    },

    /// There is no space left.
    #[error("cannot write to {0}: the disk is full. All that was saved before is intact")]
    Full(String),

    /// What is there is not a store, or not a whole one. It was left untouched.
    #[error("{0}")]
    Damaged(String),

    /// The store's file was deleted or replaced after it was opened.
    #[error("{0} was deleted or replaced while it was open")]
    Gone(String),

    /// What was to be removed is no longer listed or recalled, but its text is still on the disk.
    /// Any later [`Store::forget`] or [`Store::prune`] clears it.
    #[error(
        "removed text may still be in the files of {0}, because another program is reading them"
    )]
    NotErased(String),

    /// Any other failure.
    #[error("{0}")]
    Other(String),
}

/// Durable chains of messages and their folds. Every write is atomic, and has reached the store
/// when it returns.
///
/// Only ctxfold implements it. Its other methods are hidden, and may change in any release.
#[async_trait]
pub trait Store: Send + Sync {
    /// Random bytes, fixed when the store was made. Handles are derived from them.
    #[doc(hidden)]
    async fn secret(&self) -> Result<[u8; 32], StoreError>;

    /// The conversation with this name.
    #[doc(hidden)]
    async fn conversation(&self, name: &str) -> Result<Option<Conversation>, StoreError>;

    /// Up to `count` of a conversation's checkpoints, from the one with the id `from`.
    #[doc(hidden)]
    async fn checkpoints(
        &self,
        name: &str,
        from: usize,
        count: usize,
    ) -> Result<Vec<Mark>, StoreError>;

    /// Creates or changes a conversation, and raises its version by one. It is a
    /// [`StoreError::Conflict`] if the version or the base differs, or a message's parent is missing.
    #[doc(hidden)]
    async fn update(&self, update: Update) -> Result<(), StoreError>;

    /// The JSON of the messages from number `from` up to `tip`. It stops after the one that brings
    /// them to `bytes`. None are given if the chain is not stored.
    #[doc(hidden)]
    async fn messages(
        &self,
        tip: Tip,
        from: usize,
        bytes: usize,
    ) -> Result<Vec<String>, StoreError>;

    /// The fold with this handle.
    #[doc(hidden)]
    async fn fold(&self, handle: &str) -> Result<Option<StoredFold>, StoreError>;

    /// Keeps a fold that has a `lookup`, with the messages that are new to its chain. If its
    /// handle is taken, the fold that has it is given back instead.
    #[doc(hidden)]
    async fn add_fold(
        &self,
        fold: StoredFold,
        messages: Vec<StoredMessage>,
    ) -> Result<StoredFold, StoreError>;

    /// All that the proxy needs for one request, so a remote store answers in one round trip.
    #[doc(hidden)]
    async fn find_fold(&self, query: &FoldQuery) -> Result<Found, StoreError>;

    /// A value that has not expired.
    #[doc(hidden)]
    async fn fact(&self, key: &str) -> Result<Option<String>, StoreError>;

    /// The keys that start with `prefix`, with their values, if those have not expired.
    #[doc(hidden)]
    async fn facts(&self, prefix: &str) -> Result<Vec<(String, String)>, StoreError>;

    /// Keeps a value for `lifetime`.
    #[doc(hidden)]
    async fn set_fact(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError>;

    /// [`Store::set_fact`], unless the key has a value. True if this call set it.
    #[doc(hidden)]
    async fn claim(&self, key: &str, value: &str, lifetime: Duration) -> Result<bool, StoreError>;

    /// Notes that a fold of the proxy's was used now, and puts its expiry off until `expires`,
    /// or for ever. It never brings an expiry forward, nor gives one to a fold that has none.
    #[doc(hidden)]
    async fn renew_fold(&self, handle: &str, expires: Option<SystemTime>)
    -> Result<(), StoreError>;

    /// The conversations that have names, in any order.
    #[doc(hidden)]
    async fn named(&self) -> Result<Vec<Listing>, StoreError>;

    /// The proxy's folds, in any order.
    #[doc(hidden)]
    async fn proxy_folds(&self) -> Result<Vec<ProxyFold>, StoreError>;

    /// Says how many things went.
    #[doc(hidden)]
    async fn remove(&self, removal: Removal) -> Result<usize, StoreError>;

    /// Removes expired facts, those of folds that are gone, and the messages that nothing needs, a few at a time so that other
    /// writers get their turns. Then it clears what was removed from the disk, as far as it can.
    #[doc(hidden)]
    async fn sweep(&self) -> Result<(), StoreError>;

    /// Every conversation, and every fold of the proxy's that no other follows; the newest first.
    async fn list(&self) -> Result<Vec<Listing>, StoreError> {
        upkeep::list(self).await
    }

    /// Removes the conversation with this name and its archives, or the whole conversation that the
    /// proxy's fold with this handle belongs to: its forks, and its copies under other models, keys
    /// and settings. False if there is no such name.
    ///
    /// Messages that another conversation starts with too stay, as that one's.
    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        Ok(upkeep::forget(self, name).await?.entries > 0)
    }

    /// Removes the entries that were last changed or used before `cutoff`, and says how many went.
    async fn prune(&self, cutoff: SystemTime) -> Result<usize, StoreError> {
        upkeep::prune(self, cutoff).await
    }

    /// Removes the proxy's conversations that have expired, and says how many entries went.
    #[doc(hidden)]
    async fn prune_expired(&self) -> Result<usize, StoreError> {
        upkeep::prune_expired(self).await
    }
}

/// How the keys of the proxy's waiting summaries start. They do not name a fold, so the summaries
/// of one scope are forgotten together; a later summary covers what a lost one did.
#[doc(hidden)]
pub fn summaries_prefix(scope: &str) -> String {
    format!("summary {scope} ")
}

/// The key of a fact that belongs to a fold. A sweep removes it once that fold is gone.
#[doc(hidden)]
pub fn fold_fact_key(handle: &str, name: &str) -> String {
    format!("fold {handle} {name}")
}

/// How the keys of the excerpts under one fold start.
pub(crate) fn excerpts_prefix(handle: &str) -> String {
    fold_fact_key(handle, "excerpts ")
}

/// The key of the excerpts at `place`, which gives away nothing of what was said there.
pub(crate) fn excerpts_key(secret: &[u8; 32], fold: &str, place: &ExcerptPlace) -> String {
    excerpts_prefix(fold) + &handle(secret, &[&place.hash])
}

/// When a fact ends. A lifetime that the clock cannot hold is cut to a century.
fn expiry(lifetime: Duration) -> SystemTime {
    SystemTime::now() + lifetime.min(Duration::from_secs(100 * 365 * 24 * 3600))
}

pub(crate) fn new_secret() -> [u8; 32] {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).expect("the operating system gives random bytes");
    secret
}
