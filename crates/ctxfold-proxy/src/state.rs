//! What all requests share. It belongs to one store, whose secret its scopes and handles come from.

use std::sync::{Arc, Mutex};
use std::thread::available_parallelism;

use ctxfold::internal::{GuardedStore, Tracker, retention_time};
use ctxfold::{Compactor, Store, Strategy};
use ctxfold_core::{Cache, ReadCache};
use tokio::sync::Semaphore;

use crate::buffers::Buffers;
use crate::caller::Callers;
use crate::in_flight::InFlight;
use crate::metrics::Metrics;
use crate::models::Models;
use crate::settings::Settings;
use crate::summaries::Summaries;
use crate::upstream::Upstream;
use crate::verdicts::Verdicts;

/// A search reads its whole conversation, and must leave the store free for steps.
const RECALLS_AT_ONCE: usize = 2;
const REMEMBERED_CONTINUATIONS: usize = 2000;

pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) upstream: Upstream,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) in_flight: Arc<InFlight>,
    pub(crate) store: Arc<GuardedStore>,
    /// The configured strategy, and the one that needs no model.
    pub(crate) compactor: Compactor,
    pub(crate) ledger: Compactor,
    pub(crate) fold_settings: String,
    pub(crate) strategy_settings: String,
    /// The handle of the history before each summary that an agent wrote itself.
    pub(crate) continued: Cache<String, String>,
    /// The last thing that the user should be told, who may never read the log.
    pub(crate) warning: Arc<Mutex<Option<String>>>,
    pub(crate) callers: Callers,
    pub(crate) verdicts: Verdicts,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) models: Models,
    pub(crate) summaries: Summaries,
    pub(crate) read_cache: ReadCache,
    pub(crate) buffers: Buffers,
    pub(crate) recall_slots: Semaphore,
    /// A fold takes a thread and several times its history in memory, and more at once than there
    /// are cores would end no sooner.
    pub(crate) fold_slots: Arc<Semaphore>,
}

impl State {
    /// With no `store`, it serves from memory.
    pub(crate) fn new(
        settings: Settings,
        upstream: Upstream,
        metrics: Arc<Metrics>,
        store: Option<Arc<dyn Store>>,
        secret: [u8; 32],
    ) -> Self {
        let (config, errors) = (&settings.config, metrics.store_errors.clone());
        let store = Arc::new(GuardedStore::new(store, secret, move |why| {
            errors.inc();
            tracing::error!("{why}");
        }));
        let mut without_model = config.clone();
        without_model.compaction.strategy = Strategy::Ledger;
        Self {
            compactor: Compactor::new(config),
            ledger: Compactor::new(&without_model),
            fold_settings: config.fold_settings(&upstream.to_string(), settings.window),
            strategy_settings: config.strategy_settings().to_string(),
            continued: Cache::new(REMEMBERED_CONTINUATIONS),
            warning: Arc::default(),
            callers: Callers::new(secret, &settings),
            verdicts: Verdicts::new(Arc::clone(&store)),
            tracker: Tracker::new(config.proxy.keep_messages, config.proxy.retention),
            models: Models::new(Arc::clone(&store), &upstream.to_string()),
            summaries: Summaries::new(Arc::clone(&store), retention_time(config.proxy.retention)),
            read_cache: ReadCache::default(),
            buffers: Buffers::default(),
            recall_slots: Semaphore::new(RECALLS_AT_ONCE),
            fold_slots: Semaphore::new(available_parallelism().map_or(1, usize::from).max(2))
                .into(),
            in_flight: Arc::default(),
            settings,
            upstream,
            metrics,
            store,
        }
    }

    /// A state on another store. Its counts go on from this one's.
    pub(crate) fn with_store(&self, store: Arc<dyn Store>, secret: [u8; 32]) -> Self {
        let (settings, upstream) = (self.settings.clone(), self.upstream.clone());
        let state = Self::new(settings, upstream, Arc::clone(&self.metrics), Some(store), secret);
        Self { in_flight: Arc::clone(&self.in_flight), warning: Arc::clone(&self.warning), ..state }
    }
}
