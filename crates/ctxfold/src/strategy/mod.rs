//! The ways to compact.

mod ledger;
mod simple;
pub(crate) mod summarise;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ctxfold_core::session::FoldOrder;
use ctxfold_core::{
    Budget, Fold, Folded, History, Kept, Message, Outcome, Summary, SummaryOrder, Usage,
};

pub use ledger::LedgerCompaction;
pub use simple::SimpleCompaction;

use crate::{Error, Model, Reason, Receipt, SummarySource};

/// A way to make a conversation smaller.
#[async_trait]
pub trait Compaction: Send + Sync {
    /// Makes a fold of `history`, which is left as it is: [`History::apply`] puts the fold in force.
    async fn compact(
        &self,
        history: &History,
        model: Option<&dyn Model>,
        options: &CompactOptions,
    ) -> Result<CompactionResult, Error>;

    /// Whether its views get excerpts, where the configuration does not say.
    fn has_excerpts(&self) -> bool {
        true
    }
}

/// How to compact this once. The default knows no window, and halves the conversation.
#[derive(Clone, Default)]
pub struct CompactOptions {
    pub(crate) budget: Budget,
    pub(crate) focus: Option<String>,
    pub(crate) summary: Option<Summary>,
    /// What the summary is to cover, if that was decided before the fold.
    pub(crate) summary_order: Option<SummaryOrder>,
    pub(crate) handle: Option<String>,
    pub(crate) reason: Option<Reason>,
    pub(crate) on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

/// How far a summary has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The last message of the piece that the model is working on.
    pub through: usize,
    /// The last message to be summarised.
    pub total: usize,
    /// How much it has written on this piece, in characters.
    pub written: usize,
}

impl CompactOptions {
    /// Options for a view that must fit `budget`.
    pub fn new(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }

    /// Tells the summariser what matters most.
    #[must_use]
    pub fn focus(self, focus: impl Into<String>) -> Self {
        Self { focus: Some(focus.into()), ..self }
    }

    /// Has [`LedgerCompaction`] show a summary of your own, and call no model.
    #[must_use]
    pub fn summary(self, summary: Summary) -> Self {
        Self { summary: Some(summary), ..self }
    }

    /// Calls `report` when a model call starts and as its reply arrives.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Names the reason for the receipt. After [`Reason::Signature`], a fold is made even of a
    /// small view.
    #[must_use]
    pub fn because(self, reason: Reason) -> Self {
        let budget = if reason == Reason::Signature { self.budget.refused() } else { self.budget };
        Self { reason: Some(reason), budget, ..self }
    }

    /// The options for a fold that a session has ordered. It gets a handle if it will be stored.
    #[doc(hidden)]
    pub fn ordered(order: FoldOrder, handle: Option<String>) -> Self {
        Self { summary_order: order.summary, handle, ..Self::new(order.budget) }
            .because(order.reason)
    }

    /// The room that the view has.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }
}

impl fmt::Debug for CompactOptions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("CompactOptions");
        fields.field("budget", &self.budget).field("focus", &self.focus).finish_non_exhaustive()
    }
}

/// What a compaction came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionResult {
    /// The new fold. With none, the receipt says why nothing changed.
    pub fold: Option<Arc<Fold>>,
    /// What to send from now on, system messages included.
    pub messages: Vec<Message>,
    /// What the summary calls used, if the model said.
    pub usage: Option<Usage>,
    /// The estimated size of a request with `messages`.
    pub estimated_tokens: usize,
    /// An account for people and logs.
    pub receipt: Receipt,
}

impl CompactionResult {
    /// Takes the `view` of `history` as it is with excerpts.
    pub(crate) fn show(&mut self, view: Vec<Message>, history: &History) {
        (self.messages, self.estimated_tokens) = (view, history.tokens());
        self.receipt.count_excerpts(history);
    }

    fn new(
        history: &History,
        options: &CompactOptions,
        outcome: Outcome<Folded>,
        summary: SummarySource,
        usage: Option<Usage>,
    ) -> Self {
        let (budget, before) = (options.budget, options.budget.count(history));
        let reached = budget.first_threshold().filter(|_| budget.should_compact(before));
        let (fold, kept, after, unchanged) = match outcome {
            Outcome::Ready(Folded { fold, kept, tokens }) => {
                (Some(Arc::new(fold)), kept, tokens, None)
            }
            Outcome::Unchanged(why) => (None, Kept::default(), before, Some(why)),
        };
        let receipt = Receipt {
            reason: options.reason.or(reached.map(Reason::Reached)).unwrap_or(Reason::Requested),
            budget,
            tokens_before: before,
            tokens_after: after,
            excerpt_tokens: 0,
            fixed_tokens: history.fixed_tokens(),
            unchanged,
            folded: fold.as_deref().map_or(0, Fold::folded),
            clipped: fold.as_deref().map(Fold::clipped).unwrap_or_default(),
            kept,
            summary,
            summary_through: fold.as_deref().and_then(Fold::summary).map(|summary| summary.through),
            usage,
        };
        let messages =
            fold.as_deref().map_or_else(|| history.view(), |fold| history.view_with(fold));
        Self { fold, messages, usage, estimated_tokens: after, receipt }
    }

    fn unchanged(
        history: &History,
        options: &CompactOptions,
        why: ctxfold_core::Unchanged,
    ) -> Self {
        Self::new(history, options, Outcome::Unchanged(why), SummarySource::NotNeeded, None)
    }
}
