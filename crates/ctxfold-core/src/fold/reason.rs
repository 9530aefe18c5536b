//! Why a fold is made.

use std::fmt;

use crate::count::Threshold;

/// Why a compaction ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Someone asked for it.
    Requested,
    /// The context had reached this threshold.
    Reached(Threshold),
    /// The prompt cache had expired, so a fold cost nothing.
    CacheExpired,
    /// The provider refused the request as too long.
    Overflow,
    /// The provider refused signed reasoning.
    Signature,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Requested => "on request",
            Self::Reached(Threshold::Reserve) => "the reserve was reached",
            Self::Reached(Threshold::Ratio) => "the trigger ratio was reached",
            Self::Reached(Threshold::Size) => "the size to fold at was reached",
            Self::CacheExpired => "the prompt cache had expired",
            Self::Overflow => "the provider refused it as too long",
            Self::Signature => "the provider refused earlier reasoning",
        })
    }
}
