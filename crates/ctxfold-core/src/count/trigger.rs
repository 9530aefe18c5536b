//! When to compact.

use serde::Deserialize;

use crate::error::Error;

/// With less, a fold would have room for little but its own frame.
const FOLD_AT: std::ops::RangeInclusive<usize> = 1000..=1_000_000_000;

/// Whether a context of `token_count` has reached either threshold: `trigger_ratio` of the window,
/// or the window less `reserved_context_size`.
pub fn should_auto_compact(
    token_count: usize,
    max_context_size: usize,
    trigger_ratio: f64,
    reserved_context_size: usize,
) -> bool {
    token_count as f64 >= max_context_size as f64 * trigger_ratio
        || token_count.saturating_add(reserved_context_size) >= max_context_size
}

/// The `[loop_control]` table of the configuration.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LoopControl {
    /// The share of the window at which compaction starts, in (0, 1]. The default is 0.85.
    pub compaction_trigger_ratio: f64,
    /// Tokens kept free for the reply. Unset, it is the request's output cap, at most a quarter of
    /// the window.
    pub reserved_context_size: Option<usize>,
    /// A size at which to fold whatever the window, to save money. It is no limit, so it clips no message
    /// and lowers no output cap.
    pub fold_at: Option<usize>,
    /// Whether those folds are timed by the prompt cache: early once it has expired, and only when they pay
    /// while it is warm. The default is true.
    pub cache_timing: bool,
    /// How long the provider keeps a prompt in its cache. Unset, the request's API and cache markers decide.
    pub cache_seconds: Option<u64>,
    /// The model calls that one turn of an agent may make. The default is 1,000.
    #[serde(alias = "max_steps_per_run")]
    pub max_steps_per_turn: usize,
    /// How often one step is tried again after a failure that may pass. The default is 3.
    pub max_retries_per_step: usize,
}

impl Default for LoopControl {
    fn default() -> Self {
        Self {
            compaction_trigger_ratio: 0.85,
            reserved_context_size: None,
            fold_at: None,
            cache_timing: true,
            cache_seconds: None,
            max_steps_per_turn: 1000,
            max_retries_per_step: 3,
        }
    }
}

impl LoopControl {
    /// Checks the values, and against the window if it is known.
    pub fn validate(&self, window: Option<usize>) -> Result<(), Error> {
        let ratio = self.compaction_trigger_ratio;
        let problem = match (window, self.reserved_context_size) {
            _ if !(ratio > 0.0 && ratio <= 1.0) => {
                format!("compaction_trigger_ratio is {ratio}, but must be above 0 and at most 1")
            }
            _ if self.max_steps_per_turn == 0 => {
                "max_steps_per_turn is 0, but must be at least 1".into()
            }
            _ if self.fold_at.is_some_and(|size| !FOLD_AT.contains(&size)) => {
                format!("fold_at must be from {} to {} tokens", FOLD_AT.start(), FOLD_AT.end())
            }
            (Some(0), _) => "the window is 0 tokens, but must be at least 1".into(),
            (Some(window), Some(reserve)) if reserve >= window => format!(
                "reserved_context_size is {reserve}, which fills the window of {window} tokens: \
                 lower it, or leave it unset"
            ),
            _ => return Ok(()),
        };
        Err(Error::Setting(problem))
    }
}
