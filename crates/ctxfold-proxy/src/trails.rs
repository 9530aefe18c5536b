//! What one step of a conversation leaves for the next: its fold, and how the provider counted it.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::Meter;
use ctxfold::internal::Cache;
use ctxfold::store::{MessageId, Tip};
use ctxfold_core::Request;

use crate::folds::Chain;
use crate::guarded::GuardedStore;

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
    /// The step's messages.
    pub(crate) tip: Tip,
    pub(crate) fold: Option<String>,
    pub(crate) meter: Meter,
}

impl Trails {
    pub(crate) fn new(store: Arc<GuardedStore>) -> Self {
        Self { store, by_tip: Cache::new(REMEMBERED_STEPS) }
    }

    /// The latest step of this conversation in this process.
    pub(crate) fn own(&self, request: &Request, chain: &Chain) -> Option<Trail> {
        request.ends().find_map(|len| {
            self.by_tip.get(&chain.ids[len]).filter(|trail| trail.lookup == chain.lookup)
        })
    }

    /// The later of our own trail and the stored one, which another replica may have left.
    pub(crate) fn later(own: Option<Trail>, stored: Option<&str>, chain: &Chain) -> Option<Trail> {
        let read = |value| {
            let (len, id, fold, meter): (usize, String, _, _) = serde_json::from_str(value).ok()?;
            let trail = || Trail { lookup: chain.lookup.clone(), tip: chain.tip(len), fold, meter };
            chain.passes(len, &id).then(trail)
        };
        stored.and_then(read).into_iter().chain(own).max_by_key(|trail| trail.tip.len)
    }

    pub(crate) fn leave(&self, trail: Trail) {
        self.by_tip.insert(trail.tip.id, trail);
    }

    /// Where a conversation's trail is stored.
    pub(crate) fn key(request: &Request, chain: &Chain) -> String {
        format!("count {} {}", chain.lookup, chain.first_reply(request, 0))
    }

    /// Without the provider's count, a restart or another replica near the trigger would fold at
    /// another step.
    pub(crate) fn save_in_background(&self, key: String, trail: &Trail) {
        let Trail { tip, fold, meter, .. } = trail;
        let value = serde_json::json!([tip.len, tip.id.to_string(), fold, meter]).to_string();
        self.store.set_fact_in_background(key, value, LIFETIME);
    }
}
