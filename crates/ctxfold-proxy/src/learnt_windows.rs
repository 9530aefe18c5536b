//! The windows that proxies have learnt, as the store holds them.

use std::time::SystemTime;

use ctxfold::{Store, StoreError};
use ctxfold_core::session::{Evidence, LEARNT_WINDOW_LIFETIME, LearntWindow};
use serde::{Deserialize, Serialize};

pub(crate) const KEY_PREFIX: &str = "window ";

/// One model's learnt window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredWindow {
    /// The upstream's URL, without any credentials.
    pub upstream: String,
    /// The model, as requests name it.
    pub model: String,
    /// Whose requests it holds for.
    pub caller: String,
    /// The window.
    pub learnt: LearntWindow,
}

impl StoredWindow {
    /// What it was learnt from, in a few words.
    pub fn reason(&self) -> &'static str {
        match self.learnt.evidence {
            Evidence::Named => "a refusal named it",
            Evidence::Truncated => "the upstream cut a prompt",
            Evidence::Retried => "a smaller retry succeeded",
            Evidence::Unexplained => "a smaller retry succeeded, after errors with no reason",
        }
    }
}

/// The windows that are in force, by upstream and model.
pub async fn learnt_windows(store: &dyn Store) -> Result<Vec<StoredWindow>, StoreError> {
    let mut windows = Vec::from_iter(in_force(store).await?.into_iter().map(|(_, window)| window));
    windows.sort_by(|a, b| {
        (&a.upstream, &a.model, &a.caller).cmp(&(&b.upstream, &b.model, &b.caller))
    });
    Ok(windows)
}

/// Ends the windows of `model`, or of all models, and says how many. They are stored as expired and not
/// deleted, since that is how proxies that are running hear of it.
pub async fn reset_windows(store: &dyn Store, model: Option<&str>) -> Result<usize, StoreError> {
    let mut windows = in_force(store).await?;
    windows.retain(|(_, window)| model.is_none_or(|model| window.model == model));
    for (key, window) in &mut windows {
        window.learnt.since =
            SystemTime::now().max(window.learnt.since + std::time::Duration::from_millis(1));
        window.learnt.expires = SystemTime::UNIX_EPOCH;
        store.set_fact(key, &serde_json::json!(window).to_string(), LEARNT_WINDOW_LIFETIME).await?;
    }
    Ok(windows.len())
}

async fn in_force(store: &dyn Store) -> Result<Vec<(String, StoredWindow)>, StoreError> {
    let read = |(key, value): (String, String)| {
        Some((key, serde_json::from_str::<StoredWindow>(&value).ok()?))
    };
    let windows = store.facts(KEY_PREFIX).await?.into_iter().filter_map(read);
    Ok(windows.filter(|(_, window)| window.learnt.expires > SystemTime::now()).collect())
}
