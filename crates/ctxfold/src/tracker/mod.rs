//! Following conversations that have no names, because their owners keep them and resend them whole
//! at every step. The proxy and Python's views both get theirs this way.
//!
//! A conversation's fold is found by the ids of its own messages, in memory or in the store.

mod chain;
mod encryption;
mod guarded_store;
mod last_step;
mod retention;
mod saving;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

pub use chain::Chain;
use ctxfold_core::session::Session;
use ctxfold_core::{Cache, Fold, History, MessageId};
pub use encryption::Seal;
pub use guarded_store::{Access, GuardedStore};
pub use retention::retention_time;

use self::last_step::{LastStep, StepEnding};
use crate::config::age::Retention;
use crate::store::{FoldQuery, Found, StoredFold};

const FOLD_CACHE_BYTES: usize = 48 << 20;
/// What a cached fold takes beside its text.
const FOLD_OVERHEAD_BYTES: usize = 512;
const REMEMBERED_STEPS: usize = 30_000;

/// The recent folds and steps of any number of conversations, in bounded memory.
pub struct Tracker {
    keeps_messages: bool,
    retention: Option<Retention>,
    folds: Cache<String, Arc<FoldInUse>>,
    /// By the id of each one's last message.
    steps: Cache<MessageId, LastStep>,
}

/// One conversation at one step.
pub struct Tracked {
    tracker: Arc<Tracker>,
    store: Arc<GuardedStore>,
    /// Its messages' ids.
    pub chain: Chain,
    fold: Option<Arc<FoldInUse>>,
    /// The last step that was sent, if it is known.
    pub last_step: Option<LastStep>,
    /// Where the conversation's last step is stored.
    step_key: String,
}

struct FoldInUse {
    fold: Arc<Fold>,
    handle: String,
    parent: Option<String>,
    /// How many folds at the same step it replaces.
    generation: u32,
    bytes: usize,
    is_saved: AtomicBool,
    /// Its expiry when it was made or read.
    expires: Option<SystemTime>,
    /// When this process last told the store that it is in use.
    renewed: Mutex<Option<Instant>>,
}

impl Tracker {
    /// With `keeps_messages` false, folds are stored encrypted and without their messages.
    pub fn new(keeps_messages: bool, retention: Option<Retention>) -> Arc<Self> {
        let (folds, steps) = (Cache::new(FOLD_CACHE_BYTES), Cache::new(REMEMBERED_STEPS));
        Arc::new(Self { keeps_messages, retention, folds, steps })
    }

    /// Puts the latest fold along `chain` in force in `history`. The same call to the store also
    /// reads the facts with these `keys`. The store has the last word on the fold, unless it is down
    /// or has not been told of a later one.
    pub async fn find<const N: usize>(
        self: &Arc<Self>,
        store: &Arc<GuardedStore>,
        chain: Chain,
        history: &mut History,
        keys: [String; N],
    ) -> (Tracked, [Option<String>; N]) {
        let step_at = |id| self.steps.get(id).filter(|step: &LastStep| step.lookup == chain.lookup);
        let own_step = chain.ids[1..].iter().rev().find_map(step_at);
        let cached = own_step.as_ref().and_then(|step| self.folds.get(step.fold.as_ref()?));
        let saved = cached.clone().filter(|fold| fold.is_saved());

        let since = saved.as_ref().map_or(0, |saved| saved.fold.made_at());
        let ends = chain::request_ends(history).take_while(|len| *len > since).chain([since]);
        let mut query =
            FoldQuery::new(&chain.lookup, Vec::from_iter(ends.map(|len| chain.ids[len])));
        let step_key = format!("count {} {}", chain.lookup, chain.first_reply(history, 0));
        query.facts = [step_key.clone()].into_iter().chain(keys).collect();
        query.held = saved.as_ref().map(|saved| saved.handle.clone());
        let found = store.call(Access::Read, |store| store.find_fold(&query)).await;

        let (tracker, store) = (Arc::clone(self), Arc::clone(store));
        let mut tracked = Tracked { tracker, store, chain, fold: None, last_step: None, step_key };
        let (latest, mut facts) = match found {
            Ok(Found { handle, fold, facts, .. }) => {
                let stored = fold.map_or(handle.and(saved), |fold| tracked.read(fold, history));
                let unsaved = cached.filter(|fold| !fold.is_saved());
                let order = |own: &Arc<FoldInUse>| (own.fold.made_at(), own.generation);
                (unsaved.into_iter().chain(stored).max_by_key(order), facts.into_iter())
            }
            Err(_) => (cached, Vec::new().into_iter()),
        };
        latest.into_iter().for_each(|fold| _ = tracked.adopt(fold, history));
        let stored =
            facts.next().flatten().and_then(|step| LastStep::from_stored(&step, &tracked.chain));
        tracked.last_step = stored.into_iter().chain(own_step).max_by_key(|step| step.len);
        (tracked, std::array::from_fn(|_| facts.next().flatten()))
    }
}

impl Tracked {
    /// The handle of the fold in force.
    pub fn handle(&self) -> Option<&str> {
        self.fold.as_ref().map(|fold| fold.handle.as_str())
    }

    /// Gives a new session what the last step left.
    pub fn resume(&self, session: &mut Session) {
        if let Some(step) = &self.last_step {
            *session.carried() = step.carried;
            if step.fold.as_deref() != self.handle() {
                session.view_rewritten();
            }
        }
    }

    /// What is needed to leave this step for the next one.
    pub fn ending(&self) -> StepEnding {
        let (lookup, len) = (self.chain.lookup.clone(), self.chain.ids.len() - 1);
        let step = LastStep {
            lookup,
            len,
            fold: self.handle().map(Into::into),
            carried: Default::default(),
        };
        let is_same = |last: &LastStep| (last.len, &last.fold) == (len, &step.fold);
        StepEnding {
            tracker: Arc::clone(&self.tracker),
            store: Arc::clone(&self.store),
            key: (!self.last_step.as_ref().is_some_and(is_same)).then(|| self.step_key.clone()),
            id: self.chain.ids[len],
            step,
        }
    }

    /// Puts a fold in force and in the cache. False if it is not of this history.
    fn adopt(&mut self, fold: Arc<FoldInUse>, history: &mut History) -> bool {
        let fits = history.apply(Arc::clone(&fold.fold)).is_ok();
        if fits {
            self.tracker.folds.insert_weighing(fold.handle.clone(), Arc::clone(&fold), fold.bytes);
            self.fold = Some(fold);
        }
        fits
    }

    fn read(&self, stored: StoredFold, history: &History) -> Option<Arc<FoldInUse>> {
        let StoredFold { handle, parent, generation, format, data, scope, tip, expires, .. } =
            stored;
        let Some(data) = Seal::open(data, || Seal::new(&scope, history, tip.len)) else {
            self.store.report_damage("it cannot be decrypted");
            return None;
        };
        let fold = Fold::from_stored(format, &data);
        let fold = Arc::new(fold.inspect_err(|why| self.store.report_damage(why)).ok()?);
        let (bytes, is_saved, renewed) =
            (data.len() + FOLD_OVERHEAD_BYTES, true.into(), None.into());
        Some(Arc::new(FoldInUse {
            fold,
            handle,
            parent,
            generation,
            bytes,
            is_saved,
            expires,
            renewed,
        }))
    }
}

impl FoldInUse {
    fn is_saved(&self) -> bool {
        self.is_saved.load(Ordering::Relaxed)
    }
}
