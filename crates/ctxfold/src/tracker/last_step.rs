//! What the last step of a conversation leaves for the next one.

use std::sync::Arc;
use std::time::Duration;

use ctxfold_core::MessageId;
use ctxfold_core::session::{Carried, Session};

use super::{Chain, GuardedStore, Tracker};

/// By then the provider's prompt cache is gone, so a fold at another step costs nothing.
const STORED_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// One step that was sent.
#[derive(Clone)]
pub struct LastStep {
    pub(super) lookup: String,
    /// How many messages it had.
    pub len: usize,
    /// The handle of its fold.
    pub(super) fold: Option<String>,
    pub(super) carried: Carried,
}

/// A step that is over but for its reply, which may still bring a count.
pub struct StepEnding {
    pub(super) tracker: Arc<Tracker>,
    pub(super) store: Arc<GuardedStore>,
    /// Where to store it, unless this very view was sent before.
    pub(super) key: Option<String>,
    /// The id of its last message.
    pub(super) id: MessageId,
    pub(super) step: LastStep,
}

impl LastStep {
    /// The step that another process stored, if it is one of this chain's.
    pub(super) fn from_stored(value: &str, chain: &Chain) -> Option<Self> {
        let (len, id, fold, meter): (usize, String, _, _) = serde_json::from_str(value).ok()?;
        let (lookup, carried) = (chain.lookup.clone(), Carried { meter, ..Carried::default() });
        (chain.ids.get(len)?.to_string() == id).then_some(Self { lookup, len, fold, carried })
    }
}

impl StepEnding {
    /// Leaves what `session` carries for the next step in this process.
    pub fn remember(&self, session: &mut Session) {
        let mut step = LastStep { carried: *session.carried(), ..self.step.clone() };
        // If one step had views of several sizes, a count that comes later could be of any of them.
        if let Some(twin) = self.tracker.steps.get(&self.id).filter(|twin| twin.fold == step.fold) {
            step.carried.sent.take_if(|size| Some(*size) != twin.carried.sent);
        }
        self.tracker.steps.insert(self.id, step);
    }

    /// Leaves the count for other processes, which would otherwise fold at another step. Each costs
    /// a write, so only one near the trigger is stored.
    pub fn store_in_background(&self, session: &mut Session) {
        if let Some(key) = self.key.clone().filter(|_| session.is_near_trigger()) {
            let (LastStep { len, fold, .. }, meter) = (&self.step, session.carried().meter);
            let value = serde_json::json!([len, self.id.to_string(), fold, meter]).to_string();
            self.store.set_fact_in_background(key, value, STORED_LIFETIME);
        }
    }
}
