//! Summaries that were written ahead of the trigger, and wait for their fold.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::internal::{Access, Chain, GuardedStore, Seal};
use ctxfold::store::{FoldQuery, summaries_prefix};
use ctxfold::{Fold, History, Summary};
use ctxfold_core::Cache;
use tokio::sync::Semaphore;

const MAX_AT_ONCE: usize = 64;
/// How long a summary waits in the store for its fold.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// How far back a fold looks for one.
const MAX_AGE_MESSAGES: usize = 2000;
const REMEMBERED_SUMMARIES: usize = 2000;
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
            written: Cache::new(REMEMBERED_SUMMARIES),
            attempts: Cache::new(REMEMBERED_ATTEMPTS),
            lifetime: retention.unwrap_or(LIFETIME).min(LIFETIME),
            slots: Arc::new(Semaphore::new(MAX_AT_ONCE)),
        }
    }

    /// The latest summary of this very chain, if it covers more than the fold's.
    pub(crate) async fn ready(&self, history: &History, chain: &Chain) -> Option<Summary> {
        let covered = history.fold().and_then(Fold::summary).map_or(0, |summary| summary.through);
        let latest_first = (covered + 1..=history.len()).rev().take(MAX_AGE_MESSAGES);
        let mut query = FoldQuery::default();
        query.facts = latest_first.clone().map(|through| summary_key(chain, through)).collect();
        let stored = self.store.call(Access::Read, |store| store.find_fold(&query)).await;
        let mut stored = stored.unwrap_or_default().facts.into_iter();
        latest_first.zip(&query.facts).find_map(|(through, key)| {
            let seal = || Seal::new(&chain.scope, history, through);
            let text = stored.next().flatten().and_then(|sealed| Seal::open(sealed, seal));
            let text = text.or_else(|| self.written.get(key));
            Some(Summary::new(text?, through))
        })
    }

    /// It is sealed, since it may wait for a fold that is never made. Nothing then names its
    /// conversation, so forgetting that could not find it.
    pub(crate) async fn keep(
        &self,
        Summary { text, through, .. }: &Summary,
        history: &History,
        chain: &Chain,
    ) {
        let key = summary_key(chain, *through);
        self.written.insert(key.clone(), text.clone());
        let sealed = Seal::new(&chain.scope, history, *through).close(text);
        let _ = self
            .store
            .call(Access::WriteFact, |store| store.set_fact(&key, &sealed, self.lifetime))
            .await;
    }
}

fn summary_key(chain: &Chain, through: usize) -> String {
    format!("{}through {}", summaries_prefix(&chain.lookup), chain.ids[through])
}
