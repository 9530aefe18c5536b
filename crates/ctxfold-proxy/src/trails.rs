//! What one step of a conversation leaves for the next: its fold, and how the provider counted it.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::Meter;
use ctxfold::store::{MessageId, Tip};
use ctxfold_core::Request;
use quick_cache::sync::Cache;

use crate::folds::Chain;
use crate::guarded::{GuardedStore, READ_DEADLINE};

const REMEMBERED_STEPS: usize = 30_000;
/// By then the provider's prompt cache is gone, so an early fold costs nothing.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Trails {
    store: Arc<GuardedStore>,
    by_tip: Cache<MessageId, Trail>,
}

#[derive(Clone)]
pub(crate) struct Trail {
    pub(crate) lookup: String,
    pub(crate) fold: Option<String>,
    pub(crate) meter: Meter,
}

impl Trails {
    pub(crate) fn new(store: Arc<GuardedStore>) -> Self {
        Self { store, by_tip: Cache::new(REMEMBERED_STEPS) }
    }

    /// The latest step of this conversation in this process, or else the one in the store.
    pub(crate) async fn find(&self, request: &Request, chain: &Chain) -> Option<Trail> {
        let own = request.ends().find_map(|len| {
            self.by_tip.get(&chain.ids[len]).filter(|trail| trail.lookup == chain.lookup)
        });
        if own.is_some() {
            return own;
        }
        let key = Self::key(request, chain);
        let value = self.store.call(READ_DEADLINE, |store| store.fact(&key)).await.ok()??;
        let (len, id, fold, meter): (usize, String, _, _) = serde_json::from_str(&value).ok()?;
        chain.passes(len, &id).then(|| Trail { lookup: chain.lookup.clone(), fold, meter })
    }

    pub(crate) fn leave(&self, tip: Tip, trail: Trail) {
        self.by_tip.insert(tip.id, trail);
    }

    /// Where a conversation's trail is stored.
    pub(crate) fn key(request: &Request, chain: &Chain) -> String {
        format!("count {} {}", chain.lookup, chain.first_reply(request, 0))
    }

    /// Without the provider's count, a restart near the trigger would fold at another step.
    pub(crate) fn save_in_background(&self, key: String, tip: Tip, trail: &Trail) {
        let store = Arc::clone(&self.store);
        let value =
            serde_json::json!([tip.len, tip.id.to_string(), trail.fold, trail.meter]).to_string();
        tokio::spawn(async move {
            store.call(READ_DEADLINE, |store| store.set_fact(&key, &value, LIFETIME)).await
        });
    }
}
