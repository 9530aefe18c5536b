//! Writing a summary in the background, when a session asks for one.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ctxfold::internal::{Access, Summarised, summarise};
use ctxfold::{CompactOptions, Error, Fold, Model, ModelError, Reply, Summary, estimate_tokens};
use ctxfold_core::{SummaryOrder, accept_summary};
use tokio::sync::OwnedSemaphorePermit;

use crate::billing::Asked;
use crate::in_flight::Reservation;
use crate::step::Step;

const DEADLINE: Duration = Duration::from_secs(600);

/// Forks, retries and other replicas may each be asked for one between the same two folds. Only the
/// first of them makes the attempt.
pub(crate) fn start(
    step: Step,
    order: SummaryOrder,
    slot: OwnedSemaphorePermit,
    held: Reservation,
) {
    let (attempt, attempts) = (attempt_key(&step), &step.proxy.summaries.attempts);
    if attempts.get(&attempt).is_some() {
        return;
    }
    attempts.insert(attempt.clone(), ());
    tokio::spawn(async move {
        let (_slot, _held, store) = (slot, held, &step.proxy.store);
        if store.call(Access::WriteFact, |store| store.claim(&attempt, "", DEADLINE)).await
            == Ok(false)
        {
            return;
        }
        let is_skipped = step.model.shared.facts().summary_backoff.skips();
        let outcome = if is_skipped { "skipped" } else { attempt_to_write(&step, order).await };
        // The claim was short in case this replica died. Now no other is to try again.
        let lifetime = step.proxy.summaries.lifetime;
        let _ = store.call(Access::WriteFact, |store| store.set_fact(&attempt, "", lifetime)).await;
        step.proxy.metrics.summary(outcome);
    });
}

/// Gives the outcome's label in the metrics.
async fn attempt_to_write(step: &Step, order: SummaryOrder) -> &'static str {
    step.proxy.metrics.tally().pending_summaries += 1;
    let outcome = tokio::time::timeout(DEADLINE, write(step, order)).await;
    step.proxy.metrics.tally().pending_summaries -= 1;
    let Err(why) = outcome.unwrap_or(Err(ModelError::Timeout(DEADLINE).into())) else {
        step.model.shared.facts().summary_backoff.accepted();
        return "written";
    };
    // A provider's error costs nothing, and is likely to pass.
    if matches!(why, Error::Summary(_)) {
        step.model.shared.facts().summary_backoff.rejected();
    }
    tracing::warn!("no summary, so the ledger alone makes the next fold: {why}");
    "failed"
}

async fn write(step: &Step, order: SummaryOrder) -> Result<(), Error> {
    let (summaries, history, tracked) =
        (&step.proxy.summaries, &step.request.history, &step.tracked);
    let late = summaries.ready(history, tracked).await;
    let model: Arc<dyn Model> = match &step.proxy.settings.summary_model {
        Some(model) => Arc::clone(model),
        None => {
            let model = step.own_model();
            if let Some(summary) = write_from_cache(step, &model, order, late.as_ref()).await? {
                summaries.keep(&summary, history, tracked).await;
                return Ok(());
            }
            Arc::new(model)
        }
    };
    let options =
        late.into_iter().fold(CompactOptions::new(step.session.budget()), CompactOptions::summary);
    let Summarised { summary, failure, usage } = summarise(history, order, &*model, &options).await;
    if usage.is_some() || summary.is_some() {
        let written = summary.as_ref().map_or(0, |summary| estimate_tokens(&summary.text));
        step.count_summary(usage, written, Asked::Flat);
    }
    if let Some(summary) = &summary {
        summaries.keep(summary, history, tracked).await;
    }
    failure.map_or(Ok(()), Err)
}

/// Asks in the agent's own form. `None` means that a flat transcript may still do.
async fn write_from_cache(
    step: &Step,
    model: &ctxfold::HttpModel,
    order: SummaryOrder,
    late: Option<&Summary>,
) -> Result<Option<Summary>, Error> {
    let is_allowed = !step.model.needs_flat_summary.load(Ordering::Relaxed);
    let Some(body) = is_allowed
        .then(|| step.request.summary_body(order, late, &step.session.budget()))
        .flatten()
    else {
        return Ok(None);
    };
    let answer = send_asking_for_usage(step, model, body).await;
    answer.iter().for_each(|reply| {
        step.count_summary(reply.usage, estimate_tokens(&reply.text()), Asked::InView(order))
    });
    match answer {
        Ok(reply) => Ok(accept_summary(&reply, &step.request.history, order, late)
            .ok()
            .map(|text| Summary::new(text, order.through))),
        Err(ModelError::Overflow { .. } | ModelError::Signature(_)) => Ok(None),
        Err(error) if is_about_shape(&error) => {
            step.model.needs_flat_summary.store(true, Ordering::Relaxed);
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

/// The receipt needs the usage, but a few servers refuse a stream that asks for it.
async fn send_asking_for_usage(
    step: &Step,
    model: &ctxfold::HttpModel,
    body: String,
) -> Result<Reply, ModelError> {
    let known = &step.model.gives_usage;
    if let Some(asking) =
        step.request.asking_for_usage(&body).filter(|_| known.get() != Some(&false))
    {
        match model.send_body(asking, &mut |_| {}).await {
            Err(ModelError::Provider { message, .. }) if message.contains("stream_options") => {}
            answer => return answer,
        }
    }
    model.send_body(body, &mut |_| {}).await
}

/// llama.cpp reports what its chat template refuses as a server error.
fn is_about_shape(error: &ModelError) -> bool {
    let ModelError::Provider { status, message, .. } = error else { return false };
    matches!(status, 400 | 422)
        || ["template", "role"].iter().any(|word| message.to_lowercase().contains(word))
}

/// The same for all steps between two folds of one conversation.
fn attempt_key(step: &Step) -> String {
    let (history, chain) = (&step.request.history, &step.tracked.chain);
    let since = history.fold().map_or_else(|| common_start(step), Fold::made_at);
    format!("attempt {} {}", chain.lookup, chain.first_reply(history, since))
}

/// Conversations may start with the same greeting or examples, so they are told apart only after up
/// to a third of their room. It is rounded so that a change to the tools seldom moves it.
fn common_start(step: &Step) -> usize {
    let history = &step.request.history;
    let room = step.session.budget().trigger().unwrap_or(0).saturating_sub(history.fixed_tokens());
    let (start, mut tokens) = (1 << (room / 3).max(1).ilog2(), 0);
    let within = (1..history.len()).filter_map(|number| history.message(number));
    within
        .take_while(|message| {
            tokens += message.tokens();
            tokens < start
        })
        .count()
}
