//! What the last step of a conversation leaves for the next one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ctxfold_core::session::{Carried, Session};
use ctxfold_core::{Habits, MessageId, Threshold, Watch};

use super::{Chain, GuardedStore, Tracker};

/// A session may be resumed weeks later, and only its last step shows that the prompt cache has expired.
const TIMED_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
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
    /// What its client had been seen to do.
    pub(super) seen: (Habits, Watch),
}

/// A step that is over but for its reply, which may still bring a count.
pub struct StepEnding {
    pub(super) tracker: Arc<Tracker>,
    pub(super) store: Arc<GuardedStore>,
    /// Where to store it, unless this very view was sent before.
    pub(super) key: Option<String>,
    /// The id of its last message, unless its fold was made from another version of its history.
    pub(super) id: Option<MessageId>,
    /// The name of its last anchor, by which the next step finds it if the client edits its history.
    pub(super) anchor: Option<String>,
    pub(super) step: LastStep,
}

impl LastStep {
    /// The step that another process stored, if it is one of this chain's.
    pub(super) fn from_stored(value: &str, chain: &Chain) -> Option<Self> {
        let (len, id, fold, meter, sent_at): (usize, String, _, _, Option<SystemTime>) =
            serde_json::from_str(value).ok()?;
        let (lookup, carried) =
            (chain.lookup.clone(), Carried { meter, sent_at, ..Carried::default() });
        (chain.ids.get(len)?.to_string() == id).then_some(Self {
            lookup,
            len,
            fold,
            carried,
            seen: Default::default(),
        })
    }
}

impl StepEnding {
    /// Leaves what `session` carries for the next step in this process.
    pub fn remember(&self, session: &mut Session) {
        let mut step = LastStep { carried: *session.carried(), ..self.step.clone() };
        // If one step had views of several sizes, a count that comes later could be of any of them.
        let twin = self.id.and_then(|id| self.tracker.steps.get(&id));
        if let Some(twin) = twin.filter(|twin| twin.fold == step.fold) {
            step.carried.sent.take_if(|size| Some(*size) != twin.carried.sent);
        }
        if let Some(anchor) = &self.anchor {
            self.tracker.steps_by_anchor.insert(anchor.clone(), step.clone());
        }
        if let Some(id) = self.id {
            self.tracker.steps.insert(id, step);
        }
    }

    /// Leaves the count for other processes, which would otherwise fold at another step. Each costs
    /// a write, so only one that can decide that is stored.
    pub fn store_in_background(&self, session: &mut Session) {
        if let Some((key, id)) =
            self.key.clone().zip(self.id).filter(|_| session.is_worth_storing())
        {
            let (LastStep { len, fold, .. }, meter) = (&self.step, session.carried().meter);
            let lifetime = if session.budget().first_threshold() == Some(Threshold::Size) {
                TIMED_LIFETIME
            } else {
                STORED_LIFETIME
            };
            let value =
                serde_json::json!([len, id.to_string(), fold, meter, session.carried().sent_at])
                    .to_string();
            self.store.set_fact_in_background(key, value, lifetime);
        }
    }
}
