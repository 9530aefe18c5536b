//! The index that a history carries, so that each fold reads only the messages that are new.

use std::ops::Range;
use std::sync::Arc;

use super::Index;
use crate::conversation::History;
use crate::wire::Message;

#[doc(hidden)]
impl History {
    /// The positions of the released messages that the index has not read.
    pub fn unindexed(&self) -> Range<usize> {
        self.index_so_far().len()..self.released()
    }

    /// Has the index read the first of [`History::unindexed`].
    pub fn index_released(&mut self, message: &Message) {
        let index = self.take_index();
        self.index = Some(extended(index, [message]));
    }

    /// Brings the index up to date, unless it must first read messages that were released.
    pub fn update_index(&mut self) {
        if self.unindexed().is_empty() {
            let index = self.take_index();
            let new = self.since(index.len());
            self.index = Some(extended(index, new));
        }
    }

    /// The index of the whole history.
    pub(crate) fn indexed(&self) -> Arc<Index> {
        let index = self.index_so_far();
        let new = self.since(index.len());
        extended(index, new)
    }

    fn index_so_far(&self) -> Arc<Index> {
        self.index
            .clone()
            .and_then(|index| index.downcast().ok())
            .unwrap_or_else(|| self.new_index())
    }

    /// An index that is not shared is changed without a copy.
    fn take_index(&mut self) -> Arc<Index> {
        self.index
            .take()
            .and_then(|index| index.downcast().ok())
            .unwrap_or_else(|| self.new_index())
    }

    fn new_index(&self) -> Arc<Index> {
        Arc::new(Index::new(self.opening_notes))
    }
}

fn extended<'a>(mut index: Arc<Index>, new: impl IntoIterator<Item = &'a Message>) -> Arc<Index> {
    new.into_iter().for_each(|message| Arc::make_mut(&mut index).absorb(message));
    index
}
