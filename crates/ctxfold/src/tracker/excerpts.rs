//! Keeping a conversation's excerpts from step to step, and from process to process.
//!
//! They are stored, not worked out again, since the same search need not give the same bytes: the room
//! depends on what the provider has reported, and a client may blank the results that were quoted.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ctxfold_core::recall::{PassageIndex, add_excerpts, users_words};
use ctxfold_core::session::ExcerptOrder;
use ctxfold_core::{Excerpts, Fold, History};

use super::{Access, Seal, Tracked, Tracker};
use crate::store::{FoldQuery, excerpts_key};

/// What cached excerpts take beside their text: the key, the cache's links and the table's slack.
const OVERHEAD_BYTES: usize = 512;
/// The least that an index counts for. A small one takes several times what its contents do, and
/// in a soak such indexes held over 100 MiB. It is also the quickest to build again.
const LEAST_INDEX_BYTES: usize = 64 << 10;

impl Tracked {
    /// The work that an order asks for. It only computes, and may take long the first time.
    pub fn excerpt_search(
        &mut self,
        order: ExcerptOrder,
        history: &History,
    ) -> impl FnOnce(&mut History) + use<> {
        self.excerpted = Some(order.position);
        let (tracker, conversation) =
            (Arc::clone(&self.tracker), self.chain.first_reply(history, 0));
        move |history| {
            let shared = tracker.indexes.get(&conversation).unwrap_or_default();
            let mut index = shared.lock().unwrap_or_else(PoisonError::into_inner);
            add_excerpts(history, &mut index, order.position, order.tokens);
            tracker.indexes.insert_weighing(
                conversation,
                Arc::clone(&shared),
                index.bytes().max(LEAST_INDEX_BYTES),
            );
        }
    }

    /// Keeps the excerpts that this step has added. Call it before the reply is handed on, so that whoever
    /// gets the next request finds them.
    pub async fn save_excerpts(&mut self, history: &History) {
        let Some((position, fold)) = self.excerpted.take().zip(self.fold.as_ref()) else { return };
        let place = history.excerpt_places().into_iter().find(|place| place.position == position);
        let Some((place, excerpts)) = place.zip(history.excerpts_at(position)) else { return };
        let key = excerpts_key(&self.store.secret, &fold.handle, &place);
        if fold.is_saved() && !excerpts.text().is_empty() {
            let value = match self.tracker.keeps_messages {
                true => excerpts.text().into(),
                false => self.seal(history).close(excerpts.text()),
            };
            // They go when their fold does.
            let claim = self
                .store
                .call(Access::WriteFact, |store| store.claim(&key, &value, Duration::MAX));
            // Another process was first with this very request, and the next step reads what it stored.
            if claim.await == Ok(false) {
                return;
            }
        }
        self.tracker.remember_excerpts(key, excerpts.clone());
    }

    /// Shows the excerpts that earlier steps have shown. The store is asked only about messages that this
    /// process has not seen.
    pub(super) async fn load_excerpts(&self, history: &mut History) {
        let Some(fold) = &self.fold else { return };
        let (mut unknown, mut query) = (Vec::new(), FoldQuery::default());
        for place in history.excerpt_places() {
            let key = excerpts_key(&self.store.secret, &fold.handle, &place);
            match self.tracker.excerpts.get(&key) {
                Some(excerpts) => history.show_excerpts(place.position, excerpts),
                None if users_words(history, place.position).is_none() => {
                    self.tracker.remember_excerpts(key, Excerpts::default())
                }
                None => {
                    unknown.push(place);
                    query.facts.push(key);
                }
            }
        }
        if unknown.is_empty() {
            return;
        }
        let Ok(found) = self.store.call(Access::Read, |store| store.find_fold(&query)).await else {
            return;
        };
        let mut values = found.facts.into_iter();
        for (place, key) in unknown.into_iter().zip(query.facts) {
            let text =
                values.next().flatten().and_then(|value| Seal::open(value, || self.seal(history)));
            // A message that was answered without excerpts gets none later.
            let is_answered = place.position < history.newest();
            if let Some(text) = text.or(is_answered.then(String::new)) {
                let excerpts = Excerpts::from_text(&text);
                history.show_excerpts(place.position, excerpts.clone());
                self.tracker.remember_excerpts(key, excerpts);
            }
        }
    }

    /// The fold's own key.
    fn seal(&self, history: &History) -> Seal {
        Seal::new(&self.chain.scope, history, history.fold().map_or(0, Fold::made_at))
    }
}

impl Tracker {
    fn remember_excerpts(&self, key: String, excerpts: Excerpts) {
        let bytes = excerpts.text().len() + OVERHEAD_BYTES;
        self.excerpts.insert_weighing(key, excerpts, bytes);
    }
}

/// The index of a conversation, which its forks share.
pub(super) type SharedIndex = Arc<Mutex<PassageIndex>>;
