//! Naming a conversation's new fold, saving it, and putting off its expiry.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use ctxfold_core::{Fold, History, MessageId, handle};

use super::anchors::{self, Listed};
use super::guarded_store::{Access, Missed};
use super::{EDITED, FOLD_OVERHEAD_BYTES, FoldInUse, Seal, Tracked, retention};
use crate::store::{StoredFold, StoredMessage, Tip};

/// No request has this lookup, so what is stored under it is only ever recalled.
const ARCHIVE: &str = "archive";

impl Tracked {
    /// The handle of a fold that is made now. Every process works out the same one.
    pub fn next_handle(&self) -> String {
        self.handle_at(self.next_generation())
    }

    /// Takes the fold that was just made. It is in neither the store nor the cache until it is saved.
    pub fn add_fold(&mut self, fold: Arc<Fold>, history: &History) {
        let mut fold = Arc::unwrap_or_clone(fold);
        let anchor = fold.add_outline(history, self.habits());
        let anchor = anchor.map(|anchor| self.chain.anchor_name(&self.store.secret, &anchor));
        self.fold =
            Some(Arc::new(FoldInUse { anchor, ..self.unsaved(fold, self.next_handle(), history) }));
    }

    /// Stores all of `history` without folding it, and gives the handle to recall it by.
    pub async fn archive(&self, history: &History) -> Option<String> {
        let name = handle(&self.store.secret, &[ARCHIVE.as_bytes(), self.next_handle().as_bytes()]);
        let own = self.unsaved(Fold::of_nothing(&name, history.len()), name, history);
        let own = FoldInUse { lookup: ARCHIVE.into(), ..own };
        self.write(&own, history).await.ok().map(|_| own.handle)
    }

    /// Stores the fold in force with its messages, unless the store has it. If someone else has made
    /// this step's fold first, that one is put in force instead, since a reply may be signed over it.
    pub async fn save(&mut self, history: &mut History) {
        // One that was made from another version of the history waits for the next fold to replace it.
        let is_of_history = |own: &Arc<FoldInUse>| {
            self.edited.is_none() || own.handle == self.handle_at(own.generation)
        };
        let Some(own) = self.fold.clone().filter(|own| !own.is_saved() && is_of_history(own))
        else {
            return;
        };
        let winner = match self.write(&own, history).await {
            Ok(Some(winner)) => self.read(winner, history).unwrap_or(own),
            Ok(None) => {
                own.is_saved.store(true, Ordering::Relaxed);
                own
            }
            Err(_) => self.tracker.folds.get_or_insert_with(own.handle.clone(), || own),
        };
        // Only a fork needs the parent again, and it can read it from the store.
        winner
            .parent
            .iter()
            .filter(|_| winner.is_saved())
            .for_each(|old| self.tracker.folds.remove(old));
        self.adopt(winner, history);
    }

    /// Puts this step's fold in force if someone else has stored it. False if nobody has.
    pub async fn load_next(&mut self, history: &mut History) -> bool {
        let handle = self.next_handle();
        let stored = self.store.call(Access::Read, |store| store.fold(&handle)).await;
        let fold = stored.ok().flatten().and_then(|stored| self.read(stored, history));
        fold.is_some_and(|fold| self.adopt(fold, history))
    }

    /// The write that tells the store that the fold is in use, unless it was told lately.
    pub fn renewal(&self) -> Option<impl Future<Output = ()> + use<>> {
        let (fold, chosen) =
            (self.fold.as_ref().filter(|fold| fold.is_saved())?, self.tracker.retention);
        let mut renewed = fold.renewed.lock().unwrap_or_else(PoisonError::into_inner);
        if renewed.is_some_and(|at| at.elapsed() < retention::renewal_interval(chosen)) {
            return None;
        }
        *renewed = Some(Instant::now());
        let (store, handle) = (Arc::clone(&self.store), fold.handle.clone());
        let expires = retention::from_now(chosen);
        Some(async move {
            let _ = store.call(Access::WriteFact, |store| store.renew_fold(&handle, expires)).await;
        })
    }

    fn next_generation(&self) -> u32 {
        let replaced =
            self.fold.as_ref().filter(|own| own.fold.made_at() + 1 == self.chain.ids.len());
        replaced.map_or(0, |replaced| replaced.generation + 1)
    }

    fn handle_at(&self, generation: u32) -> String {
        let (lookup, ids) = (self.chain.lookup.as_bytes(), &self.chain.ids);
        handle(
            &self.store.secret,
            &[lookup, ids[ids.len() - 1].as_bytes(), &generation.to_le_bytes()],
        )
    }

    /// `fold` as the one that follows the fold in force.
    fn unsaved(&self, fold: Fold, handle: String, history: &History) -> FoldInUse {
        let previous = self.fold.as_deref();
        let parent = previous.and_then(|previous| match previous.is_saved() {
            true => Some(previous.handle.clone()),
            false => previous.parent.clone(),
        });
        // The original is on another thread's heap, and has as much again in spare capacity.
        let stored = fold.to_stored();
        FoldInUse {
            fold: Arc::new(Fold::from_stored(history.format(), &stored).unwrap_or(fold)),
            handle,
            lookup: self.chain.lookup.clone(),
            anchor: None,
            parent,
            generation: self.next_generation(),
            bytes: stored.len() + FOLD_OVERHEAD_BYTES,
            is_saved: false.into(),
            expires: retention::of_new_fold(self.tracker.retention, previous.map(|p| p.expires)),
            renewed: Some(Instant::now()).into(),
        }
    }

    /// Writes a fold with the messages that are new since its parent, or with all if the parent's are
    /// gone. Gives the fold that had its handle already, if that is another.
    async fn write(
        &self,
        own: &FoldInUse,
        history: &History,
    ) -> Result<Option<StoredFold>, Missed> {
        let parent = own.parent.as_ref().and_then(|parent| self.tracker.folds.get(parent));
        let start = match &self.edited {
            Some(edited) => edited.stored_start,
            // Starting one message back shows whether the parent's messages are still there.
            None => parent
                .map(|parent| parent.fold.made_at().saturating_sub(1))
                .map(|at| (at, self.chain.ids[at])),
        };
        let root = (0, self.chain.ids[0]);
        match self.write_from(own, start.unwrap_or(root), history).await {
            Err(Missed::Conflict) => self.write_from(own, root, history).await,
            outcome => outcome,
        }
    }

    /// Writes a fold with its messages from the position `from` on, after the stored one with this id.
    async fn write_from(
        &self,
        own: &FoldInUse,
        (from, id): (usize, MessageId),
        history: &History,
    ) -> Result<Option<StoredFold>, Missed> {
        let (chain, len) = (&self.chain, own.fold.made_at());
        let (mut tip, mut id_at_cut, mut messages) = (Tip { id, len: from }, id, Vec::new());
        for message in (from + 1..=len).filter_map(|number| history.message(number)) {
            let stored = StoredMessage::new(tip, tip.id.then(message), message.clone());
            tip = stored.tip;
            id_at_cut = if tip.len == own.fold.cut() { tip.id } else { id_at_cut };
            messages.extend(self.tracker.keeps_messages.then_some(stored));
        }
        let is_exact = tip.id == chain.ids[len];
        // A fold quotes its conversation, so without the messages it must not be readable either.
        let data = match own.fold.to_stored() {
            data if self.tracker.keeps_messages => data,
            data => Seal::new(&chain.scope, history, len).close(&data),
        };
        let mut stored = StoredFold::new(&own.handle, tip, history.format(), data);
        (stored.parent, stored.generation) = (own.parent.clone(), own.generation);
        (stored.scope, stored.expires) = (chain.scope.clone(), own.expires);
        stored.lookup = Some(format!("{}{}", if is_exact { "" } else { EDITED }, own.lookup));
        let winner = self
            .store
            .call(Access::WriteFold, |store| store.add_fold(stored.clone(), messages))
            .await?;

        if let Some(anchor) = own.anchor.as_ref().filter(|_| winner.data == stored.data) {
            let id_at_cut =
                *if is_exact { &chain.ids[own.fold.cut()] } else { &id_at_cut }.as_bytes();
            let value =
                serde_json::json!(Listed { handle: own.handle.clone(), id_at_cut }).to_string();
            let (key, lifetime) =
                (anchors::fact_key(anchor), retention::of_listing(self.tracker.retention));
            let _ = self
                .store
                .call(Access::WriteFact, |store| store.set_fact(&key, &value, lifetime))
                .await;
        }
        Ok(Some(winner).filter(|winner| winner.data != stored.data))
    }
}
