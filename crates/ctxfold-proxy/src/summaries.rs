//! Summaries, written in the background ahead of the trigger. A fold takes one if it is ready.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::internal::{Cache, Summarised, summarise};
use ctxfold::store::{FoldQuery, summaries_prefix};
use ctxfold::{CompactOptions, Error, Fold, Model, ModelError, Strategy, Summary};
use ctxfold_core::{Request, SummaryOrder, accept_summary, summary_ahead};
use tokio::sync::Semaphore;

use crate::folds::Chain;
use crate::guarded::{Access, GuardedStore};
use crate::inflight::Held;
use crate::sealing::Seal;
use crate::step::Step;

const MAX_AT_ONCE: usize = 64;
const DEADLINE: Duration = Duration::from_secs(600);
/// How long a summary waits in the store for its fold.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// How far back a fold looks for one.
const MAX_AGE_MESSAGES: usize = 2000;
const REMEMBERED_SUMMARIES: usize = 2000;
const REMEMBERED_ATTEMPTS: usize = 20_000;

pub(crate) struct Summaries {
    store: Arc<GuardedStore>,
    pub(crate) separate: Option<Arc<dyn Model>>,
    /// By the same keys as in the store, which may be down.
    written: Cache<String, String>,
    attempts: Cache<String, ()>,
    lifetime: Duration,
    slots: Arc<Semaphore>,
}

impl Summaries {
    pub(crate) fn new(
        store: Arc<GuardedStore>,
        separate: Option<Arc<dyn Model>>,
        retention: Option<Duration>,
    ) -> Self {
        let (written, attempts) =
            (Cache::new(REMEMBERED_SUMMARIES), Cache::new(REMEMBERED_ATTEMPTS));
        let (slots, lifetime) =
            (Arc::new(Semaphore::new(MAX_AT_ONCE)), retention.unwrap_or(LIFETIME).min(LIFETIME));
        Self { store, separate, written, attempts, lifetime, slots }
    }

    /// The latest summary of this very chain, if it covers more than the fold's.
    pub(crate) async fn ready(&self, request: &Request, chain: &Chain) -> Option<Summary> {
        let covered =
            request.history.fold().and_then(Fold::summary).map_or(0, |summary| summary.through);
        let latest_first = (covered + 1..=request.history.len()).rev().take(MAX_AGE_MESSAGES);
        let mut query = FoldQuery::default();
        query.facts = latest_first.clone().map(|through| summary_key(chain, through)).collect();
        let stored = self.store.call(Access::Read, |store| store.find_fold(&query)).await;
        let mut stored = stored.unwrap_or_default().facts.into_iter();
        latest_first.zip(&query.facts).find_map(|(through, key)| {
            let seal = || Seal::new(&chain.scope, &request.history, through);
            let text = stored.next().flatten().and_then(|sealed| Seal::open(sealed, seal));
            let text = text.or_else(|| self.written.get(key));
            Some(Summary::new(text?, through))
        })
    }

    /// It is sealed, since it may wait for a fold that is never made. Nothing then names its
    /// conversation, so forgetting that could not find it.
    async fn keep(&self, Summary { text, through, .. }: &Summary, step: &Step) {
        let key = summary_key(&step.chain, *through);
        self.written.insert(key.clone(), text.clone());
        let sealed = Seal::new(&step.chain.scope, &step.request.history, *through).close(text);
        let _ = self
            .store
            .call(Access::WriteFact, |store| store.set_fact(&key, &sealed, self.lifetime))
            .await;
    }
}

/// Starts a summary if the trigger is near. There is one attempt between two folds, by one replica.
pub(crate) fn start_if_near(step: Step, tokens: usize, held: Held) {
    let (config, summaries) = (&step.proxy.config, &step.proxy.summaries);
    if !config.proxy.summaries || config.compaction.strategy != Strategy::Ledger {
        return;
    }
    let Some(order) = summary_ahead(&step.request.history, &step.budget(), tokens) else { return };
    let attempt = attempt_key(&step);
    let Ok(slot) = Arc::clone(&summaries.slots).try_acquire_owned() else { return };
    if summaries.attempts.get(&attempt).is_some() {
        return;
    }
    summaries.attempts.insert(attempt.clone(), ());
    tokio::spawn(async move {
        let (_slot, _held) = (slot, held);
        let store = &step.proxy.summaries.store;
        if store.call(Access::WriteFact, |store| store.claim(&attempt, "", DEADLINE)).await
            == Ok(false)
        {
            return;
        }
        let is_skipped = step.route.facts().summary_backoff.skips();
        let outcome = if is_skipped { "skipped" } else { attempt_to_write(&step, order).await };
        // The claim was short in case this replica died. Now no other is to try again.
        let lifetime = step.proxy.summaries.lifetime;
        let _ = store.call(Access::WriteFact, |store| store.set_fact(&attempt, "", lifetime)).await;
        step.proxy.metrics.summary(outcome);
    });
}

/// Gives the outcome's label in the metrics.
async fn attempt_to_write(step: &Step, order: SummaryOrder) -> &'static str {
    let outcome = tokio::time::timeout(DEADLINE, write(step, order)).await;
    let Err(why) = outcome.unwrap_or(Err(ModelError::Timeout(DEADLINE).into())) else {
        step.route.facts().summary_backoff.accepted();
        return "written";
    };
    // A provider's error costs nothing, and is likely to pass.
    if matches!(why, Error::Summary(_)) {
        step.route.facts().summary_backoff.rejected();
    }
    tracing::warn!("no summary, so the ledger alone makes the next fold: {why}");
    "failed"
}

async fn write(step: &Step, order: SummaryOrder) -> Result<(), Error> {
    let (summaries, request, chain) = (&step.proxy.summaries, &step.request, &step.chain);
    let late = summaries.ready(request, chain).await;
    let model: Arc<dyn Model> = match (&summaries.separate, step.upstream_model()) {
        (Some(model), _) => Arc::clone(model),
        (None, Some(model)) => {
            if let Some(summary) = write_from_cache(step, &model, order, late.as_ref()).await? {
                summaries.keep(&summary, step).await;
                return Ok(());
            }
            Arc::new(model)
        }
        (None, None) => return Err(Error::NoModel),
    };
    let options =
        late.into_iter().fold(CompactOptions::new(step.budget()), CompactOptions::summary);
    let Summarised { summary, failure, .. } =
        summarise(&request.history, order, &*model, &options).await;
    if let Some(summary) = &summary {
        summaries.keep(summary, step).await;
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
    let is_allowed = !step.route.facts().needs_flat_summary;
    let Some(body) =
        is_allowed.then(|| step.request.summary_body(order, late, &step.budget())).flatten()
    else {
        return Ok(None);
    };
    match model.send_body(body, &mut |_| {}).await {
        Ok(reply) => Ok(accept_summary(&reply, order.tokens)
            .ok()
            .map(|text| Summary::new(text, order.through))),
        Err(ModelError::Overflow { .. } | ModelError::Signature(_)) => Ok(None),
        Err(error) if is_about_shape(&error) => {
            step.route.facts().needs_flat_summary = true;
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

/// llama.cpp reports what its chat template refuses as a server error.
fn is_about_shape(error: &ModelError) -> bool {
    let ModelError::Provider { status, message, .. } = error else { return false };
    matches!(status, 400 | 422)
        || ["template", "role"].iter().any(|word| message.to_lowercase().contains(word))
}

fn summary_key(chain: &Chain, through: usize) -> String {
    format!("{}through {}", summaries_prefix(&chain.lookup), chain.ids[through])
}

/// The same for all steps between two folds of one conversation.
fn attempt_key(step: &Step) -> String {
    let since = step.fold.as_ref().map_or_else(|| common_start(step), |known| known.fold.made_at());
    format!("attempt {} {}", step.chain.lookup, step.chain.first_reply(&step.request, since))
}

/// Conversations may start with the same greeting or examples, so they are told apart only after up
/// to a third of their room. It is rounded so that a change to the tools seldom moves it.
fn common_start(step: &Step) -> usize {
    let history = &step.request.history;
    let room = step.budget().trigger().unwrap_or(0).saturating_sub(history.fixed_tokens());
    let (start, mut tokens) = (1 << (room / 3).max(1).ilog2(), 0);
    let within = (1..history.len()).filter_map(|number| history.message(number));
    within
        .take_while(|message| {
            tokens += message.tokens();
            tokens < start
        })
        .count()
}
