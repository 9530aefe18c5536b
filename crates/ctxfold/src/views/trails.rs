//! What each step leaves for the next, in bounded memory. Whatever was used longest ago is
//! forgotten first, which costs its conversation one more fold.

use std::sync::Arc;

use ctxfold_core::{Fold, MessageId, Meter, ViewSize};

use crate::cache::Cache;

const REMEMBERED_STEPS: usize = 50_000;
const FOLD_BYTES: usize = 48 << 20;

#[derive(Clone, Copy, Default)]
pub(super) struct Trail {
    /// The serial number of the fold in force.
    pub(super) fold: Option<u64>,
    pub(super) meter: Meter,
    /// The size of the view, unless this step had views of several sizes.
    pub(super) sent: Option<ViewSize>,
}

pub(super) struct Trails {
    by_tip: Cache<MessageId, Trail>,
    folds: Cache<u64, Arc<Fold>>,
    serial: u64,
}

impl Default for Trails {
    fn default() -> Self {
        Self::new(REMEMBERED_STEPS, FOLD_BYTES)
    }
}

impl Trails {
    fn new(steps: usize, fold_bytes: usize) -> Self {
        Self { by_tip: Cache::new(steps), folds: Cache::new(fold_bytes), serial: 0 }
    }

    /// The latest step along a chain: how many messages it had, its trail and its fold.
    pub(super) fn find(&self, ids: &[MessageId]) -> (usize, Trail, Option<Arc<Fold>>) {
        let at = |len: usize| Some((len, self.by_tip.get(&ids[len])?));
        let (len, mut trail) = (1..ids.len()).rev().find_map(at).unwrap_or_default();
        let fold = self.fold(trail.fold);
        if fold.is_none() && trail.fold.take().is_some() {
            trail.meter.rewritten();
            trail.sent = None;
        }
        (len, trail, fold)
    }

    /// Records a step, with the fold that it `made`. If another caller has folded at this very
    /// step meanwhile, that fold stands and is returned, since a reply may be signed over its text.
    pub(super) fn leave(
        &mut self,
        tip: MessageId,
        mut trail: Trail,
        made: Option<Arc<Fold>>,
    ) -> Option<Arc<Fold>> {
        if let Some(known) = self.by_tip.get(&tip) {
            if let Some(fold) = self.fold(known.fold).filter(|_| known.fold != trail.fold) {
                return Some(fold);
            }
            trail.sent = trail.sent.filter(|_| known.sent == trail.sent);
        }
        if let Some(fold) = made {
            trail.fold = Some(self.keep(fold));
            trail.meter.rewritten();
        }
        self.by_tip.insert(tip, trail);
        None
    }

    fn fold(&self, serial: Option<u64>) -> Option<Arc<Fold>> {
        self.folds.get(&serial?)
    }

    fn keep(&mut self, fold: Arc<Fold>) -> u64 {
        let bytes = fold.to_stored().len();
        self.serial += 1;
        self.folds.insert_weighing(self.serial, fold, bytes);
        self.serial
    }
}

#[cfg(test)]
mod tests {
    use ctxfold_core::Format;

    use super::*;

    fn fold() -> Arc<Fold> {
        let stored = r#"{"folded":1,"cut":1,"made_at":1,"carried":[],"clipped":[]}"#;
        Arc::new(Fold::from_stored(Format::Chat, stored).unwrap())
    }

    fn chain(conversation: u8) -> [MessageId; 2] {
        [MessageId::default(), MessageId::from_bytes([conversation; 32])]
    }

    #[test]
    fn a_conversation_in_use_outlives_idle_ones_in_bounded_memory() {
        let mut trails = Trails::new(10, 3 * fold().to_stored().len());
        for conversation in 1..=100 {
            trails.leave(chain(conversation)[1], Trail::default(), Some(fold()));
            assert!(trails.find(&chain(1)).2.is_some());
        }
        assert!(trails.find(&chain(99)).2.is_some() && trails.find(&chain(90)).0 == 0);
        let (len, trail, fold) = trails.find(&chain(95));
        assert_eq!((len, trail.fold, fold), (1, None, None));
    }

    #[test]
    fn the_first_of_two_folds_at_one_step_stands() {
        let (mut trails, first, tip) = (Trails::default(), fold(), chain(1)[1]);
        assert!(trails.leave(tip, Trail::default(), Some(Arc::clone(&first))).is_none());
        assert!(Arc::ptr_eq(&trails.leave(tip, Trail::default(), Some(fold())).unwrap(), &first));
    }
}
