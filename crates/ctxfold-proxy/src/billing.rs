//! How a step's input is billed, and how it would have been without ctxfold or, in shadow mode, with it.

use std::ops::AddAssign;

use ctxfold::Usage;
use ctxfold_core::SummaryOrder;
use serde::{Deserialize, Serialize};

/// The size of one step, as its provider counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StepSize {
    pub history: usize,
    pub view: usize,
    pub trigger: Option<usize>,
    pub window: Option<usize>,
}

/// Tokens by what they cost. An agent's own output is the same with ctxfold and without, and is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// Input that is neither read from the cache nor written to it.
    pub plain: usize,
    /// Input that is read from the cache.
    pub cached: usize,
    /// Input that is written to the cache.
    pub written: usize,
    /// Input that is written to a cache that lasts an hour.
    pub written_long: usize,
    /// A summary's output.
    pub output: usize,
}

/// How a summary is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Asked {
    /// At the end of the view, which the prompt cache has.
    InView(SummaryOrder),
    /// With a transcript of its own.
    Flat,
}

/// How a request's input is billed where the cache does not have it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caching {
    /// Whether the API says which tokens it wrote. The others write all that they can.
    pub(crate) reports_writes: bool,
    pub(crate) is_long: bool,
}

/// What is known of a step before its reply ends. Sizes are as the provider counts.
#[derive(Clone, Debug)]
pub(crate) struct StepFacts {
    pub(crate) model: String,
    pub(crate) upstream: String,
    pub(crate) size: StepSize,
    pub(crate) caching: Caching,
    /// What the system prompt and the tools take.
    pub(crate) fixed: usize,
    /// What is new since the conversation's last step, unless the cache cannot have that step.
    pub(crate) fresh: Option<usize>,
    pub(crate) is_fold_new: bool,
    pub(crate) handle: Option<String>,
    pub(crate) is_shadow: bool,
}

impl Tokens {
    /// All but the output.
    pub fn input(&self) -> usize {
        self.plain + self.cached + self.written + self.written_long
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.plain += other.plain;
        self.cached += other.cached;
        self.written += other.written;
        self.written_long += other.written_long;
        self.output += other.output;
    }
}

impl StepFacts {
    /// The request that the provider got.
    pub(crate) fn real(&self, usage: Option<Usage>) -> Tokens {
        let assumed = || self.assumed(self.sizes().0, self.is_fold_new && !self.is_shadow, true);
        usage.map_or_else(assumed, |usage| self.caching.billed(&usage))
    }

    /// The request that it did not get, which hits the cache where the `real` one did or would have.
    pub(crate) fn otherwise(&self, real: Tokens, has_cache: bool) -> Tokens {
        let (real_size, other_size) = self.sizes();
        if other_size == real_size {
            return real;
        }
        let total = (real.input() + other_size).saturating_sub(real_size);
        let is_warm = real.cached > 0
            && 2 * real.cached >= real.input().saturating_sub(self.fresh.unwrap_or(0));
        let missed = real.input() - real.cached;
        match (self.is_fold_new, self.is_shadow) {
            // The real request missed the cache because of the fold, and says nothing of the other.
            (true, false) => self.assumed(total, false, has_cache),
            (true, true) => self.assumed(total, true, is_warm),
            _ if !is_warm => self.caching.resized(real, total),
            _ if missed < total => Tokens { cached: total - missed, ..real },
            _ => self.caching.split(total, 0),
        }
    }

    /// That of the request which was sent, and that of the other.
    fn sizes(&self) -> (usize, usize) {
        let StepSize { history, view, .. } = self.size;
        if self.is_shadow { (history, view) } else { (view, history) }
    }

    /// Of a view that a fold has rewritten, the cache has only the fixed part.
    fn assumed(&self, tokens: usize, is_rewritten: bool, is_warm: bool) -> Tokens {
        let cached = |fresh| if is_rewritten { self.fixed } else { tokens.saturating_sub(fresh) };
        self.caching.split(tokens, self.fresh.filter(|_| is_warm).map_or(0, cached))
    }
}

impl Caching {
    /// A provider can report any number, and sums of them must not overflow.
    pub(crate) fn billed(self, usage: &Usage) -> Tokens {
        let input = usage.input.min(1 << 32);
        let cached = usage.cached_input.min(input);
        let written = if self.reports_writes {
            usage.written_input.min(input - cached)
        } else {
            input - cached
        };
        Tokens { plain: input - cached - written, ..self.split(cached + written, cached) }
    }

    /// `tokens` of which the cache has `cached`, and gets the rest.
    fn split(self, tokens: usize, cached: usize) -> Tokens {
        let (cached, written) = (cached.min(tokens), tokens.saturating_sub(cached));
        let (written, written_long) = if self.is_long { (0, written) } else { (written, 0) };
        Tokens { cached, written, written_long, ..Tokens::default() }
    }

    /// A request of `tokens` that misses the cache as `real` did.
    fn resized(self, real: Tokens, tokens: usize) -> Tokens {
        let cached = real.cached.min(tokens);
        match real.written + real.written_long {
            0 => Tokens { cached, plain: tokens - cached, ..Tokens::default() },
            _ => self.split(tokens, cached),
        }
    }
}
