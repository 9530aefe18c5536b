//! The upstream's last word on each credential. The proxy has no logins, so that is all it goes by.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ctxfold::internal::{Access, GuardedStore};
use ctxfold_core::Cache;

use crate::caller::Caller;

/// A key that was revoked, and has not been tried since, can recall for this long at most.
const RECALL_LIFETIME: Duration = Duration::from_secs(3600);
/// For this long after it was accepted, a caller's fold is stored before its request is sent.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// An acceptance is stored again once the stored one is this old.
const REFRESH: Duration = Duration::from_secs(600);
const REMEMBERED_CREDENTIALS: usize = 20_000;

pub(crate) struct Verdicts {
    store: Arc<GuardedStore>,
    heard: Cache<String, Verdict>,
}

#[derive(Clone, Copy)]
struct Verdict {
    is_accepted: bool,
    at: SystemTime,
}

impl Verdict {
    /// Reads `true` or `false`, then the time in milliseconds. Stores of format 2 have no time, so
    /// theirs count as just too old for recall.
    fn stored_for(caller: &Caller) -> Option<Self> {
        let mut words = caller.stored_verdict.as_ref()?.split(' ');
        let is_accepted = words.next()?.parse().ok()?;
        let at = match words.next() {
            Some(millis) => UNIX_EPOCH.checked_add(Duration::from_millis(millis.parse().ok()?))?,
            None => SystemTime::now() - RECALL_LIFETIME,
        };
        Some(Self { is_accepted, at })
    }

    fn to_stored(self) -> String {
        let millis = self.at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        format!("{} {millis}", self.is_accepted)
    }

    fn is_within(&self, time: Duration) -> bool {
        self.at.elapsed().unwrap_or_default() < time
    }
}

impl Verdicts {
    pub(crate) fn new(store: Arc<GuardedStore>) -> Self {
        Self { store, heard: Cache::new(REMEMBERED_CREDENTIALS) }
    }

    /// Whether the upstream lately accepted this caller, if it has said.
    pub(crate) fn is_accepted(&self, caller: &Caller) -> Option<bool> {
        self.latest(caller).filter(|last| last.is_within(LIFETIME)).map(|last| last.is_accepted)
    }

    pub(crate) fn may_recall(&self, caller: &Caller) -> bool {
        self.latest(caller).is_some_and(|last| last.is_accepted && last.is_within(RECALL_LIFETIME))
    }

    pub(crate) fn note(&self, caller: &Caller, is_accepted: bool) {
        let verdict = Verdict { is_accepted, at: SystemTime::now() };
        self.heard.insert(caller.verdict_key(), verdict);
        // A key that was never accepted leaves nothing in the store.
        let is_news = match Verdict::stored_for(caller).filter(|stored| stored.is_accepted) {
            Some(stored) => !is_accepted || !stored.is_within(REFRESH),
            None => is_accepted,
        };
        if is_news {
            self.store.set_fact_in_background(caller.verdict_key(), verdict.to_stored(), LIFETIME);
        }
    }

    /// [`Verdicts::note`], for a request that was refused without a look at the store.
    pub(crate) async fn note_refusal(&self, mut caller: Caller) {
        let key = caller.verdict_key();
        caller.stored_verdict =
            self.store.call(Access::Read, |store| store.fact(&key)).await.unwrap_or(None);
        self.note(&caller, false);
    }

    /// Another replica may have heard from the upstream since this one did.
    fn latest(&self, caller: &Caller) -> Option<Verdict> {
        let own = self.heard.get(&caller.verdict_key());
        own.into_iter().chain(Verdict::stored_for(caller)).max_by_key(|verdict| verdict.at)
    }
}
