//! What the proxy knows of each model of its upstream. A scope or a beta header can change a model's
//! window, so each of those has its own record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, UNIX_EPOCH};

use ctxfold::internal::GuardedStore;
use ctxfold::{HttpModel, Model};
use ctxfold_core::Cache;
use ctxfold_core::session::{LEARNT_WINDOW_LIFETIME, LearntWindow, SharedModel};

/// Local servers are restarted with other windows.
const LISTING_LIFETIME: Duration = Duration::from_secs(300);
const REMEMBERED_MODELS: usize = 10_000;

pub(crate) struct Models {
    store: Arc<GuardedStore>,
    by_key: Cache<String, Arc<UpstreamModel>>,
}

pub(crate) struct UpstreamModel {
    store: Arc<GuardedStore>,
    /// Where its learnt window is stored.
    pub(crate) window_key: String,
    /// What its sessions learn.
    pub(crate) shared: SharedModel,
    pub(crate) has_replied: AtomicBool,
    /// Whether it refused a summary request in the agent's own form.
    pub(crate) needs_flat_summary: AtomicBool,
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
    pub(crate) fn new(store: Arc<GuardedStore>) -> Self {
        Self { store, by_key: Cache::new(REMEMBERED_MODELS) }
    }

    pub(crate) fn get(&self, key: &str) -> Arc<UpstreamModel> {
        self.by_key.get_or_insert_with(key.into(), || {
            let (window_key, store) = (format!("window {key}"), Arc::clone(&self.store));
            let (shared, has_replied, needs_flat_summary, listed) = Default::default();
            Arc::new(UpstreamModel {
                store,
                window_key,
                shared,
                has_replied,
                needs_flat_summary,
                listed,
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
        let Some(LearntWindow { tokens, expires }) = self.shared.facts().window.take_news() else {
            return;
        };
        tracing::info!(window = tokens, "learnt a window");
        let seconds = expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let (key, value) = (self.window_key.clone(), serde_json::json!([tokens, seconds]));
        self.store.set_fact_in_background(key, value.to_string(), LEARNT_WINDOW_LIFETIME);
    }

    /// Takes what [`UpstreamModel::store_learnt_window`] wrote.
    pub(crate) fn adopt_stored_window(&self, stored: &str) {
        let read = || {
            let (tokens, seconds) = serde_json::from_str(stored).ok()?;
            let expires = UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?;
            Some(LearntWindow { tokens, expires })
        };
        read().into_iter().for_each(|window| self.shared.facts().window.adopt(window));
    }
}
