//! Shadow mode: the request goes on as it came, and its step is only played through, for the tally.

use std::sync::Arc;

use axum::response::Response;
use ctxfold::internal::{FrontEnd, StepEnd, run_step};
use ctxfold::{History, Measurement, ModelError};
use ctxfold_core::session::{Call, ExcerptOrder, FoldOrder, Session, USUAL_SUMMARY_TOKENS};

use crate::billing::Asked;
use crate::metrics::Handling;
use crate::refusal::Refusal;
use crate::reply::{Observed, Reply, ReplyWatcher};
use crate::step::Step;

/// A step whose view is never sent.
struct Shadow {
    step: Step,
    call: Option<Call>,
}

/// `reply` is the upstream's answer to the request as it came.
pub(crate) async fn relay(step: Step, reply: Reply) -> Response {
    let metrics = Arc::clone(&step.proxy.metrics);
    metrics.request(Handling::Passed);
    if reply.error.is_some() {
        metrics.tally().add_failure(reply.is_overflow());
        return reply.relay(None);
    }
    let mut shadow = Shadow { step, call: None };
    let (end, Shadow { mut step, call }) = (run_step(&mut shadow).await, shadow);
    let Some(call) = call else { return reply.relay(None) };
    if let Ok(StepEnd::Accepted(Some(order))) = end {
        let asked = if step.proxy.settings.summary_model.is_some() {
            Asked::Flat
        } else {
            Asked::InView(order)
        };
        step.count_summary(None, order.tokens.min(USUAL_SUMMARY_TOKENS), asked);
    }
    let history = &mut step.request.history;
    step.tracked.save(history).await;
    step.tracked.save_excerpts(history).await;
    step.tracked.renewal().map(tokio::spawn);
    let (ending, format, is_view) =
        (step.tracked.ending(history), history.format(), history.fold().is_none());
    ending.remember(&mut step.session);

    let (facts, mut session) = (step.facts(call), step.session);
    reply.relay(Some(ReplyWatcher::new(format, move |observed| match observed {
        // Once there is a fold, the provider's count is not that of the view.
        Observed::PromptTokens(read)
            if is_view && session.counted(read) == Measurement::Accepted =>
        {
            ending.remember(&mut session)
        }
        Observed::End(usage) => metrics.tally().add_step(facts.clone(), usage),
        _ => {}
    })))
}

impl FrontEnd for Shadow {
    type Error = Refusal;

    fn parts(&mut self) -> (&mut Session, &History) {
        self.step.parts()
    }

    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Refusal> {
        self.step.fold(order).await
    }

    async fn excerpt(&mut self, order: ExcerptOrder) {
        self.step.excerpt(order).await;
    }

    async fn send(&mut self, call: Call) -> Result<Option<ModelError>, Refusal> {
        self.call = Some(call);
        Ok(None)
    }
}
