//! Finding a fold when the ids of the messages do not: the client has edited its history, or the model
//! or the window has changed.
//!
//! Each fold is listed under its anchor, a hash of the last few things that were said before it. A fold
//! that is found that way is used only if its outline agrees with the history.

use std::sync::Arc;

use ctxfold_core::{Anchor, Habits, History, MessageId, chain_ids};
use serde::{Deserialize, Serialize};

use super::chain::request_end_after;
use super::last_step::LastStep;
use super::{Access, FoldInUse, Seal, Tracked};

/// How far back anchors are looked for. A view never has this many replies and user's messages.
pub const MAX_ANCHORS: usize = 1500;
/// A user's edit rules out every fold after it, and each takes a read.
const MAX_FOLDS_TRIED: usize = 8;

/// What is listed under an anchor.
#[derive(Serialize, Deserialize)]
pub(super) struct Listed {
    pub(super) handle: String,
    /// The id of the last message that the fold leaves out, as the store has it.
    pub(super) id_at_cut: [u8; 32],
}

/// How the history came to fit a fold that was found by its anchor.
pub(super) struct Edited {
    /// Where the stored messages may go on from, so that the folded ones are not stored again.
    pub(super) stored_start: Option<(usize, MessageId)>,
}

/// One of a history's anchors, with its name.
pub(super) type Named = (Anchor, String);

pub(super) fn fact_key(name: &str) -> String {
    format!("anchor {name}")
}

impl Tracked {
    /// The key for a text about the messages up to `anchor`. If the store is not to hold messages, all
    /// of them are needed to read it.
    pub fn seal_at(&self, history: &History, anchor: &Anchor) -> Seal {
        match self.tracker.keeps_messages {
            true => Seal::at(anchor),
            false => Seal::new(&self.chain.scope, history, anchor.number),
        }
    }

    /// What the client has been seen to do to its history.
    pub fn habits(&self) -> Habits {
        let known = self.fold.as_ref().map(|own| own.fold.habits()).unwrap_or_default();
        known.and(self.habits).and(self.watch.habits())
    }

    /// Puts in force the latest fold that is listed under one of `anchors` and fits `history`. `facts`
    /// has what the store lists under each, if it answered.
    pub(super) async fn adopt_by_anchor(
        &mut self,
        history: &mut History,
        anchors: &[Named],
        facts: Option<Vec<Option<String>>>,
    ) {
        let since = history.fold().map_or(0, |fold| fold.made_at());
        let later = anchors.iter().take_while(|(anchor, _)| anchor.number > since);
        let (mut tried, mut deferred): (Vec<&str>, _) = (Vec::new(), Vec::new());
        for (at, (_, name)) in later.enumerate() {
            let listed = facts
                .as_ref()
                .and_then(|facts| serde_json::from_str(facts.get(at)?.as_ref()?).ok());
            let cached = self
                .tracker
                .folds_by_anchor
                .get(name)
                .and_then(|handle| self.tracker.folds.get(&handle));
            // The store has the last word, unless it is down or has not been told.
            let cached = cached.filter(|fold| !fold.is_saved() || facts.is_none());
            if listed.is_none() && cached.is_none() || tried.contains(&name.as_str()) {
                continue;
            }
            tried.push(name);
            let (found, id_at_cut) = match listed.filter(|_| cached.is_none()) {
                Some(Listed { handle, id_at_cut }) => {
                    (self.load(&handle, history).await, Some(id_at_cut))
                }
                None => (cached, None),
            };
            let places =
                anchors.iter().filter(|(_, other)| other == name).map(|(anchor, _)| anchor.number);
            let places = Vec::from_iter(places);
            match found {
                // Until a habit is plain the conversation is folded anew, which loses its summary. So of
                // the folds that follow no other, the earliest is best.
                Some(found) if found.parent.is_none() => {
                    deferred.push((found, places, id_at_cut));
                }
                Some(found) if self.adopt_edited(&found, history, &places, id_at_cut) => return,
                _ => {}
            }
            if tried.len() == MAX_FOLDS_TRIED {
                break;
            }
        }
        deferred
            .iter()
            .rev()
            .any(|(found, places, id)| self.adopt_edited(found, history, places, *id));
    }

    /// The latest step of this conversation that is found by one of `anchors`. Under another model only
    /// its output cap still holds.
    pub(super) fn step_by_anchor(
        &self,
        history: &History,
        anchors: &[Named],
    ) -> Option<(LastStep, usize)> {
        let at_anchor =
            |(anchor, name): &Named| Some((anchor.number, self.tracker.steps_by_anchor.get(name)?));
        let (number, step) = anchors.iter().find_map(at_anchor)?;
        Some((step, history.len() - request_end_after(history, number)))
    }

    async fn load(&self, handle: &str, history: &History) -> Option<Arc<FoldInUse>> {
        let stored = self.store.call(Access::Read, |store| store.fold(handle)).await.ok()??;
        let cached = self.tracker.folds.get(handle).filter(|fold| fold.is_saved());
        // One that does not open was sealed with messages that have changed since.
        cached.or_else(|| self.open(stored, history)?.ok())
    }

    fn adopt_edited(
        &mut self,
        found: &Arc<FoldInUse>,
        history: &mut History,
        places: &[usize],
        id_at_cut: Option<[u8; 32]>,
    ) -> bool {
        let Some(edited) = found.fold.applied_to_edited(history, places, self.habits()) else {
            return false;
        };
        (*history, self.habits) = edited;
        self.chain.ids = chain_ids(&self.chain.scope, history);
        let stored_start = id_at_cut.map(|id| (found.fold.cut(), MessageId::from_bytes(id)));
        self.edited = Some(Edited { stored_start });
        self.take(Arc::clone(found));
        true
    }
}
