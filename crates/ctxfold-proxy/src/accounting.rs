//! What a step and a summary add to the proxy's [`Tally`](crate::Tally).

use ctxfold::{Format, Usage};
use ctxfold_core::LONG_CACHE_LIFETIME;
use ctxfold_core::session::Call;

use crate::step::Step;
use crate::tally::{Caching, StepFacts, StepSize};

impl Step {
    /// The facts of this step, whose view was counted as `call` says.
    pub(crate) fn facts(&self, call: Call) -> StepFacts {
        let (session, history, budget) =
            (&self.session, &self.request.history, self.session.budget());
        let added = |estimate| session.count_unseen(estimate) - session.count_unseen(0);
        let (whole, view) = (history.unfolded_tokens(), call.estimate());
        let size = match history.fold() {
            Some(_) => (call.tokens + added(whole)).saturating_sub(added(view)),
            None => call.tokens,
        };
        let since = |len: usize| {
            (len + 1..=history.len())
                .filter_map(|number| history.message(number))
                .map(ctxfold::Message::tokens)
                .sum()
        };
        let last = self.tracked.last_step.as_ref().filter(|_| !self.had_cache_expired);
        StepFacts {
            model: self.model.name.clone(),
            upstream: self.proxy.upstream.to_string(),
            size: StepSize {
                history: size,
                view: call.tokens,
                trigger: budget.trigger(),
                window: budget.window(),
            },
            caching: self.caching(),
            fixed: session.count_unseen(history.fixed_tokens()),
            fresh: last.map(|last| added(since(last.len))),
            is_fold_new: self.is_fold_new,
            handle: self
                .tracked
                .handle()
                .filter(|_| self.proxy.settings.config.proxy.keep_messages)
                .map(Into::into),
            is_shadow: self.proxy.settings.config.proxy.shadow,
        }
    }

    /// Counts a call for a summary, whose reply had this `text`.
    pub(crate) fn count_written_summary(&self, usage: Option<Usage>, text: &str) {
        match usage {
            Some(usage) => self.count_summary(usage, true),
            None => self.count_unreported_summary(ctxfold::estimate_tokens(text)),
        }
    }

    /// It is the proxy's summary model that is paid, if it has one.
    fn count_summary(&self, usage: Usage, is_reported: bool) {
        let (model, upstream) = match &self.proxy.settings.summary_model {
            Some(model) => (model.name(), String::new()),
            None => (&*self.model.name, self.proxy.upstream.to_string()),
        };
        self.proxy.metrics.tally().add_summary(
            model,
            &upstream,
            self.caching(),
            &usage,
            is_reported,
        );
    }

    /// Counts a summary whose usage is not known, as one that reads the view from the cache and writes `output`.
    pub(crate) fn count_unreported_summary(&self, output: usize) {
        let mut usage = Usage::new(self.session.budget().count(&self.request.history), output);
        usage.cached_input = usage.input;
        self.count_summary(usage, false);
    }

    fn caching(&self) -> Caching {
        let history = &self.request.history;
        Caching {
            reports_writes: history.format() == Format::Anthropic,
            is_long: history.cache_lifetime() == LONG_CACHE_LIFETIME,
        }
    }
}
