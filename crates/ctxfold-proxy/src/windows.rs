//! The window of each route: one model of the upstream, for one scope and one beta header.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use ctxfold::internal::Cache;
use ctxfold::{HttpModel, Meter, Model};

use crate::backoff::Backoff;
use crate::guarded::GuardedStore;

/// Providers raise their limits, and finding one again costs a single refused request.
const LEARNED_LIFETIME: Duration = Duration::from_secs(6 * 3600);
/// Local servers are restarted with other windows.
const LISTING_LIFETIME: Duration = Duration::from_secs(300);
const REMEMBERED_ROUTES: usize = 10_000;

pub(crate) struct Windows {
    store: Arc<GuardedStore>,
    /// The flag's window, for every model.
    pub(crate) given: Option<usize>,
    routes: Cache<String, Arc<Route>>,
}

pub(crate) struct Route {
    /// Where its learnt window is stored.
    pub(crate) key: String,
    store: Arc<GuardedStore>,
    facts: Mutex<Facts>,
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

#[derive(Default)]
pub(crate) struct Facts {
    /// A window that an error showed, and when that stops being believed.
    learned: Option<(usize, SystemTime)>,
    pub(crate) has_replied: bool,
    /// The largest prompt that was accepted.
    pub(crate) largest: usize,
    /// The calibration that new conversations start from.
    pub(crate) meter: Meter,
    /// Whether the provider refused a summary request in the agent's own form.
    pub(crate) needs_flat_summary: bool,
    pub(crate) summary_backoff: Backoff,
}

impl Windows {
    pub(crate) fn new(store: Arc<GuardedStore>, given: Option<usize>) -> Self {
        Self { store, given, routes: Cache::new(REMEMBERED_ROUTES) }
    }

    pub(crate) fn route(&self, key: &str) -> Arc<Route> {
        self.routes.get_or_insert_with(key.into(), || {
            let (key, store) = (format!("window {key}"), Arc::clone(&self.store));
            Arc::new(Route { key, store, facts: Mutex::default(), listed: Default::default() })
        })
    }
}

impl Route {
    pub(crate) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn learned(&self) -> Option<usize> {
        self.facts()
            .learned
            .filter(|(_, expires)| *expires > SystemTime::now())
            .map(|(window, _)| window)
    }

    /// The window in the provider's listing. An old answer is used while a new one is fetched.
    pub(crate) async fn listed(
        self: &Arc<Self>,
        model: impl FnOnce() -> Option<HttpModel>,
    ) -> Option<usize> {
        let mut listed = self.listed.lock().await;
        let had_replied = self.facts().has_replied;
        let now = move |window| Listed { window, at: Instant::now(), had_replied };
        match listed.filter(|old| old.window.is_some() || old.had_replied == had_replied) {
            Some(Listed { window, at, .. }) if at.elapsed() < LISTING_LIFETIME => window,
            Some(Listed { window, .. }) => {
                *listed = Some(now(window));
                let (route, model) = (Arc::clone(self), model()?);
                tokio::spawn(async move {
                    let window = model.window().await.or(window);
                    *route.listed.lock().await = Some(now(window));
                });
                window
            }
            None => listed.insert(now(model()?.window().await)).window,
        }
    }

    pub(crate) fn learn(&self, window: usize) {
        let expires = SystemTime::now() + LEARNED_LIFETIME;
        let mut facts = self.facts();
        (facts.learned, facts.largest) = (Some((window, expires)), facts.largest.min(window));
        let value = serde_json::json!([window, seconds(expires)]).to_string();
        self.store.set_fact_in_background(self.key.clone(), value, LEARNED_LIFETIME);
    }

    /// Notes a prompt that the provider read whole. One above a learned window raises that.
    pub(crate) fn accepted(&self, tokens: usize) {
        if self.learned().is_some_and(|window| tokens > window) {
            self.learn(tokens);
        }
        let mut facts = self.facts();
        facts.largest = facts.largest.max(tokens);
    }

    /// Takes the stored window if it was learnt later than ours.
    pub(crate) fn hear(&self, stored: Option<String>) {
        let stored = stored.and_then(|value| serde_json::from_str::<(usize, f64)>(&value).ok());
        let mut facts = self.facts();
        let own = facts.learned.map_or(0.0, |(_, expires)| seconds(expires));
        if let Some((window, expires)) =
            stored.filter(|(window, expires)| *window > 0 && *expires > own)
        {
            let expires = Duration::try_from_secs_f64(expires)
                .ok()
                .and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
            facts.learned = expires.map(|expires| (window, expires));
        }
    }
}

/// The window to remember after one request had to fit `needed` where the provider `named` more. A
/// tokenizer can put our count off by a quarter; beyond that it was something in that request.
pub(crate) fn window_for_others(needed: usize, named: usize) -> usize {
    if needed >= named / 4 * 3 { needed } else { named }
}

fn seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64())
}
