//! What a proxy has sent and spent, beside what would have been sent without it.

use std::ops::AddAssign;

use ctxfold::Usage;
use serde::{Deserialize, Serialize};

/// Callers name the models, so beyond this many they are counted together.
const MAX_MODELS: usize = 64;

/// The counts since a proxy started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// One for each model and upstream.
    pub models: Vec<ModelTally>,
    /// Folds that a provider accepted.
    pub folds: usize,
    /// Requests for a model that were forwarded without being read.
    pub unread: usize,
    /// Summaries that were asked for and have not come yet.
    pub pending_summaries: usize,
    /// The step with the longest history.
    pub largest: Option<StepSize>,
    /// The last step.
    pub latest: Option<StepSize>,
    /// The newest fold of the longest conversation that has one, and the size of that one's history.
    pub handle: Option<(usize, String)>,
}

/// The size of one step, as its provider counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StepSize {
    pub history: usize,
    pub view: usize,
    pub trigger: Option<usize>,
    pub window: Option<usize>,
}

/// The counts for one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelTally {
    /// The provider's name for it.
    pub model: String,
    /// The provider's URL.
    pub upstream: String,
    /// Whether its API is known to charge more for what it writes to the cache.
    pub charges_for_writes: bool,
    /// The requests as the provider got them.
    pub real: Calls,
    /// An estimate of the same requests without ctxfold or, in shadow mode, with it.
    pub otherwise: Tokens,
    /// The calls for summaries.
    pub summaries: Calls,
}

/// Some calls to a model, and their tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    /// How many.
    pub count: usize,
    /// The tokens of those whose usage the provider reported.
    pub reported: Tokens,
    /// Our estimate for the others.
    pub estimated: Tokens,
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

impl Tally {
    /// Adds the counts of another proxy of the same process.
    pub fn merge(&mut self, other: Self) {
        self.models.extend(other.models);
        self.folds += other.folds;
        self.unread += other.unread;
        self.pending_summaries += other.pending_summaries;
        let is_larger =
            other.largest.map(|size| size.history) > self.largest.map(|size| size.history);
        if is_larger {
            (self.largest, self.latest) = (other.largest, other.latest);
        }
        self.handle = self.handle.take().max(other.handle);
    }

    /// Counts an accepted step, with the usage of its reply if that had one.
    pub(crate) fn add_step(&mut self, step: StepFacts, usage: Option<Usage>) {
        let StepFacts { size, caching, fresh, is_fold_new, is_shadow, .. } = step;
        self.folds += usize::from(is_fold_new);
        self.latest = Some(size);
        self.largest = self.largest.filter(|largest| largest.history > size.history).or(Some(size));
        self.handle = self.handle.take().max(step.handle.map(|handle| (size.history, handle)));

        let own = self.model(&step.model, &step.upstream, caching);
        let (real_size, other_size) =
            if is_shadow { (size.history, size.view) } else { (size.view, size.history) };
        // Of a view with a new fold the cache has only the fixed part.
        let assumed = |tokens: usize, is_rewritten: bool, fresh: Option<usize>| {
            let cached = fresh.map_or(0, |fresh| {
                if is_rewritten { step.fixed } else { tokens.saturating_sub(fresh) }
            });
            caching.split(tokens, cached)
        };
        let real = usage.map_or_else(
            || assumed(real_size, is_fold_new && !is_shadow, fresh),
            |usage| caching.billed(&usage),
        );
        own.real.add(real, usage.is_some());

        let total = (real.input() + other_size).saturating_sub(real_size);
        let is_warm =
            real.cached > 0 && 2 * real.cached >= real.input().saturating_sub(fresh.unwrap_or(0));
        own.otherwise += match () {
            () if other_size == real_size => real,
            // The real request missed the cache because of the fold, and says nothing of the other.
            () if is_fold_new && !is_shadow => {
                assumed(total, false, fresh.filter(|_| own.real.tokens().cached > 0))
            }
            () if is_fold_new => assumed(total, true, fresh.filter(|_| is_warm)),
            () if is_warm => {
                let missed = (real.input() - real.cached).min(total);
                if missed < total {
                    Tokens { cached: total - missed, ..real }
                } else {
                    caching.split(total, 0)
                }
            }
            () => caching.resized(real, total),
        };
    }

    /// Counts the calls for one summary.
    pub(crate) fn add_summary(
        &mut self,
        model: &str,
        upstream: &str,
        caching: Caching,
        usage: &Usage,
        is_reported: bool,
    ) {
        let tokens = Tokens { output: usage.output, ..caching.billed(usage) };
        self.model(model, upstream, caching).summaries.add(tokens, is_reported);
    }

    fn model(&mut self, model: &str, upstream: &str, caching: Caching) -> &mut ModelTally {
        let find = |all: &[ModelTally], model: &str| {
            all.iter().position(|own| own.model == model && own.upstream == upstream)
        };
        let model = if self.models.len() < MAX_MODELS || find(&self.models, model).is_some() {
            model
        } else {
            "others"
        };
        let at = find(&self.models, model).unwrap_or_else(|| {
            let (model, upstream, charges_for_writes) =
                (model.into(), upstream.into(), caching.reports_writes);
            self.models.push(ModelTally {
                model,
                upstream,
                charges_for_writes,
                ..ModelTally::default()
            });
            self.models.len() - 1
        });
        &mut self.models[at]
    }
}

impl Calls {
    /// Reported and estimated together.
    pub fn tokens(&self) -> Tokens {
        let mut all = self.reported;
        all += self.estimated;
        all
    }

    fn add(&mut self, tokens: Tokens, is_reported: bool) {
        self.count += 1;
        *if is_reported { &mut self.reported } else { &mut self.estimated } += tokens;
    }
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

impl AddAssign for Calls {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.reported += other.reported;
        self.estimated += other.estimated;
    }
}

impl Caching {
    /// A provider can report any number, and sums of them must not overflow.
    fn billed(self, usage: &Usage) -> Tokens {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The cached and the written tokens that would otherwise have been sent in the last of these steps.
    fn otherwise(is_shadow: bool, steps: &[(usize, usize, bool, usize)]) -> (usize, usize) {
        let (mut tally, mut before) = (Tally::default(), Tokens::default());
        for (history, view, is_fold_new, cached) in steps.iter().copied() {
            before = tally.models.first().map(|own| own.otherwise).unwrap_or_default();
            let mut usage = Usage::new(if is_shadow { history } else { view }, 5);
            usage.cached_input = cached;
            let step = StepFacts {
                model: "m".into(),
                upstream: "u".into(),
                size: StepSize { history, view, trigger: None, window: None },
                caching: Caching { reports_writes: false, is_long: false },
                fixed: 10,
                fresh: Some(100),
                is_fold_new,
                handle: None,
                is_shadow,
            };
            tally.add_step(step, Some(usage));
        }
        let after = tally.models[0].otherwise;
        (after.cached - before.cached, after.written - before.written)
    }

    #[test]
    fn the_other_request_hits_the_cache_when_it_would_have() {
        let (warm, cold) = ((900, 900, false, 800), (900, 900, false, 0));
        assert_eq!(otherwise(false, &[warm, (1000, 300, true, 10)]), (900, 100));
        assert_eq!(
            otherwise(false, &[cold, (1000, 300, true, 0)]),
            (0, 1000),
            "this provider has no cache"
        );
        assert_eq!(otherwise(false, &[(1100, 400, false, 300)]), (1000, 100));
        assert_eq!(
            otherwise(false, &[(1100, 400, false, 10)]),
            (10, 1090),
            "the cache had expired"
        );
        assert_eq!(otherwise(true, &[(1000, 300, true, 900)]), (10, 290));
        assert_eq!(otherwise(true, &[(1100, 400, false, 1000)]), (300, 100));
    }
}
