//! Naming a conversation's new fold, saving it, and putting off its expiry.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use ctxfold_core::{Fold, History, handle};

use super::guarded_store::{Access, Missed};
use super::{FOLD_OVERHEAD_BYTES, FoldInUse, Seal, Tracked, retention};
use crate::store::{StoredFold, StoredMessage};

impl Tracked {
    /// The handle of a fold that is made now. Every process works out the same one.
    pub fn next_handle(&self) -> String {
        let (lookup, ids) = (self.chain.lookup.as_bytes(), &self.chain.ids);
        let generation = self.next_generation().to_le_bytes();
        handle(&self.store.secret, &[lookup, ids[ids.len() - 1].as_bytes(), &generation])
    }

    /// Takes the fold that was just made. It is in neither the store nor the cache until it is saved.
    pub fn add_fold(&mut self, fold: Arc<Fold>, history: &History) {
        let previous = self.fold.as_deref();
        let parent = previous.and_then(|previous| match previous.is_saved() {
            true => Some(previous.handle.clone()),
            false => previous.parent.clone(),
        });
        // The original is on another thread's heap, and has as much again in spare capacity.
        let stored = fold.to_stored();
        self.fold = Some(Arc::new(FoldInUse {
            fold: Fold::from_stored(history.format(), &stored).map_or(fold, Arc::new),
            handle: self.next_handle(),
            parent,
            generation: self.next_generation(),
            bytes: stored.len() + FOLD_OVERHEAD_BYTES,
            is_saved: false.into(),
            expires: retention::of_new_fold(self.tracker.retention, previous.map(|p| p.expires)),
            renewed: Some(Instant::now()).into(),
        }));
    }

    /// Stores the fold in force with its messages, unless the store has it. If someone else has made
    /// this step's fold first, that one is put in force instead, since a reply may be signed over it.
    pub async fn save(&mut self, history: &mut History) {
        let Some(own) = self.fold.clone().filter(|fold| !fold.is_saved()) else { return };
        let stored = self.to_stored(&own, history);
        let parent = own.parent.as_ref().and_then(|parent| self.tracker.folds.get(parent));
        // Starting one message back shows whether the parent's messages are still there.
        let from = parent.map_or(0, |parent| parent.fold.made_at().saturating_sub(1));
        let outcome = match self.write(&stored, from, history).await {
            Err(Missed::Conflict) => self.write(&stored, 0, history).await,
            outcome => outcome,
        };
        let winner = match outcome {
            Ok(winner) if winner.data != stored.data => self.read(winner, history).unwrap_or(own),
            Ok(_) => {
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

    fn to_stored(&self, own: &FoldInUse, history: &History) -> StoredFold {
        let (chain, len) = (&self.chain, own.fold.made_at());
        // A fold quotes its conversation, so without the messages it must not be readable either.
        let data = match own.fold.to_stored() {
            data if self.tracker.keeps_messages => data,
            data => Seal::new(&chain.scope, history, len).close(&data),
        };
        let mut stored = StoredFold::new(&own.handle, chain.tip(len), history.format(), data);
        (stored.parent, stored.generation) = (own.parent.clone(), own.generation);
        (stored.scope, stored.lookup) = (chain.scope.clone(), Some(chain.lookup.clone()));
        StoredFold { expires: own.expires, ..stored }
    }

    /// Writes a fold with its messages from the position `from` on.
    async fn write(
        &self,
        fold: &StoredFold,
        from: usize,
        history: &History,
    ) -> Result<StoredFold, Missed> {
        let link = |at: usize| {
            let message = history.message(at + 1)?.clone();
            Some(StoredMessage::new(self.chain.tip(at), self.chain.ids[at + 1], message))
        };
        let kept = if self.tracker.keeps_messages { from..fold.tip.len } else { 0..0 };
        let messages = || kept.filter_map(link).collect();
        self.store.call(Access::WriteFold, |store| store.add_fold(fold.clone(), messages())).await
    }
}
