//! ctxfold's proxy. An agent resends its whole history, and the provider gets the view.
//!
//! Use it through `ctxfold serve`. This crate's interface serves that command, and may change in
//! any release.

mod backoff;
mod body;
mod buffers;
mod caller;
mod connections;
mod exchange;
mod folds;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gate;
mod guarded;
mod inflight;
mod keeper;
mod lessons;
mod metrics;
mod recall;
mod refusal;
mod reply;
mod retention;
mod routes;
mod sealing;
mod simple;
mod step;
mod summaries;
mod trails;
mod upstream;
mod verdicts;
mod windows;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use axum::http::HeaderName;
use axum::{Router, middleware};
use ctxfold::internal::Cache;
use ctxfold::{Compactor, Config, Error, MemoryStore, Model, Store, StoreError, Strategy};
use ctxfold_core::Noted;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

#[doc(hidden)]
pub use crate::{caller::caller_id, recall::RemoteRecall};

use crate::buffers::Buffers;
use crate::caller::Callers;
use crate::folds::Folds;
use crate::gate::Gate;
use crate::guarded::GuardedStore;
use crate::inflight::InFlight;
use crate::keeper::Opened;
use crate::metrics::Metrics;
use crate::summaries::Summaries;
use crate::trails::Trails;
use crate::upstream::Upstream;
use crate::verdicts::Verdicts;
use crate::windows::Windows;

/// What is remembered of a message takes about 300 bytes.
const REMEMBERED_MESSAGES: usize = 150_000;

/// Opens the store. Until it has succeeded, it is called again and again.
#[doc(hidden)]
pub type OpenStore =
    Arc<dyn Fn() -> BoxFuture<'static, Result<Arc<dyn Store>, StoreError>> + Send + Sync>;

/// What a proxy is made from.
#[derive(Clone)]
#[doc(hidden)]
pub struct Settings {
    /// The provider's base URL, with or without `/v1`.
    pub upstream: String,
    /// The thresholds, the strategy and the `[proxy]` table.
    pub config: Config,
    /// The window of every model. Unset, it is found for each.
    pub window: Option<usize>,
    /// Where folds are kept.
    pub store: OpenStore,
    /// A model that writes the summaries in place of the upstream's.
    pub summary_model: Option<Arc<dyn Model>>,
    /// The one user that it serves, if it serves only one.
    pub owner: Option<Owner>,
}

/// The user that a proxy of `ctxfold run` belongs to.
#[derive(Clone)]
#[doc(hidden)]
pub struct Owner {
    /// Tells this user from the store's others. All of the user's folds are in one scope.
    pub id: String,
    /// A secret, such as `/run-4f1c…`, that every request's path must start with.
    pub prefix: String,
    /// Whether a connection from the first address to the second may be served.
    pub admits: fn(SocketAddr, SocketAddr) -> bool,
}

/// A proxy for one upstream.
#[doc(hidden)]
pub struct Proxy {
    settings: Settings,
    /// Why it has no store.
    unopened: Option<String>,
    upstream: Upstream,
    config: Config,
    /// The configured strategy, and the one that needs no model.
    compactor: Compactor,
    ledger: Compactor,
    /// All that a fold depends on beside its scope, its model and its messages.
    fold_settings: String,
    gate: Gate,
    callers: Callers,
    verdicts: Verdicts,
    store: Arc<GuardedStore>,
    folds: Folds,
    trails: Trails,
    windows: Windows,
    summaries: Summaries,
    memo: Cache<[u8; 32], Noted>,
    buffers: Buffers,
    recalls: Semaphore,
    /// A fold takes a thread and several times its history in memory, and more at once than there
    /// are cores would end no sooner.
    fold_slots: Arc<Semaphore>,
    in_flight: Arc<InFlight>,
    metrics: Arc<Metrics>,
}

impl Proxy {
    /// Checks the settings. Nothing is sent to the upstream yet.
    pub async fn new(settings: Settings) -> Result<Self, Error> {
        settings.config.loop_control.validate(settings.window)?;
        let names = &settings.config.proxy.credential_headers;
        if names.iter().any(|name| HeaderName::try_from(name).is_err()) {
            return Err(Error::Config("credential_headers must list only names of headers".into()));
        }
        let (upstream, gate) = (Upstream::new(&settings.upstream)?, Gate::new(&settings)?);
        // An agent is better served from memory than not at all.
        let (store, secret) = match keeper::open(&settings.store, keeper::FIRST_OPEN_DEADLINE).await
        {
            Ok(Opened { store, secret }) => (Ok(store), secret),
            Err(why) => {
                keeper::report_unopened(&why);
                (Err(why), MemoryStore::new().secret().await?)
            }
        };
        Ok(Self::assemble(settings, upstream, gate, store, secret, Arc::new(Metrics::new())))
    }

    fn with_store(&self, Opened { store, secret }: Opened) -> Self {
        let (settings, upstream) = (self.settings.clone(), self.upstream.clone());
        let (gate, metrics) = (self.gate.clone(), Arc::clone(&self.metrics));
        let proxy = Self::assemble(settings, upstream, gate, Ok(store), secret, metrics);
        Self { in_flight: Arc::clone(&self.in_flight), ..proxy }
    }

    fn assemble(
        settings: Settings,
        upstream: Upstream,
        gate: Gate,
        store: Result<Arc<dyn Store>, String>,
        secret: [u8; 32],
        metrics: Arc<Metrics>,
    ) -> Self {
        let Settings { config, window, summary_model, .. } = settings.clone();
        let unopened = store.as_ref().err().cloned();
        let store = Arc::new(GuardedStore::new(store.ok(), Arc::clone(&metrics)));
        let mut without_model = config.clone();
        without_model.compaction.strategy = Strategy::Ledger;
        Self {
            compactor: Compactor::new(&config),
            ledger: Compactor::new(&without_model),
            fold_settings: fold_settings(&upstream, &config, window),
            callers: Callers::new(secret, &settings),
            verdicts: Verdicts::new(Arc::clone(&store)),
            folds: Folds::new(Arc::clone(&store), secret, &config),
            trails: Trails::new(Arc::clone(&store)),
            windows: Windows::new(Arc::clone(&store), window),
            summaries: Summaries::new(
                Arc::clone(&store),
                summary_model,
                retention::length(config.proxy.retention),
            ),
            memo: Cache::new(REMEMBERED_MESSAGES),
            buffers: Buffers::default(),
            recalls: Semaphore::new(recall::MAX_AT_ONCE),
            fold_slots: Semaphore::new(available_parallelism().map_or(1, usize::from).max(2))
                .into(),
            in_flight: Arc::default(),
            settings,
            unopened,
            upstream,
            gate,
            config,
            store,
            metrics,
        }
    }

    /// The upstream's URL, without any credentials in it.
    pub fn upstream(&self) -> String {
        self.upstream.to_string()
    }

    /// Its thresholds, strategy and `[proxy]` table.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// How long it keeps a new conversation after its last use, unless that is for ever.
    pub fn retention(&self) -> Option<Duration> {
        retention::length(self.config.proxy.retention)
    }

    /// Tells, then or later, whether any request has come.
    pub fn watch_use(&self) -> impl Fn() -> bool + use<> {
        let metrics = Arc::clone(&self.metrics);
        move || metrics.has_requests()
    }

    /// Serves until `shutdown` completes and the replies under way have ended.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let own = listener.local_addr().unwrap_or(SocketAddr::from(([127, 0, 0, 1], 0)));
        let gate = (Arc::new(self.gate.clone().listening_on(own.ip())), Arc::clone(&self.metrics));
        let admits = self.settings.owner.as_ref().map(|owner| owner.admits);
        let admits = move |peer| admits.is_none_or(|admits| admits(peer, own));
        let (replace, current) = watch::channel(Arc::new(self));
        let routes = Router::new().fallback(routes::dispatch).with_state(current);
        let routes = routes.layer(middleware::from_fn_with_state(gate, gate::guard));
        tokio::select! {
            () = connections::serve(listener, admits, routes, shutdown) => {}
            never = keeper::keep(replace) => match never {},
        }
    }
}

/// Stored folds are found by this text, so its form must not change.
fn fold_settings(upstream: &Upstream, config: &Config, window: Option<usize>) -> String {
    let (control, compaction) = (&config.loop_control, &config.compaction);
    let is_simple = compaction.strategy == Strategy::Simple;
    let in_system_role = compaction.summary_role == ctxfold::SummaryRole::System;
    let thresholds = (window, control.compaction_trigger_ratio, control.reserved_context_size);
    let strategy =
        (is_simple, in_system_role, compaction.max_preserved_messages, &compaction.pinned);
    serde_json::json!([upstream.to_string(), thresholds, strategy]).to_string()
}
