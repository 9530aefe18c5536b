//! Summaries that were written ahead of the trigger, and wait for their fold.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::internal::{Access, GuardedStore, MAX_ANCHORS, Seal, Tracked};
use ctxfold::store::{FoldQuery, summaries_prefix};
use ctxfold::{Fold, History, Summary};
use ctxfold_core::{Anchor, Cache, Outline};
use tokio::sync::Semaphore;

const MAX_AT_ONCE: usize = 64;
/// How long a summary waits in the store for its fold.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
const REMEMBERED_BYTES: usize = 16 << 20;
const REMEMBERED_ATTEMPTS: usize = 20_000;

pub(crate) struct Summaries {
    store: Arc<GuardedStore>,
    /// By the same keys as in the store, which may be down.
    written: Cache<String, String>,
    pub(crate) attempts: Cache<String, ()>,
    pub(crate) lifetime: Duration,
    pub(crate) slots: Arc<Semaphore>,
}

impl Summaries {
    pub(crate) fn new(store: Arc<GuardedStore>, retention: Option<Duration>) -> Self {
        Self {
            store,
            written: Cache::new(REMEMBERED_BYTES),
            attempts: Cache::new(REMEMBERED_ATTEMPTS),
            lifetime: retention.unwrap_or(LIFETIME).min(LIFETIME),
            slots: Arc::new(Semaphore::new(MAX_AT_ONCE)),
        }
    }

    /// The latest summary of this conversation as it now is, if it covers more than the fold's.
    pub(crate) async fn ready(&self, history: &History, tracked: &Tracked) -> Option<Summary> {
        let covered = history.fold().and_then(Fold::summary).map_or(0, |summary| summary.through);
        let anchors = history.anchors(history.len()).take_while(|anchor| anchor.number > covered);
        let anchors = Vec::from_iter(anchors.take(MAX_ANCHORS));
        let keyed = |anchor| self.keys(tracked, anchor).map(|key| (anchor, key));
        let (found_at, keys): (Vec<&Anchor>, Vec<String>) = anchors.iter().flat_map(keyed).unzip();
        let mut query = FoldQuery::default();
        query.facts = keys;
        let stored = self.store.call(Access::Read, |store| store.find_fold(&query)).await;
        let mut stored = stored.unwrap_or_default().facts.into_iter();
        found_at.into_iter().zip(&query.facts).find_map(|(anchor, key)| {
            let seal = || tracked.seal_at(history, anchor);
            let json = stored.next().flatten().and_then(|sealed| Seal::open(sealed, seal));
            let (text, outline): (String, Outline) =
                serde_json::from_str(&json.or_else(|| self.written.get(key))?).ok()?;
            let places =
                anchors.iter().filter(|other| other.hash == anchor.hash).map(|other| other.number);
            outline.summary_for(text, history, &Vec::from_iter(places), tracked.habits())
        })
    }

    /// It is sealed, since it may wait for a fold that is never made. Nothing then names its
    /// conversation, so forgetting that could not find it.
    pub(crate) async fn keep(&self, summary: &Summary, history: &History, tracked: &Tracked) {
        let Some((outline, anchor)) = Outline::of(history, summary.through, tracked.habits())
        else {
            return;
        };
        let json = serde_json::json!([summary.text, outline]).to_string();
        let sealed = tracked.seal_at(history, &anchor).close(&json);
        for key in self.keys(tracked, &anchor) {
            self.written.insert_weighing(key.clone(), json.clone(), json.len() + key.len());
            let _ = self
                .store
                .call(Access::WriteFact, |store| store.set_fact(&key, &sealed, self.lifetime))
                .await;
        }
    }

    /// The first is of this very history. The second outlasts a client's edits, but a fork may take it over.
    fn keys(&self, Tracked { chain, .. }: &Tracked, anchor: &Anchor) -> [String; 2] {
        let name = summaries_prefix(&chain.scope) + &chain.anchor_name(&self.store.secret, anchor);
        [format!("{name} {}", chain.ids[anchor.number]), name]
    }
}
