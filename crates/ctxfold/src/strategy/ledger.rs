//! The default strategy.

use async_trait::async_trait;
use ctxfold_core::{History, LedgerPlan, Outcome};

use super::summarise::{Summarised, summarise};
use super::{CompactOptions, Compaction, CompactionResult};
use crate::{Error, Model, SummarySource};

/// Replaces older messages with the user's own words and a ledger of exact facts, and clips what
/// is too large to keep. It adds a model's summary if it gets one, and is complete without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LedgerCompaction {
    /// How many of the last user or assistant messages to keep, as far as they fit. Unset, the
    /// tail is a share of the window.
    pub max_preserved_messages: Option<usize>,
}

#[async_trait]
impl Compaction for LedgerCompaction {
    async fn compact(
        &self,
        history: &History,
        model: Option<&dyn Model>,
        options: &CompactOptions,
    ) -> Result<CompactionResult, Error> {
        let handle = options.handle.as_deref();
        let plan =
            match LedgerPlan::new(history, options.budget, self.max_preserved_messages, handle)? {
                Outcome::Ready(plan) => plan,
                Outcome::Unchanged(why) => {
                    return Ok(CompactionResult::unchanged(history, options, why));
                }
            };
        // A summary that was decided on earlier is not paid for if this fold has no room for one.
        let order = plan.summary_order().map(|own| options.summary_order.unwrap_or(own));
        let (summary, source, usage) = match (&options.summary, model, order) {
            (Some(given), ..) => (Some(given.clone()), SummarySource::Given, None),
            (None, None, _) => (None, SummarySource::NoModel, None),
            (None, Some(_), None) => (None, SummarySource::NotNeeded, None),
            (None, Some(model), Some(order)) => {
                let Summarised { summary, failure, usage } =
                    summarise(history, order, model, options).await;
                let failed = failure.map(|why| SummarySource::Failed(why.to_string()));
                (
                    summary,
                    failed.unwrap_or_else(|| SummarySource::Model(model.name().into())),
                    usage,
                )
            }
        };
        Ok(CompactionResult::new(history, options, plan.finish(summary)?, source, usage))
    }
}
