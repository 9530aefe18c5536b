//! Planning a fold. A plan picks the cut and says what to summarise; given the summary, or none,
//! it writes the fold.

mod clip;
mod draft;
mod early_summary;
mod in_force;
mod judge;
mod ledger_plan;
mod reason;
mod simple_plan;
mod summary;
mod tail;
mod tail_as_text;

use std::fmt;

pub(crate) use early_summary::summary_to_start;
pub use early_summary::{RECENT_MESSAGES, summary_instruction, summary_request_tokens};
pub use judge::{Rejection, accept_summary};
pub use ledger_plan::LedgerPlan;
pub(crate) use ledger_plan::usual_fold_tokens;
pub use reason::Reason;
pub use simple_plan::{SimplePlan, SummaryRole};
pub use summary::{SummaryJob, SummaryOrder, SummaryRequest};

use crate::conversation::Fold;
use crate::ledger::Kept;

/// What planning or writing a fold came to.
#[derive(Debug)]
pub enum Outcome<T> {
    /// Go on with this.
    Ready(T),
    /// Leave the view as it is.
    Unchanged(Unchanged),
}

/// Why a compaction changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unchanged {
    /// The view fits, and no fold would be smaller by enough to pay for a rewrite.
    NothingToGain,
    /// The last step has signed reasoning, and still waits for a tool of the client's or the provider's.
    ResultsPending,
}

impl fmt::Display for Unchanged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NothingToGain => "there is too little to fold",
            Self::ResultsPending => "the last step has signed reasoning and waits for tool results",
        })
    }
}

/// A fold, with what it kept and the size of its view.
#[derive(Debug)]
pub struct Folded {
    /// The fold.
    pub fold: Fold,
    /// What it kept.
    pub kept: Kept,
    /// The size of its view, as the provider counts.
    pub tokens: usize,
}
