//! The strategy of Kimi CLI.

use async_trait::async_trait;
use ctxfold_core::{History, Outcome, Rejection, SimplePlan, SummaryRole};

use super::summarise::{Summarised, summarise};
use super::{CompactOptions, Compaction, CompactionResult};
use crate::{Error, Model, SummarySource};

/// Replaces all but the last few messages with a model's summary and the opening request. If the
/// summary fails or those messages cannot fit, it returns an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SimpleCompaction {
    /// How many of the last user or assistant messages to keep, with their tool results. The
    /// default is 2.
    pub max_preserved_messages: usize,
    /// The role of the summary's message.
    pub summary_role: SummaryRole,
}

impl SimpleCompaction {
    /// The strategy that keeps this many messages.
    pub fn new(max_preserved_messages: usize) -> Self {
        Self { max_preserved_messages, summary_role: SummaryRole::User }
    }
}

impl Default for SimpleCompaction {
    fn default() -> Self {
        Self::new(2)
    }
}

#[async_trait]
impl Compaction for SimpleCompaction {
    /// This strategy gives just what Kimi CLI does.
    fn has_excerpts(&self) -> bool {
        false
    }

    async fn compact(
        &self,
        history: &History,
        model: Option<&dyn Model>,
        options: &CompactOptions,
    ) -> Result<CompactionResult, Error> {
        let model = model.ok_or(Error::NoModel)?;
        let handle = options.handle.as_deref();
        let plan =
            match SimplePlan::new(history, options.budget, self.max_preserved_messages, handle)? {
                Outcome::Ready(plan) => plan,
                Outcome::Unchanged(why) => {
                    return Ok(CompactionResult::unchanged(history, options, why));
                }
            };
        let Summarised { summary, failure, usage } =
            summarise(history, plan.summary_order(), model, options).await;
        let summary = failure.map_or(summary.ok_or(Rejection::Blank.into()), Err)?;
        let outcome = plan.finish(summary, self.summary_role)?;
        Ok(CompactionResult::new(
            history,
            options,
            outcome,
            SummarySource::Model(model.name().into()),
            usage,
        ))
    }
}
