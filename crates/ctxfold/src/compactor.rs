//! A strategy with its settings.

use std::fmt;
use std::sync::{Arc, Mutex};

use ctxfold_core::recall::{PassageIndex, add_excerpts};
use ctxfold_core::session::{ExcerptOrder, Session, Settings, Summaries};
use ctxfold_core::{Budget, History, LoopControl, Prices};

use crate::{
    CompactOptions, Compaction, CompactionResult, Config, Error, LedgerCompaction, Model,
    SimpleCompaction, Strategy,
};

/// Decides when to compact, and does it. The default is [`LedgerCompaction`] with no model.
#[derive(Clone)]
pub struct Compactor {
    control: LoopControl,
    auto: bool,
    excerpts: Option<bool>,
    pinned: Vec<String>,
    strategy: Arc<dyn Compaction>,
    summariser: Option<Arc<dyn Model>>,
    /// The index of the history that [`Compactor::compact_if_due`] was last given.
    index: Arc<Mutex<PassageIndex>>,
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
        let (auto, excerpts, (summariser, index)) =
            (settings.auto, settings.excerpts, Default::default());
        Self { control, auto, excerpts, pinned, strategy, summariser, index }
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

    /// The settings of a session whose folds it makes.
    #[doc(hidden)]
    pub fn session_settings(&self, summaries: Summaries) -> Settings {
        Settings {
            control: self.control.clone(),
            auto: self.auto,
            summaries,
            prices: Prices::default(),
            excerpts: self.excerpts.unwrap_or(self.strategy.has_excerpts()),
            uncapped_reply: None,
            hears_refusals: false,
            is_window_chosen: false,
        }
    }

    /// The search that is due, for a loop that has no session of its own.
    pub(crate) fn excerpt_order(&self, history: &History, budget: &Budget) -> Option<ExcerptOrder> {
        Session::within(budget, self.session_settings(Summaries::Never)).excerpt_order(history)
    }

    /// Its thresholds and limits.
    pub fn control(&self) -> &LoopControl {
        &self.control
    }

    /// This compactor with other thresholds.
    pub(crate) fn with_control(&self, control: LoopControl) -> Self {
        Self { control, ..self.clone() }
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

    /// [`Compactor::compact`], if [`Compactor::is_due`]. If the user has just spoken, it also adds excerpts
    /// to the view.
    pub async fn compact_if_due(
        &self,
        history: &mut History,
        options: &CompactOptions,
    ) -> Result<Option<CompactionResult>, Error> {
        let mut result = match self.is_due(history, &options.budget) {
            true => Some(self.compact(history, options).await?),
            false => None,
        };
        if let Some(order) = self.excerpt_order(history, &options.budget) {
            // Clones may serve other conversations at the same time, and none waits for another.
            let mut spare = PassageIndex::default();
            add_excerpts(
                history,
                self.index.try_lock().as_deref_mut().unwrap_or(&mut spare),
                order.position,
                order.tokens,
            );
            result.iter_mut().for_each(|result| result.show(history.view(), history));
        }
        Ok(result)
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
