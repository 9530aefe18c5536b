//! Reading a stored chain a batch at a time, so that memory does not grow with its length.

use std::ops::Range;
use std::sync::Arc;

use ctxfold_core::{Format, Message};

use super::{Store, StoreError, Tip};

const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Chain {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) format: Format,
    pub(crate) tip: Tip,
}

impl Chain {
    /// Gives `visit` each message at these positions, which count from 0.
    pub(crate) async fn visit(
        &self,
        positions: Range<usize>,
        mut visit: impl FnMut(Message) + Send,
    ) -> Result<(), StoreError> {
        let (mut next, end) = (positions.start, positions.end.min(self.tip.len));
        while next < end {
            let bytes = if end - next == 1 { 1 } else { BATCH_BYTES };
            let batch = self.store.messages(self.tip, next + 1, bytes).await?;
            let damaged = |number, why| {
                StoreError::Damaged(format!("message {number} in the store is {why}"))
            };
            if batch.is_empty() {
                return Err(damaged(
                    next + 1,
                    "missing: it was forgotten, or its text was not kept".into(),
                ));
            }
            for json in batch.into_iter().take(end - next) {
                next += 1;
                visit(
                    Message::from_string(self.format, json)
                        .map_err(|why| damaged(next, format!("unreadable: {why}")))?,
                );
            }
        }
        Ok(())
    }

    pub(crate) async fn read(&self, positions: Range<usize>) -> Result<Vec<Message>, StoreError> {
        let mut messages = Vec::new();
        self.visit(positions, |message| messages.push(message)).await?;
        Ok(messages)
    }
}
