//! A strategy with its settings.

use std::fmt;
use std::sync::Arc;

use ctxfold_core::{Budget, History, LoopControl};

use crate::{
    CompactOptions, Compaction, CompactionResult, Config, Error, LedgerCompaction, Model,
    SimpleCompaction, Strategy,
};

/// Decides when to compact, and does it. The default is [`LedgerCompaction`] with no model.
#[derive(Clone)]
pub struct Compactor {
    control: LoopControl,
    auto: bool,
    pinned: Vec<String>,
    strategy: Arc<dyn Compaction>,
    summariser: Option<Arc<dyn Model>>,
}

impl Compactor {
    /// A compactor with the `[loop_control]` and `[compaction]` of `config`, and no model.
    pub fn new(config: &Config) -> Self {
        let settings = &config.compaction;
        let strategy: Arc<dyn Compaction> = match settings.strategy {
            Strategy::Ledger => Arc::new(LedgerCompaction {
                max_preserved_messages: settings.max_preserved_messages,
            }),
            Strategy::Simple => {
                let simple =
                    settings.max_preserved_messages.map(SimpleCompaction::new).unwrap_or_default();
                Arc::new(SimpleCompaction { summary_role: settings.summary_role, ..simple })
            }
        };
        let (control, pinned) = (config.loop_control.clone(), settings.pinned.clone());
        Self { control, auto: settings.auto, pinned, strategy, summariser: None }
    }

    /// Compacts with this strategy.
    #[must_use]
    pub fn strategy(self, strategy: impl Compaction + 'static) -> Self {
        Self { strategy: Arc::new(strategy), ..self }
    }

    /// Has this model write the summaries.
    #[must_use]
    pub fn summariser(self, model: impl Model + 'static) -> Self {
        Self { summariser: Some(Arc::new(model)), ..self }
    }

    pub(crate) fn has_summariser(&self) -> bool {
        self.summariser.is_some()
    }

    pub(crate) fn pinned(&self) -> &[String] {
        &self.pinned
    }

    pub(crate) fn is_auto(&self) -> bool {
        self.auto
    }

    /// Its thresholds and limits.
    pub fn control(&self) -> &LoopControl {
        &self.control
    }

    /// The budget for a window, given the request's output cap if it has one.
    pub fn budget(&self, window: usize, output_cap: Option<usize>) -> Result<Budget, Error> {
        Ok(Budget::new(window, &self.control, output_cap)?)
    }

    /// Whether `history` is at the trigger and automatic compaction is on.
    pub fn is_due(&self, history: &History, budget: &Budget) -> bool {
        self.auto && budget.is_due(history)
    }

    /// Compacts `history` and puts the fold in force.
    pub async fn compact(
        &self,
        history: &mut History,
        options: &CompactOptions,
    ) -> Result<CompactionResult, Error> {
        self.pinned.iter().for_each(|text| history.pin(text));
        let result = self.strategy.compact(history, self.summariser.as_deref(), options).await?;
        if let Some(fold) = &result.fold {
            history.apply(Arc::clone(fold))?;
        }
        Ok(result)
    }

    /// [`Compactor::compact`], if [`Compactor::is_due`].
    pub async fn compact_if_due(
        &self,
        history: &mut History,
        options: &CompactOptions,
    ) -> Result<Option<CompactionResult>, Error> {
        if !self.is_due(history, &options.budget) {
            return Ok(None);
        }
        self.compact(history, options).await.map(Some)
    }
}

impl Default for Compactor {
    fn default() -> Self {
        Self::new(&Config::default())
    }
}

impl fmt::Debug for Compactor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Compactor");
        fields.field("control", &self.control).field("auto", &self.auto).finish_non_exhaustive()
    }
}
