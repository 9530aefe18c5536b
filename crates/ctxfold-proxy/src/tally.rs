//! What a proxy has sent and spent, beside what would have been sent without it.

use std::ops::AddAssign;

use ctxfold::Usage;
use serde::{Deserialize, Serialize};

use crate::billing::{Caching, StepFacts, StepSize, Tokens};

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
    /// Steps whose client got an error from the provider.
    pub failed: usize,
    /// Those of them that were too long.
    pub too_long: usize,
    /// Summaries that were asked for and have not come yet.
    pub pending_summaries: usize,
    /// The step with the longest history.
    pub largest: Option<StepSize>,
    /// The last step. Of several proxies, it is that of the one with the longest history.
    pub latest: Option<StepSize>,
    /// The newest fold of the longest conversation that has one, and the size of that one's history.
    pub handle: Option<(usize, String)>,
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

impl Tally {
    /// Adds the counts of another proxy of the same process.
    pub fn merge(&mut self, other: Self) {
        self.models.extend(other.models);
        self.folds += other.folds;
        self.unread += other.unread;
        self.failed += other.failed;
        self.too_long += other.too_long;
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
        let size = step.size;
        let own = self.model(&step.model, &step.upstream, step.caching);
        let real = step.real(usage);
        own.real.add(real, usage.is_some());
        own.otherwise += step.otherwise(real, own.real.tokens().cached > 0);

        self.folds += usize::from(step.is_fold_new);
        self.latest = Some(size);
        self.largest = self.largest.filter(|largest| largest.history > size.history).or(Some(size));
        self.handle = self.handle.take().max(step.handle.map(|handle| (size.history, handle)));
    }

    /// Counts a step whose client got an error.
    pub(crate) fn add_failure(&mut self, is_too_long: bool) {
        self.failed += 1;
        self.too_long += usize::from(is_too_long);
    }

    /// Whether the steps so far leave it possible that this model has a prompt cache.
    pub(crate) fn may_cache(&self, model: &str, upstream: &str) -> bool {
        let own = self.models.iter().find(|own| own.model == model && own.upstream == upstream);
        own.is_none_or(|ModelTally { real, .. }| real.count < 2 || real.tokens().cached > 0)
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

impl AddAssign for Calls {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.reported += other.reported;
        self.estimated += other.estimated;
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
