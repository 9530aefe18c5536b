//! ctxfold's proxy. An agent resends its whole history, and the provider gets the view.
//!
//! Use it through `ctxfold serve`. This crate's interface serves that command, and may change in
//! any release.

mod body;
mod caller;
mod exchange;
mod folds;
mod guarded;
mod inflight;
mod lessons;
mod metrics;
mod refusal;
mod reply;
mod routes;
mod step;
mod summaries;
mod trails;
mod upstream;
mod windows;

use std::sync::Arc;

use axum::Router;
use axum::serve::ListenerExt;
use ctxfold::{Compactor, Config, Error, MemoryStore, Model, Store, Strategy};
use ctxfold_core::{Memo, Noted};
use quick_cache::sync::Cache;
use tokio::net::TcpListener;

use crate::caller::Callers;
use crate::folds::Folds;
use crate::guarded::GuardedStore;
use crate::inflight::InFlight;
use crate::metrics::Metrics;
use crate::summaries::Summaries;
use crate::trails::Trails;
use crate::upstream::Upstream;
use crate::windows::Windows;

/// What is remembered of a message takes about 300 bytes.
const REMEMBERED_MESSAGES: usize = 150_000;

/// What a proxy is made from.
pub struct Settings {
    /// The provider's base URL, with or without `/v1`.
    pub upstream: String,
    /// The thresholds, the strategy and the `[proxy]` table.
    pub config: Config,
    /// The window of every model. Unset, it is found for each.
    pub window: Option<usize>,
    /// Where folds are kept. With none they last as long as the process, which `/healthz` reports.
    pub store: Option<Arc<dyn Store>>,
    /// A model that writes the summaries in place of the upstream's.
    pub summary_model: Option<Arc<dyn Model>>,
}

/// A proxy for one upstream.
pub struct Proxy {
    upstream: Upstream,
    config: Config,
    /// The configured strategy, and the one that needs no model.
    compactor: Compactor,
    ledger: Compactor,
    /// All that a fold depends on beside its scope, its model and its messages.
    fold_settings: String,
    callers: Callers,
    store: Arc<GuardedStore>,
    folds: Folds,
    trails: Trails,
    windows: Windows,
    summaries: Summaries,
    memo: MessageMemo,
    in_flight: Arc<InFlight>,
    metrics: Arc<Metrics>,
}

struct MessageMemo(Cache<[u8; 32], Noted>);

impl Proxy {
    /// Checks the settings. Nothing is sent to the upstream yet.
    pub async fn new(settings: Settings) -> Result<Self, Error> {
        let Settings { upstream, config, window, store, summary_model } = settings;
        config.loop_control.validate(window)?;
        let upstream = Upstream::new(&upstream)?;
        let metrics = Arc::new(Metrics::new());
        let is_durable = store.is_some();
        let store = store.unwrap_or_else(|| Arc::new(MemoryStore::new()));
        let secret = store.secret().await?;
        let store = Arc::new(GuardedStore::new(store, is_durable, Arc::clone(&metrics)));

        let mut without_model = config.clone();
        without_model.compaction.strategy = Strategy::Ledger;
        Ok(Self {
            compactor: Compactor::new(&config),
            ledger: Compactor::new(&without_model),
            fold_settings: fold_settings(&upstream, &config, window),
            callers: Callers::new(secret, config.proxy.shared),
            folds: Folds::new(Arc::clone(&store), secret),
            trails: Trails::new(Arc::clone(&store)),
            windows: Windows::new(Arc::clone(&store), window),
            summaries: Summaries::new(Arc::clone(&store), summary_model),
            memo: MessageMemo(Cache::new(REMEMBERED_MESSAGES)),
            in_flight: Arc::default(),
            upstream,
            config,
            store,
            metrics,
        })
    }

    /// The upstream's URL, without any credentials in it.
    pub fn upstream(&self) -> String {
        self.upstream.to_string()
    }

    /// Tells, then or later, whether any request has come.
    pub fn watch_use(&self) -> impl Fn() -> bool + use<> {
        let metrics = Arc::clone(&self.metrics);
        move || metrics.has_requests()
    }

    /// Serves until `shutdown` completes and the replies under way have ended.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let routes = Router::new().fallback(routes::dispatch).with_state(Arc::new(self));
        axum::serve(listener, routes).with_graceful_shutdown(shutdown).await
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

impl Memo for MessageMemo {
    fn get(&self, key: &[u8; 32]) -> Option<Noted> {
        self.0.get(key)
    }

    fn put(&self, key: [u8; 32], noted: Noted) {
        self.0.insert(key, noted);
    }
}
