//! What a step and a summary add to the proxy's [`Tally`](crate::Tally).

use ctxfold::{Format, Usage};
use ctxfold_core::session::Call;
use ctxfold_core::{LONG_CACHE_LIFETIME, summary_request_tokens};

use crate::billing::{Asked, Caching, StepFacts, StepSize};
use crate::step::Step;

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

    /// Counts the calls for one summary. With no `usage`, it is taken to have `output` tokens.
    pub(crate) fn count_summary(&self, usage: Option<Usage>, output: usize, asked: Asked) {
        let (model, upstream) = match &self.proxy.settings.summary_model {
            Some(model) => (model.name(), String::new()),
            None => (&*self.model.name, self.proxy.upstream.to_string()),
        };
        let estimate = || {
            let (history, budget) = (&self.request.history, self.session.budget());
            let view = budget.count(history);
            let Asked::InView(order) = asked else { return Usage::new(view, output) };
            let mut usage =
                Usage::new(view + summary_request_tokens(history, order, &budget), output);
            usage.cached_input =
                if self.proxy.metrics.tally().may_cache(model, &upstream) { view } else { 0 };
            usage
        };
        let counted = usage.unwrap_or_else(estimate);
        self.proxy.metrics.tally().add_summary(
            model,
            &upstream,
            self.caching(),
            &counted,
            usage.is_some(),
        );
    }

    fn caching(&self) -> Caching {
        let history = &self.request.history;
        Caching {
            reports_writes: history.format() == Format::Anthropic,
            is_long: history.cache_lifetime() == LONG_CACHE_LIFETIME,
        }
    }
}
