//! Planning a fold. A plan picks the cut and says what to summarise; given the summary, or none,
//! it writes the fold.

mod draft;
mod latest;
mod ledger;
mod simple;

use std::fmt;

pub(crate) use latest::Latest;
pub use ledger::LedgerPlan;
pub(crate) use ledger::summary_tokens_at;
pub use simple::{SimplePlan, SummaryRole};

use crate::{Fold, Kept};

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
    /// The last step has signed reasoning and still waits for tool results.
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
