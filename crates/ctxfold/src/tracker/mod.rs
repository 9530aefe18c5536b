//! Following conversations that have no names, because their owners keep them and resend them whole
//! at every step. The proxy and Python's views both get theirs this way.
//!
//! A conversation's fold is found by the ids of its own messages, in memory or in the store. Where
//! those have changed, `anchors.rs` finds it.

mod anchors;
mod chain;
mod encryption;
mod excerpts;
mod guarded_store;
mod last_step;
mod retention;
mod saving;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

pub use anchors::MAX_ANCHORS;
pub use chain::Chain;
#[cfg(feature = "sqlite")]
pub(crate) use chain::has_one_reply_after;
use ctxfold_core::session::Session;
use ctxfold_core::{Cache, Excerpts, Fold, Habits, History, MessageId, Watch};
pub use encryption::Seal;
pub use guarded_store::{Access, GuardedStore};
pub use retention::retention_time;

use self::anchors::Edited;
use self::excerpts::SharedIndex;
use self::last_step::{LastStep, StepEnding};
use crate::config::age::Retention;
use crate::store::{FoldQuery, Found, StoredFold};

const FOLD_CACHE_BYTES: usize = 48 << 20;
/// What a cached fold takes beside its text.
const FOLD_OVERHEAD_BYTES: usize = 512;
const EXCERPT_CACHE_BYTES: usize = 16 << 20;
/// An index that was dropped is built again from the next request.
const INDEX_CACHE_BYTES: usize = 48 << 20;
const REMEMBERED_STEPS: usize = 30_000;
const REMEMBERED_ANCHORS: usize = 10_000;
/// Comes before the lookup of a fold whose stored messages are an earlier version of its history.
/// Ids alone must never find it, since it quotes the later version.
const EDITED: &str = "edited ";

/// The recent folds and steps of any number of conversations, in bounded memory.
pub struct Tracker {
    keeps_messages: bool,
    retention: Option<Retention>,
    folds: Cache<String, Arc<FoldInUse>>,
    /// By the id of each one's last message.
    steps: Cache<MessageId, LastStep>,
    /// By the name of each one's anchor.
    steps_by_anchor: Cache<String, LastStep>,
    folds_by_anchor: Cache<String, String>,
    /// By their keys in the store. Those of a message that got none are empty.
    excerpts: Cache<String, Excerpts>,
    /// By the id of each conversation's first reply.
    indexes: Cache<MessageId, SharedIndex>,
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
    /// Set if the fold in force, or the one before it, was found by its anchor.
    edited: Option<Edited>,
    /// What its client was seen to do, at this step or an earlier one.
    habits: Habits,
    watch: Watch,
    /// The position of the message whose excerpts this step has chosen and not yet saved.
    excerpted: Option<usize>,
}

struct FoldInUse {
    fold: Arc<Fold>,
    handle: String,
    /// The lookup that it was made under.
    lookup: String,
    /// The name of its anchor, if this process made it.
    anchor: Option<String>,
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
        let (steps_by_anchor, folds_by_anchor) =
            (Cache::new(REMEMBERED_ANCHORS), Cache::new(REMEMBERED_ANCHORS));
        let (excerpts, indexes) = (Cache::new(EXCERPT_CACHE_BYTES), Cache::new(INDEX_CACHE_BYTES));
        Arc::new(Self {
            keeps_messages,
            retention,
            folds,
            steps,
            steps_by_anchor,
            folds_by_anchor,
            excerpts,
            indexes,
        })
    }

    /// Puts the latest fold along `chain` in force in `history`, with its excerpts. The same call to the store also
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
        // A request that only adds a step to the last one has no fold that its ids would miss.
        let follows = |last: &LastStep| {
            last.len == history.len() || chain::has_one_reply_after(history, last.len)
        };
        let searched = if own_step.as_ref().is_some_and(follows) { 0 } else { MAX_ANCHORS };
        let anchors = history
            .anchors(history.len())
            .take_while(|anchor| anchor.number > since)
            .take(searched);
        let anchors = Vec::from_iter(
            anchors.map(|anchor| (anchor, chain.anchor_name(&store.secret, &anchor))),
        );
        let listings = anchors.iter().map(|(_, name)| anchors::fact_key(name));
        query.facts = [step_key.clone()].into_iter().chain(keys).chain(listings).collect();
        query.held = saved.as_ref().map(|saved| saved.handle.clone());
        let found = store.call(Access::Read, |store| store.find_fold(&query)).await;

        let (tracker, store, (fold, last_step, edited, habits, watch, excerpted)) =
            (Arc::clone(self), Arc::clone(store), Default::default());
        let mut tracked = Tracked {
            tracker,
            store,
            chain,
            fold,
            last_step,
            step_key,
            edited,
            habits,
            watch,
            excerpted,
        };
        let (latest, mut facts) = match found {
            Ok(Found { handle, fold, facts, .. }) => {
                let stored = fold.map_or(handle.and(saved), |fold| tracked.read(fold, history));
                let unsaved = cached.filter(|fold| !fold.is_saved());
                let order = |own: &Arc<FoldInUse>| (own.fold.made_at(), own.generation);
                (unsaved.into_iter().chain(stored).max_by_key(order), Some(facts.into_iter()))
            }
            Err(_) => (cached, None),
        };
        latest.into_iter().for_each(|fold| _ = tracked.adopt(fold, history));
        let mut next_fact = || facts.as_mut()?.next()?;
        let stored = next_fact().and_then(|step| LastStep::from_stored(&step, &tracked.chain));
        let values = std::array::from_fn(|_| next_fact());

        // Each step with the number of messages since, which renumbering the folded ones leaves alone.
        let with_age = |step: LastStep| (history.len() - step.len, step);
        let by_anchor = tracked.step_by_anchor(history, &anchors).map(|(step, age)| (age, step));
        let steps = own_step.into_iter().chain(stored).map(with_age).chain(by_anchor);
        let last = steps.min_by_key(|(age, step)| (*age, step.lookup != tracked.chain.lookup));
        let (habits, watch) = last.as_ref().map(|(_, step)| step.seen.clone()).unwrap_or_default();
        // Requests of one length are retries or other conversations, and show no clock.
        let is_later = last.as_ref().is_none_or(|(age, _)| *age > 0);
        (tracked.habits, tracked.watch) =
            (habits, if is_later { watch.after(history) } else { watch });
        tracked.adopt_by_anchor(history, &anchors, facts.map(Vec::from_iter)).await;
        tracked.last_step =
            last.map(|(age, step)| LastStep { len: history.len().saturating_sub(age), ..step });
        // Steps that we did not see may have kept the prompt cache warm.
        if let Some(last) = tracked.last_step.as_mut().filter(|last| {
            last.len != history.len() && !chain::has_one_reply_after(history, last.len)
        }) {
            last.carried.sent_at = None;
        }
        tracked.load_excerpts(history).await;
        (tracked, values)
    }
}

impl Tracked {
    /// The handle of the fold in force.
    pub fn handle(&self) -> Option<&str> {
        self.fold.as_ref().map(|fold| fold.handle.as_str())
    }

    /// Gives a new session what the last step left.
    pub fn resume(&self, session: &mut Session) {
        match &self.last_step {
            Some(step) if step.lookup != self.chain.lookup => {
                session.carried().cap = step.carried.cap
            }
            Some(step) => {
                *session.carried() = step.carried;
                if step.fold.as_deref() != self.handle() {
                    session.view_rewritten();
                }
            }
            None => {}
        }
    }

    /// What is needed to leave this step for the next one.
    pub fn ending(&self, history: &History) -> StepEnding {
        let (lookup, len) = (self.chain.lookup.clone(), self.chain.ids.len() - 1);
        let step = LastStep {
            lookup,
            len,
            fold: self.handle().map(Into::into),
            carried: Default::default(),
            seen: (self.habits, self.watch.clone()),
        };
        let is_same = |last: &LastStep| (last.len, &last.fold) == (len, &step.fold);
        let anchor = history.anchors(history.settled()).next();
        StepEnding {
            tracker: Arc::clone(&self.tracker),
            store: Arc::clone(&self.store),
            key: (!self.last_step.as_ref().is_some_and(is_same)).then(|| self.step_key.clone()),
            id: self.edited.is_none().then(|| self.chain.ids[len]),
            anchor: anchor.map(|anchor| self.chain.anchor_name(&self.store.secret, &anchor)),
            step,
        }
    }

    /// Puts a fold in force and in the cache. False if it is not of this history.
    fn adopt(&mut self, fold: Arc<FoldInUse>, history: &mut History) -> bool {
        let fits = history.apply(Arc::clone(&fold.fold)).is_ok();
        if fits {
            self.take(fold);
        }
        fits
    }

    fn take(&mut self, fold: Arc<FoldInUse>) {
        self.tracker.folds.insert_weighing(fold.handle.clone(), Arc::clone(&fold), fold.bytes);
        if let Some(anchor) = &fold.anchor {
            self.tracker.folds_by_anchor.insert(anchor.clone(), fold.handle.clone());
        }
        self.fold = Some(fold);
    }

    fn read(&self, stored: StoredFold, history: &History) -> Option<Arc<FoldInUse>> {
        let opened = self.open(stored, history).unwrap_or(Err("it cannot be decrypted".into()));
        opened.inspect_err(|why| self.store.report_damage(why)).ok()
    }

    /// `None` if it is sealed, and `history` is not what it was sealed with.
    fn open(
        &self,
        stored: StoredFold,
        history: &History,
    ) -> Option<Result<Arc<FoldInUse>, String>> {
        let StoredFold {
            handle,
            parent,
            generation,
            format,
            data,
            scope,
            tip,
            expires,
            lookup,
            ..
        } = stored;
        let data = Seal::open(data, || Seal::new(&scope, history, tip.len))?;
        let in_use = |fold| FoldInUse {
            fold: Arc::new(fold),
            handle,
            lookup: lookup.unwrap_or_default().trim_start_matches(EDITED).into(),
            anchor: None,
            parent,
            generation,
            bytes: data.len() + FOLD_OVERHEAD_BYTES,
            is_saved: true.into(),
            expires,
            renewed: None.into(),
        };
        Some(
            Fold::from_stored(format, &data)
                .map(in_use)
                .map(Arc::new)
                .map_err(|why| why.to_string()),
        )
    }
}

impl FoldInUse {
    fn is_saved(&self) -> bool {
        self.is_saved.load(Ordering::Relaxed)
    }
}
