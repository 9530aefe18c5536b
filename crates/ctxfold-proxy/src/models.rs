//! What the proxy knows of each model of its upstream. A scope or a beta header can change a model's
//! window, so each of those has its own record.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ctxfold::internal::GuardedStore;
use ctxfold::internal::Price;
use ctxfold::{HttpModel, Model};
use ctxfold_core::Cache;
use ctxfold_core::session::{LEARNT_WINDOW_LIFETIME, SharedModel};

use crate::learnt_windows::{KEY_PREFIX, StoredWindow};

/// Local servers are restarted with other windows.
const LISTING_LIFETIME: Duration = Duration::from_secs(300);
/// No more of a model's name is logged or stored, since a caller can send any.
const MAX_NAME_CHARS: usize = 80;
const REMEMBERED_MODELS: usize = 10_000;

pub(crate) struct Models {
    store: Arc<GuardedStore>,
    upstream: Arc<str>,
    by_key: Cache<String, Arc<UpstreamModel>>,
}

pub(crate) struct UpstreamModel {
    store: Arc<GuardedStore>,
    upstream: Arc<str>,
    pub(crate) name: String,
    scope: String,
    /// Where its learnt window is stored.
    pub(crate) window_key: String,
    /// What its sessions learn.
    pub(crate) shared: SharedModel,
    pub(crate) has_replied: AtomicBool,
    /// Whether it refused a summary request in the agent's own form.
    pub(crate) needs_flat_summary: AtomicBool,
    /// Whether it takes a stream that asks for usage, once that is known.
    pub(crate) gives_usage: OnceLock<bool>,
    /// What its tokens cost, once that was needed.
    pub(crate) price: OnceLock<Option<Price>>,
    /// The window that the user was last told is too small.
    pub(crate) told_too_small: AtomicUsize,
    /// Held while the provider is asked, so that it is asked once.
    listed: tokio::sync::Mutex<Option<Listed>>,
}

#[derive(Clone, Copy)]
struct Listed {
    window: Option<usize>,
    at: Instant,
    /// Ollama and LM Studio load a model on its first call, and only then know its window.
    had_replied: bool,
}

impl Models {
    pub(crate) fn new(store: Arc<GuardedStore>, upstream: &str) -> Self {
        Self { store, upstream: upstream.into(), by_key: Cache::new(REMEMBERED_MODELS) }
    }

    pub(crate) fn get(&self, key: &str, name: &str, scope: &str) -> Arc<UpstreamModel> {
        self.by_key.get_or_insert_with(key.into(), || {
            Arc::new(UpstreamModel {
                store: Arc::clone(&self.store),
                upstream: Arc::clone(&self.upstream),
                name: name.chars().take(MAX_NAME_CHARS).collect(),
                scope: scope.into(),
                window_key: format!("{KEY_PREFIX}{key}"),
                shared: SharedModel::default(),
                has_replied: false.into(),
                needs_flat_summary: false.into(),
                gives_usage: OnceLock::new(),
                price: OnceLock::new(),
                told_too_small: 0.into(),
                listed: None.into(),
            })
        })
    }
}

impl UpstreamModel {
    /// The window in the provider's listing. An old answer is used while a new one is fetched.
    pub(crate) async fn listed_window(
        self: &Arc<Self>,
        model: impl FnOnce() -> HttpModel,
    ) -> Option<usize> {
        let mut listed = self.listed.lock().await;
        let had_replied = self.has_replied.load(Ordering::Relaxed);
        let now = move |window| Listed { window, at: Instant::now(), had_replied };
        match listed.filter(|old| old.window.is_some() || old.had_replied == had_replied) {
            Some(Listed { window, at, .. }) if at.elapsed() < LISTING_LIFETIME => window,
            Some(Listed { window, .. }) => {
                *listed = Some(now(window));
                let (this, model) = (Arc::clone(self), model());
                tokio::spawn(async move {
                    let window = model.window().await.or(window);
                    *this.listed.lock().await = Some(now(window));
                });
                window
            }
            None => listed.insert(now(model().window().await)).window,
        }
    }

    /// Tells other replicas of a window that a session has just learnt.
    pub(crate) fn store_learnt_window(&self) {
        let Some(learnt) = self.shared.facts().window.take_news() else { return };
        let (upstream, model, caller) =
            (self.upstream.to_string(), self.name.clone(), self.scope.clone());
        let window = StoredWindow { upstream, model, caller, learnt };
        tracing::info!(window = learnt.tokens, model = ?self.name, reason = window.reason(), "learnt a window");
        // It is kept past its expiry, so that a restart does not forget how often it was found.
        let (key, value) = (self.window_key.clone(), serde_json::json!(window).to_string());
        self.store.set_fact_in_background(key, value, LEARNT_WINDOW_LIFETIME);
    }

    /// Takes what [`UpstreamModel::store_learnt_window`] wrote.
    pub(crate) fn adopt_stored_window(&self, stored: &str) {
        if let Ok(StoredWindow { learnt, .. }) = serde_json::from_str(stored) {
            self.shared.facts().window.adopt(learnt);
        }
    }
}
