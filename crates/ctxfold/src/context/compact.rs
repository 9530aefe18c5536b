//! Compacting a context, and undoing that.

use std::sync::Arc;

use ctxfold_core::{Budget, Fold, History, Meter, RECENT_MESSAGES};

use super::{Context, State};
use crate::store::{Mark, StoredFold, Update};
use crate::{CompactOptions, CompactionResult, Compactor, Error};

impl Context {
    /// Whether `compactor` would compact now: the count with what is pending is at the trigger.
    pub fn is_due(&self, compactor: &Compactor, budget: &Budget) -> bool {
        compactor.is_due(&self.state.history, &budget.calibrated(self.meter()))
    }

    /// Compacts, and saves the fold before it is in force.
    pub async fn compact(
        &mut self,
        compactor: &Compactor,
        options: &CompactOptions,
    ) -> Result<CompactionResult, Error> {
        let _ = self.settle().await;
        self.catch_up().await?;
        let (mut state, update) = self.begin().await;
        if compactor.has_summariser() {
            // Only this copy holds what no summary covers yet, so steps stay cheap while summaries fail.
            let covered = self.fold().and_then(Fold::summary).map_or(0, |summary| summary.through);
            let backlog = state.chain(&self.store).read(covered..state.history.released()).await?;
            state.history.restore(backlog);
        }
        let parts: [&[u8]; 3] =
            [self.name.as_bytes(), &self.version.to_le_bytes(), state.tip.id.as_bytes()];
        let handle = ctxfold_core::handle(&self.store.secret().await?, &parts);
        let budget = options.budget.calibrated(self.meter());
        let options = CompactOptions { budget, handle: Some(handle.clone()), ..options.clone() };

        let mut result = compactor.compact(&mut state.history, &options).await?;
        if let Some(fold) = &result.fold {
            if fold.handle() != Some(&handle) {
                return Err(Error::Config(
                    "a strategy must pass its options on to the one that makes its fold".into(),
                ));
            }
            let mut stored = StoredFold::new(handle, state.tip, self.format(), fold.to_stored());
            stored.parent = self.fold().and_then(Fold::handle).map(Into::into);
            state.history.update_index();
            state.history.release(fold.folded().min(self.len().saturating_sub(RECENT_MESSAGES)));
            state.recount();
            self.commit(Update { fold: Some(stored), ..update }, state).await?;
        }
        result.messages = self.view();
        Ok(result)
    }

    /// [`Context::compact`], if [`Context::is_due`]. Call it before every model call. If the user has just
    /// spoken, it also adds excerpts to the view.
    pub async fn compact_if_due(
        &mut self,
        compactor: &Compactor,
        options: &CompactOptions,
    ) -> Result<Option<CompactionResult>, Error> {
        let _ = self.settle().await;
        let mut result = match self.is_due(compactor, &options.budget) {
            true => Some(self.compact(compactor, options).await?),
            false => None,
        };
        let budget = options.budget.calibrated(self.meter());
        if let Some(order) = compactor.excerpt_order(self.history(), &budget) {
            self.excerpt(order).await?;
            result.iter_mut().for_each(|result| result.show(self.view(), self.history()));
        }
        Ok(result)
    }

    /// Puts the fold before the last one back in force. Messages added since stay. False if
    /// nothing is folded.
    pub async fn undo_compaction(&mut self) -> Result<bool, Error> {
        let (state, update) = self.begin().await;
        let Some(handle) = self.fold().and_then(Fold::handle) else { return Ok(false) };
        let fold = self.store.fold(handle).await?.and_then(|fold| fold.parent);
        let mut state =
            State::load(&self.store, Arc::clone(&state.settings), &Mark { fold, ..state.mark() })
                .await?;
        state.recount();
        self.commit(update, state).await.map(|()| true)
    }

    pub(crate) fn history(&self) -> &History {
        &self.state.history
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.state.counts.meter
    }

    /// Rebuilds the ledger's index, which a reopened context does not hold.
    async fn catch_up(&mut self) -> Result<(), Error> {
        let chain = self.state.chain(&self.store);
        let history = &mut self.state.history;
        chain.visit(history.unindexed(), |message| history.index_released(&message)).await?;
        history.update_index();
        Ok(())
    }
}
