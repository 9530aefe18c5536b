//! A stored conversation, replayed with the folds that really were made.

use std::collections::HashSet;
use std::sync::Arc;

use ctxfold_core::analysis::replay::{GrowingView, MessageList, Score, steps};
use ctxfold_core::estimate_tokens;

use super::{Change, Moment, Replay, Replayed, Shown};
use crate::context::stored_start;
use crate::recall::fold_with_messages;
use crate::store::Chain;
use crate::{Error, Fold, History, Store, StoreError};

/// A whole conversation with its folds.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(crate) history: History,
    /// The oldest first.
    pub(crate) folds: Vec<Arc<Fold>>,
    /// Whether the system prompt and the tools are known.
    pub(crate) has_fixed_part: bool,
    /// Whether the store still has the first fold.
    pub(crate) has_all_folds: bool,
}

impl Recording {
    /// The conversation with this name, with the folds that led to the one in force.
    pub async fn of_conversation(store: Arc<dyn Store>, name: &str) -> Result<Self, Error> {
        let missing = || Error::NotFound(format!("the store has no conversation named {name:?}"));
        let stored = store.conversation(name).await?.ok_or_else(missing)?;
        let start = stored_start(&stored)?;
        let chain = Chain { store, format: start.format(), tip: stored.head.tip };
        Self::unfolded(start).read(chain, stored.head.fold).await
    }

    /// A fold's own conversation, up to the moment when the fold was made.
    pub async fn of_handle(store: Arc<dyn Store>, handle: &str) -> Result<Self, Error> {
        let fold = fold_with_messages(&*store, handle).await?;
        let start = Self { has_fixed_part: false, ..Self::unfolded(History::new(fold.format)) };
        start.read(Chain { store, format: fold.format, tip: fold.tip }, Some(fold.handle)).await
    }

    /// Its messages, with no fold in force.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Its folds, the oldest first.
    pub fn folds(&self) -> &[Arc<Fold>] {
        &self.folds
    }

    fn unfolded(history: History) -> Self {
        Self { history, folds: Vec::new(), has_fixed_part: true, has_all_folds: true }
    }

    async fn read(mut self, chain: Chain, mut newest: Option<String>) -> Result<Self, Error> {
        for message in chain.read(0..chain.tip.len).await? {
            self.history.push(message)?;
        }
        let mut met = HashSet::new();
        while let Some(handle) = newest {
            let Some(stored) = chain.store.fold(&handle).await? else {
                self.has_all_folds = false;
                break;
            };
            let damaged = |why| StoreError::Damaged(format!("the fold {handle} is damaged: {why}"));
            let fold = Fold::from_stored(stored.format, &stored.data)
                .map_err(|why| damaged(why.to_string()))?;
            let end = self.folds.last().map_or(self.history.len(), |next| next.made_at());
            if fold.made_at() > end || !met.insert(stored.handle) {
                return Err(damaged("it is out of order".into()).into());
            }
            self.folds.push(Arc::new(fold));
            newest = stored.parent;
        }
        self.folds.reverse();
        Ok(self)
    }
}

impl Replay {
    /// [`Replay::run`] with the recorded folds and no baselines. The last moment that `observe`
    /// sees is the end of the conversation, which is not a request and costs nothing.
    pub fn retrace(
        &self,
        recording: &Recording,
        mut observe: impl FnMut(Moment),
    ) -> Result<Replayed, Error> {
        let whole = &recording.history;
        let score = || Score::new(whole.fixed_tokens(), self.prices);
        let mut scores =
            Replayed { steps: 0, ctxfold: score(), endless: score(), baselines: Vec::new() };
        let (mut history, mut all) = (whole.without_messages(), MessageList::default());
        let (mut views, mut folds) = (GrowingView::default(), recording.folds.iter().peekable());

        for request in steps(whole).iter().map(|step| Some(step.len)).chain([None]) {
            let mut changes = Vec::new();
            let due = history.len() + 1..=request.unwrap_or(whole.len());
            for message in due.filter_map(|number| whole.message(number)) {
                all.push(message);
                history.push(message.clone())?;
                while let Some(fold) = folds.next_if(|fold| fold.made_at() <= history.len()) {
                    let shown = history.fold().and_then(Fold::summary);
                    // The store keeps a summary's text, but not the usage of its request.
                    if let Some(new) = fold.summary().filter(|summary| Some(*summary) != shown) {
                        scores.ctxfold.summary(0, estimate_tokens(&new.text));
                    }
                    let before = Shown::of(&history);
                    history.apply(Arc::clone(fold))?;
                    changes.push(Change::new(Arc::clone(fold), before, &history));
                }
            }
            views.advance(&history, !changes.is_empty());
            if request.is_some() {
                scores.endless.extend_to(all.total());
                scores.ctxfold.request(views.sent());
                scores.steps += 1;
            }
            let changes = &changes;
            observe(Moment {
                history: &history,
                all: &all,
                views: &views,
                changes,
                scores: &scores,
            });
            views.mark_sent();
        }
        Ok(scores)
    }
}
