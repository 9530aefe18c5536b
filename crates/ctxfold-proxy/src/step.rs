//! The proxy as a front end: one request, with its folds in the store and its view sent upstream.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use axum::http::request::Parts;
use bytes::Bytes;
use ctxfold::internal::{Chain, FrontEnd, Tracked, session_settings};
use ctxfold::{
    CompactOptions, CompactionResult, Error, History, HttpModel, Model, ModelError, Receipt,
    Strategy,
};
use ctxfold_core::Request;
use ctxfold_core::session::{Call, FoldOrder, LEAST_WINDOW, Session, Summaries};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::caller::Caller;
use crate::fold_lease;
use crate::models::UpstreamModel;
use crate::refusal::Refusal;
use crate::reply::Reply;
use crate::state::State;
use crate::upstream::Target;

pub(crate) struct Step {
    pub(crate) proxy: Arc<State>,
    pub(crate) request: Request,
    pub(crate) caller: Caller,
    pub(crate) model: Arc<UpstreamModel>,
    pub(crate) tracked: Tracked,
    pub(crate) session: Session,
    /// The last request that was sent, and its reply.
    pub(crate) sent: Option<(Call, Reply)>,
    target: Target,
    /// The body as it came, which may be compressed.
    original: Bytes,
    arrived: Instant,
    /// Whether the upstream is expected to accept the caller. If not, its fold is saved only once
    /// the upstream has, so that a refused key leaves nothing in the store.
    is_trusted: bool,
}

impl Step {
    /// Finds the request's fold, and begins its step.
    pub(crate) async fn new(
        proxy: &Arc<State>,
        parts: &Parts,
        target: Target,
        mut request: Request,
        original: Bytes,
        arrived: Instant,
    ) -> Self {
        let (config, mut caller) = (&proxy.settings.config, proxy.callers.identify(parts));
        let (lookup, model_key) = keys(proxy, parts, &caller, &request.model);
        let model = proxy.models.get(&model_key);
        let chain = Chain::new(&caller.scope, lookup, &request.history);
        let facts = [model.window_key.clone(), caller.verdict_key()];
        let (tracked, [window, verdict]) =
            proxy.tracker.find(&proxy.store, chain, &mut request.history, facts).await;
        window.iter().for_each(|stored| model.adopt_stored_window(stored));
        caller.stored_verdict = verdict;
        if !config.proxy.keep_messages {
            request.hide_recall();
        }
        config.compaction.pinned.iter().for_each(|text| request.history.pin(text));

        let is_ahead = config.proxy.summaries && config.compaction.strategy == Strategy::Ledger;
        let summaries = if is_ahead { Summaries::InBackground } else { Summaries::Never };
        let settings = session_settings(&proxy.compactor, summaries);
        let mut session = Session::new(settings, model.shared.clone());
        tracked.resume(&mut session);
        let stated = stated_window(proxy, &model, &target, &request).await;
        session.begin_step(SystemTime::now(), stated, request.output_cap());
        // A fold in a credential's own scope shows that the credential was accepted before.
        let has_own_fold = tracked.handle().is_some() && caller.has_own_scope();
        let is_trusted = proxy.verdicts.is_accepted(&caller).unwrap_or(has_own_fold);
        let (proxy, sent) = (Arc::clone(proxy), None);
        Self {
            proxy,
            request,
            caller,
            model,
            tracked,
            session,
            sent,
            target,
            original,
            arrived,
            is_trusted,
        }
    }

    /// The request's own model, with the caller's credentials.
    pub(crate) fn own_model(&self) -> HttpModel {
        let model = self.target.model(self.request.history.format(), &self.request.model);
        self.session.budget().window().into_iter().fold(model, HttpModel::max_context_size)
    }

    /// The model that writes this step's fold, if the strategy is the simple one.
    fn simple_writer(&self) -> Option<Arc<dyn Model>> {
        let settings = &self.proxy.settings;
        if settings.config.compaction.strategy != Strategy::Simple
            || !settings.config.proxy.summaries
        {
            return None;
        }
        match &settings.summary_model {
            Some(model) => {
                self.proxy.verdicts.is_accepted(&self.caller)?.then(|| Arc::clone(model))
            }
            None => Some(Arc::new(self.own_model())),
        }
    }

    async fn compact(
        &mut self,
        writer: Option<Arc<dyn Model>>,
        options: CompactOptions,
    ) -> Result<CompactionResult, Error> {
        let (proxy, history) = (Arc::clone(&self.proxy), &mut self.request.history);
        if let Some(writer) = writer {
            match proxy.compactor.clone().summariser(writer).compact(history, &options).await {
                Ok(result) => {
                    // Whoever got a summary was accepted.
                    self.is_trusted = true;
                    return Ok(result);
                }
                Err(why) => tracing::warn!(
                    "the simple strategy failed, so the ledger makes this fold: {why}"
                ),
            }
        }
        let ready = proxy.summaries.ready(history, &self.tracked.chain).await;
        let options = ready.into_iter().fold(options, CompactOptions::summary);
        let slot = Arc::clone(&proxy.fold_slots).acquire_owned().await;
        let mut taken = std::mem::replace(history, History::new(history.format()));
        // It calls no model, so it is all computation. `block_in_place` would move the server from
        // thread to thread, and allocators keep a heap for each, which the caches would fill in turn.
        let work = spawn_blocking(move || {
            let _slot = slot;
            (Handle::current().block_on(proxy.ledger.compact(&mut taken, &options)), taken)
        });
        let result;
        (result, *history) = work.await.expect("a fold neither panics nor is aborted");
        result
    }

    fn log_fold(&self, receipt: &Receipt, started: Instant) {
        self.proxy.metrics.fold(receipt.reason);
        tracing::info!(
            handle = self.tracked.handle(),
            caller = self.caller.scope,
            model = ?self.request.model.chars().take(80).collect::<String>(),
            reason = receipt.reason.to_string(),
            tokens_before = receipt.tokens_before,
            tokens_after = receipt.tokens_after,
            window = receipt.budget.window(),
            folded = receipt.folded,
            clipped = receipt.clipped.len(),
            summary_through = receipt.summary_through,
            ms = started.elapsed().as_millis() as u64,
            "fold",
        );
    }
}

impl FrontEnd for Step {
    type Error = Refusal;

    fn parts(&mut self) -> (&mut Session, &History) {
        (&mut self.session, &self.request.history)
    }

    /// It never fails, since the provider may take a request that we see no room for.
    async fn fold(&mut self, order: FoldOrder) -> Result<bool, Refusal> {
        let (writer, started) = (self.simple_writer(), Instant::now());
        let mut lease = None;
        if writer.is_some() {
            lease = fold_lease::acquire(
                &self.proxy.store,
                &mut self.tracked,
                &mut self.request.history,
            )
            .await;
            if lease.is_none() {
                return Ok(true);
            }
        }
        let options = CompactOptions::ordered(order, Some(self.tracked.next_handle()));
        let result = self.compact(writer, options).await.inspect_err(|why| {
            tracing::warn!("the request cannot be compacted, and is sent as it is: {why}");
        });
        let Ok(CompactionResult { fold: Some(fold), receipt, .. }) = result else {
            return Ok(false);
        };
        self.tracked.add_fold(fold, &self.request.history);
        if self.is_trusted && !order.is_guess {
            self.tracked.save(&mut self.request.history).await;
        }
        drop(lease);
        self.log_fold(&receipt, started);
        Ok(true)
    }

    async fn send(&mut self, call: Call) -> Result<Option<ModelError>, Refusal> {
        let (body, refused) = (self.request.body(call.cap), self.sent.take());
        match refused.as_ref().map(|(_, reply)| reply.is_overflow()) {
            None => self.proxy.metrics.delay(self.arrived.elapsed()),
            Some(true) => self.proxy.metrics.overflow(true),
            Some(false) => {}
        }
        // A stated window can be far too large, so only a tiny request is sure to fit.
        let asked = call.tokens.saturating_add(call.cap.unwrap_or(0));
        let may_overflow = asked > LEAST_WINDOW / 2 || refused.is_some();
        drop(refused);
        let response = match body {
            Some(body) => self.target.for_other_body().send(Some(body.into())).await?,
            None => self.target.send(Some(self.original.clone().into())).await?,
        };
        let (_, reply) = self.sent.insert((call, Reply::open(response, may_overflow).await));
        Ok(reply.error.clone())
    }
}

/// What the request's folds are stored under, and its model's window. Neither may ever change.
fn keys(proxy: &State, parts: &Parts, caller: &Caller, model: &str) -> (String, String) {
    let (scope, model, upstream) =
        (caller.scope.as_bytes(), model.as_bytes(), proxy.upstream.to_string());
    // Some providers name the model in the path and not in the body.
    let place = parts.uri.path().trim_start_matches("/v1").as_bytes();
    let of_folds = [b"folds", scope, model, place, proxy.fold_settings.as_bytes()];
    let betas =
        ["anthropic-beta", "openai-beta"].iter().flat_map(|name| parts.headers.get_all(*name));
    let mut of_model = vec![b"route", scope, model, place, upstream.as_bytes()];
    of_model.extend(betas.map(|value| value.as_bytes()));
    (proxy.callers.key(&of_folds), proxy.callers.key(&of_model))
}

/// The provider's listing is not read for a request that fits any window.
async fn stated_window(
    proxy: &State,
    model: &Arc<UpstreamModel>,
    target: &Target,
    request: &Request,
) -> Option<usize> {
    let (settings, name) = (&proxy.settings, &request.model);
    let given = settings.window.or_else(|| settings.config.window_of_provider_model(name));
    let cap = request.output_cap().asked.unwrap_or(0);
    if given.is_some() || request.history.unfolded_tokens().saturating_add(cap) <= LEAST_WINDOW / 2
    {
        return given;
    }
    model.listed_window(|| target.model(request.history.format(), name)).await
}
