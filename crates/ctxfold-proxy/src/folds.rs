//! Finding the fold along a request's own chain, and committing new ones.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use ctxfold::internal::{Cache, Retention};
use ctxfold::store::{FoldQuery, Found, MessageId, StoredFold, StoredMessage, Tip};
use ctxfold::{Config, Fold, Format, Role};
use ctxfold_core::{Request, handle};

use crate::guarded::{Access, GuardedStore, Missed};
use crate::retention;
use crate::sealing::Seal;
use crate::trails::Trail;

const FOLD_CACHE_BYTES: usize = 48 << 20;
/// What a cached fold takes beside its text.
const FOLD_OVERHEAD_BYTES: usize = 512;

pub(crate) struct Folds {
    store: Arc<GuardedStore>,
    secret: [u8; 32],
    keeps_messages: bool,
    retention: Option<Retention>,
    by_handle: Cache<String, Arc<Known>>,
}

/// A request's messages, as links that only its scope, model and settings share.
pub(crate) struct Chain {
    pub(crate) scope: String,
    pub(crate) lookup: String,
    /// The id after each number of messages.
    pub(crate) ids: Vec<MessageId>,
}

/// A fold that is in use.
pub(crate) struct Known {
    pub(crate) fold: Arc<Fold>,
    pub(crate) handle: String,
    parent: Option<String>,
    generation: u32,
    bytes: usize,
    is_saved: AtomicBool,
    /// Its expiry when it was made or read.
    expires: Option<SystemTime>,
    /// When this process last told the store that it is in use.
    renewed: Mutex<Option<Instant>>,
}

impl Chain {
    pub(crate) fn tip(&self, len: usize) -> Tip {
        Tip { id: self.ids[len], len }
    }

    /// Whether the chain has this id after `len` messages.
    pub(crate) fn passes(&self, len: usize, id: &str) -> bool {
        self.ids.get(len).is_some_and(|own| own.to_string() == id)
    }

    /// Conversations often share their opening, but hardly ever a model's reply.
    pub(crate) fn first_reply(&self, request: &Request, after: usize) -> MessageId {
        let history = &request.history;
        let is_reply = |number: &usize| {
            history.message(*number).is_some_and(|message| message.role() == Role::Assistant)
        };
        self.ids[(after + 1..=history.len()).find(is_reply).unwrap_or(history.len())]
    }
}

impl Known {
    pub(crate) fn is_saved(&self) -> bool {
        self.is_saved.load(Ordering::Relaxed)
    }

    fn order(&self) -> (usize, u32) {
        (self.fold.made_at(), self.generation)
    }
}

impl Folds {
    pub(crate) fn new(store: Arc<GuardedStore>, secret: [u8; 32], config: &Config) -> Self {
        let by_handle = Cache::new(FOLD_CACHE_BYTES);
        let (keeps_messages, retention) = (config.proxy.keep_messages, config.proxy.retention);
        Self { store, secret, keeps_messages, retention, by_handle }
    }

    /// The latest fold along the chain, and the facts with these keys, in one call to the store.
    /// The store has the last word, unless it is down or has not been told of a later fold.
    pub(crate) async fn find<const N: usize>(
        &self,
        request: &Request,
        chain: &Chain,
        trail: Option<&Trail>,
        keys: [String; N],
    ) -> (Option<Arc<Known>>, [Option<String>; N]) {
        let remembered = trail.and_then(|trail| self.by_handle.get(trail.fold.as_ref()?));
        let held = remembered.clone().filter(|known| known.is_saved());
        let since = held.as_ref().map_or(0, |known| known.fold.made_at());
        let tips = request.ends().take_while(|len| *len >= since).map(|len| chain.ids[len]);
        let mut query = FoldQuery::new(&chain.lookup, tips.collect::<Vec<_>>());
        (query.held, query.facts) = (held.as_ref().map(|known| known.handle.clone()), keys.into());
        let found = self.store.call(Access::Read, |store| store.find_fold(&query)).await;
        let Ok(Found { handle, fold, facts, .. }) = found else {
            return (remembered, [const { None }; N]);
        };
        let found = match fold {
            Some(stored) => self.remember(stored, request),
            None => handle.and(held),
        };
        let unsaved = remembered.filter(|known| !known.is_saved());
        let latest = unsaved.into_iter().chain(found).max_by_key(|known| known.order());
        let mut facts = facts.into_iter();
        (latest, std::array::from_fn(|_| facts.next().flatten()))
    }

    /// The handle and generation of a fold made now, after `previous`.
    pub(crate) fn next(&self, chain: &Chain, previous: Option<&Known>) -> (String, u32) {
        let tip = chain.tip(chain.ids.len() - 1);
        let replaced = previous.filter(|previous| previous.fold.made_at() == tip.len);
        let generation = replaced.map_or(0, |replaced| replaced.generation + 1);
        (
            handle(
                &self.secret,
                &[chain.lookup.as_bytes(), tip.id.as_bytes(), &generation.to_le_bytes()],
            ),
            generation,
        )
    }

    /// A new fold, which is in neither the store nor the cache yet.
    pub(crate) fn made(
        &self,
        fold: Arc<Fold>,
        format: Format,
        chain: &Chain,
        previous: Option<&Known>,
    ) -> Arc<Known> {
        let (handle, generation) = self.next(chain, previous);
        let parent = previous.and_then(|known| {
            if known.is_saved() { Some(known.handle.clone()) } else { known.parent.clone() }
        });
        // The original is on another thread's heap, and has as much again in spare capacity.
        let stored = fold.to_stored();
        Arc::new(Known {
            bytes: stored.len(),
            fold: Fold::from_stored(format, &stored).map_or(fold, Arc::new),
            handle,
            parent,
            generation,
            is_saved: false.into(),
            expires: retention::of_new_fold(self.retention, previous.map(|known| known.expires)),
            renewed: Some(Instant::now()).into(),
        })
    }

    /// Stores a fold with its messages. If another process stored one in its place first, that
    /// one is given back, to be used instead.
    pub(crate) async fn commit(
        &self,
        known: Arc<Known>,
        request: &Request,
        chain: &Chain,
    ) -> Arc<Known> {
        let len = known.fold.made_at();
        // A fold quotes its conversation, so without the messages it must not be readable either.
        let data = match known.fold.to_stored() {
            data if self.keeps_messages => data,
            data => Seal::new(&chain.scope, &request.history, len).close(&data),
        };
        let format = request.history.format();
        let mut stored = StoredFold::new(&known.handle, chain.tip(len), format, data);
        (stored.parent, stored.generation) = (known.parent.clone(), known.generation);
        (stored.scope, stored.lookup) = (chain.scope.clone(), Some(chain.lookup.clone()));
        stored.expires = known.expires;
        let add = |from: usize| {
            let link = |at: usize| {
                Some(StoredMessage::new(
                    chain.tip(at),
                    chain.ids[at + 1],
                    request.history.message(at + 1)?.clone(),
                ))
            };
            let kept = if self.keeps_messages { from..len } else { 0..0 };
            let (stored, messages) = (stored.clone(), kept.filter_map(link).collect());
            self.store.call(Access::WriteFold, |store| store.add_fold(stored, messages))
        };
        let parent = known.parent.as_ref().and_then(|parent| self.by_handle.get(parent));
        // Starting one message back shows whether the parent's messages are still there.
        let winner =
            match add(parent.map_or(0, |parent| parent.fold.made_at().saturating_sub(1))).await {
                Err(Missed::Conflict) => add(0).await,
                outcome => outcome,
            };
        let known = match winner {
            Ok(winner) if winner.data != stored.data => self.read(winner, request).unwrap_or(known),
            outcome => {
                known.is_saved.store(outcome.is_ok(), Ordering::Relaxed);
                known
            }
        };
        // Only a fork needs the parent again, and it can read it from the store.
        known.parent.iter().filter(|_| known.is_saved()).for_each(|old| self.by_handle.remove(old));
        self.cached(known)
    }

    /// Tells the store that a fold is in use, which puts off its expiry.
    pub(crate) fn renew_in_background(&self, known: &Known) {
        let mut renewed = known.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        let is_fresh =
            renewed.is_some_and(|at| at.elapsed() < retention::renewal_interval(self.retention));
        if is_fresh || !known.is_saved() {
            return;
        }
        *renewed = Some(Instant::now());
        let (store, handle) = (Arc::clone(&self.store), known.handle.clone());
        let expires = retention::from_now(self.retention);
        tokio::spawn(async move {
            store.call(Access::WriteFact, |store| store.renew_fold(&handle, expires)).await
        });
    }

    pub(crate) async fn load(&self, handle: &str, request: &Request) -> Option<Arc<Known>> {
        let stored = self.store.call(Access::Read, |store| store.fold(handle)).await.ok()??;
        self.remember(stored, request)
    }

    fn remember(&self, stored: StoredFold, request: &Request) -> Option<Arc<Known>> {
        self.read(stored, request).map(|known| self.cached(known))
    }

    fn cached(&self, known: Arc<Known>) -> Arc<Known> {
        let bytes = known.bytes + FOLD_OVERHEAD_BYTES;
        self.by_handle.insert_weighing(known.handle.clone(), Arc::clone(&known), bytes);
        known
    }

    fn read(&self, stored: StoredFold, request: &Request) -> Option<Arc<Known>> {
        let StoredFold { handle, parent, generation, format, data, scope, tip, expires, .. } =
            stored;
        let Some(data) = Seal::open(data, || Seal::new(&scope, &request.history, tip.len)) else {
            self.store.report_damage("it cannot be decrypted");
            return None;
        };
        let fold = Fold::from_stored(format, &data);
        let fold = fold.inspect_err(|why| self.store.report_damage(why)).ok()?;
        Some(Arc::new(Known {
            fold: Arc::new(fold),
            handle,
            parent,
            generation,
            bytes: data.len(),
            is_saved: true.into(),
            expires,
            renewed: None.into(),
        }))
    }
}
