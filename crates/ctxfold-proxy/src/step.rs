//! The proxy as a front end: one request, with its folds in the store and its view sent upstream.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use axum::http::request::Parts;
use bytes::Bytes;
use ctxfold::internal::{Chain, FrontEnd, Origin, Price, Tracked};
use ctxfold::{
    CompactOptions, CompactionResult, Error, History, HttpModel, Model, ModelError, Receipt,
    Strategy,
};
use ctxfold_core::session::{
    Call, ExcerptOrder, FoldOrder, LEAST_WINDOW, Session, Settings, Summaries,
};
use ctxfold_core::wire::{OverflowSign, Purpose, Route};
use ctxfold_core::{LONG_CACHE_LIFETIME, Request, ViewSize};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::billing::Asked;
use crate::caller::Caller;
use crate::models::UpstreamModel;
use crate::refusal::Refusal;
use crate::reply::Reply;
use crate::state::State;
use crate::upstream::Target;
use crate::{fold_lease, origin, own_compaction};

/// An agent adds its reply and the new results to the count that it was given, so we fold this far
/// below the size at which it would compact.
const AHEAD_OF_AGENT: f64 = 0.8;

pub(crate) struct Step {
    pub(crate) proxy: Arc<State>,
    pub(crate) route: Route,
    pub(crate) request: Request,
    pub(crate) caller: Caller,
    pub(crate) model: Arc<UpstreamModel>,
    pub(crate) tracked: Tracked,
    pub(crate) session: Session,
    /// The last request that was sent, and its reply.
    pub(crate) sent: Option<(Call, Reply)>,
    /// Where to note the stored history, if the agent is asking for a summary of its own.
    pub(crate) compacted_session: Option<String>,
    pub(crate) origin: Origin,
    pub(crate) is_fold_new: bool,
    /// Whether the provider had dropped the last step from its prompt cache when this one came.
    pub(crate) had_cache_expired: bool,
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
        route: Route,
        target: Target,
        mut request: Request,
        original: Bytes,
        arrived: Instant,
    ) -> Self {
        let (config, mut caller) = (&proxy.settings.config, proxy.callers.identify(parts));
        let (lookup, model_key) = keys(proxy, parts, route, &caller, &request.model);
        let model = proxy.models.get(&model_key, &request.model, &caller.scope);
        let session_key =
            own_compaction::session_key(proxy, parts, &caller).filter(|_| !config.proxy.shadow);
        if let Some(key) = &session_key {
            own_compaction::point_back(proxy, &caller, key, &mut request).await;
        }
        let compacted_session =
            session_key.filter(|_| own_compaction::asks_for_summary(&request.history));
        let repeats = request.terms.repeats_last || route.purpose == Purpose::Count;
        if !config.proxy.keep_messages {
            request.hide_recall();
        }
        let chain = Chain::new(&caller.scope, lookup, &proxy.strategy_settings, &request.history);
        let facts = [model.window_key.clone(), caller.verdict_key()];
        let (tracked, [window, verdict]) =
            proxy.tracker.find(&proxy.store, chain, &mut request.history, facts).await;
        window.iter().for_each(|stored| model.adopt_stored_window(stored));
        caller.stored_verdict = verdict;
        config.compaction.pinned.iter().for_each(|text| request.history.pin(text));

        let is_last_step = route.purpose != Purpose::Reply
            || request.terms.asks_for_compaction
            || compacted_session.is_some();
        let is_ahead = config.proxy.summaries && config.compaction.strategy == Strategy::Ledger;
        let summaries =
            if is_ahead && !is_last_step { Summaries::InBackground } else { Summaries::Never };
        let chosen =
            proxy.settings.window.or_else(|| config.window_of_provider_model(&request.model));
        let mut settings = Settings {
            hears_refusals: !config.proxy.shadow,
            is_window_chosen: chosen.is_some(),
            ..proxy.compactor.session_settings(summaries)
        };
        settings.excerpts &= !is_last_step;
        if config.loop_control.fold_at.is_some() {
            let price = model.price.get_or_init(|| {
                Price::of(&model.name, &proxy.upstream.to_string(), &config.prices)
            });
            let is_long = request.history.cache_lifetime() == LONG_CACHE_LIFETIME;
            settings.prices = price.and_then(|price| price.relative(is_long)).unwrap_or_default();
        }
        let mut session = Session::new(settings, model.shared.clone());
        tracked.resume(&mut session);
        let stated = match chosen {
            None if route.purpose == Purpose::Count => None,
            None => listed_window(&model, &target, route, &request).await,
            chosen => chosen,
        };
        session.begin_step(SystemTime::now(), stated, request.output_cap());
        if let Some(size) = proxy
            .settings
            .agent()
            .and_then(|agent| agent.compacts_at(&request.model, &parts.headers))
        {
            session.fold_before((size as f64 * AHEAD_OF_AGENT) as usize);
        }
        if repeats {
            session.repeat_view();
        } else {
            request.history.unclip_for(session.known_window());
        }
        // A fold in a credential's own scope shows that the credential was accepted before.
        let has_own_fold = tracked.handle().is_some() && caller.has_own_scope();
        let is_trusted = proxy.verdicts.is_accepted(&caller).unwrap_or(has_own_fold);
        let (origin, had_cache_expired) =
            (origin::of(proxy, &parts.headers), session.has_cache_expired(&request.history));
        let (proxy, sent) = (Arc::clone(proxy), None);
        Self {
            origin,
            is_fold_new: false,
            had_cache_expired,
            proxy,
            route,
            request,
            caller,
            model,
            tracked,
            session,
            sent,
            compacted_session,
            target,
            original,
            arrived,
            is_trusted,
        }
    }

    /// The request's own model, with the caller's credentials.
    pub(crate) fn own_model(&self) -> HttpModel {
        let model =
            self.target.for_replies(self.route).model(self.route.format, &self.request.model);
        self.session.budget().window().into_iter().fold(model, HttpModel::max_context_size)
    }

    /// The model that writes this step's fold, if the strategy is the simple one.
    fn simple_writer(&self) -> Option<Arc<dyn Model>> {
        let settings = &self.proxy.settings;
        if settings.config.compaction.strategy != Strategy::Simple
            || !settings.config.proxy.summaries
            || settings.config.proxy.shadow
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
        let proxy = Arc::clone(&self.proxy);
        if let Some(writer) = writer {
            match proxy
                .compactor
                .clone()
                .summariser(writer)
                .compact(&mut self.request.history, &options)
                .await
            {
                Ok(result) => {
                    // Whoever got a summary was accepted.
                    self.is_trusted = true;
                    if let Some(summary) = result.fold.as_ref().and_then(|fold| fold.summary()) {
                        self.count_summary(
                            result.usage,
                            ctxfold::estimate_tokens(&summary.text),
                            Asked::Flat,
                        );
                    }
                    return Ok(result);
                }
                Err(why) => tracing::warn!(
                    "the simple strategy failed, so the ledger makes this fold: {why}"
                ),
            }
        }
        let ready = proxy.summaries.ready(&self.request.history, &self.tracked).await;
        let options = ready.into_iter().fold(options, CompactOptions::summary);
        // It calls no model, so it is all computation.
        self.compute(move |history| {
            Handle::current().block_on(proxy.ledger.compact(history, &options))
        })
        .await
    }

    /// Does `work` on the history where it holds up no other request.
    async fn compute<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut History) -> T + Send + 'static,
    ) -> T {
        let (slot, history) =
            (Arc::clone(&self.proxy.fold_slots).acquire_owned().await, &mut self.request.history);
        let mut taken = std::mem::replace(history, History::new(history.format()));
        // `block_in_place` would move the server from thread to thread, and allocators keep a heap for
        // each, which the caches would fill in turn.
        let work = spawn_blocking(move || {
            let _slot = slot;
            (work(&mut taken), taken)
        });
        let result;
        (result, *history) = work.await.expect("the work neither panics nor is aborted");
        result
    }

    async fn post(&self, body: Option<String>, may_overflow: bool) -> Result<Reply, Refusal> {
        let response = match body {
            Some(body) => self.target.for_other_body().send(Some(body.into())).await?,
            None => self.target.send(Some(self.original.clone().into())).await?,
        };
        Ok(Reply::open(response, may_overflow).await)
    }

    /// Sends the view. A stream that would report no usage is asked for it once that matters, unless
    /// the upstream turns out to refuse the option.
    async fn post_view(&self, call: Call, may_overflow: bool) -> Result<Reply, Refusal> {
        let known = &self.model.gives_usage;
        let asks = self.request.terms.lacks_usage
            && self.session.needs_count(&call)
            && known.get() != Some(&false);
        if asks {
            let reply =
                self.post(self.request.body_asking_for_usage(call.cap), may_overflow).await?;
            match &reply.error {
                None => _ = known.set(true),
                Some(
                    ModelError::Provider { status: 429, .. }
                    | ModelError::Overflow { sign: OverflowSign::Words, .. },
                ) => {}
                Some(_) if known.get().is_none() => {
                    let plain = self.post(self.request.body(call.cap), may_overflow).await?;
                    plain.error.is_none().then(|| known.set(false));
                    return Ok(plain);
                }
                Some(_) => {}
            }
            return Ok(reply.hiding_usage());
        }
        self.post(self.request.body(call.cap), may_overflow).await
    }

    fn log_fold(&self, receipt: &Receipt, started: Instant) {
        self.proxy.metrics.fold(receipt.reason);
        tracing::info!(
            handle = self.tracked.handle(),
            caller = self.caller.scope,
            model = ?self.model.name,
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

    fn view_size(&mut self) -> ViewSize {
        let size = self.request.history.view_size();
        if self.request.terms.may_be_edited { size.doubtful() } else { size }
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
        self.is_fold_new = true;
        self.log_fold(&receipt, started);
        Ok(true)
    }

    async fn excerpt(&mut self, order: ExcerptOrder) {
        let search = self.tracked.excerpt_search(order, &self.request.history);
        self.compute(search).await;
    }

    async fn send(&mut self, call: Call) -> Result<Option<ModelError>, Refusal> {
        let refused = self.sent.take();
        match refused.as_ref().map(|(_, reply)| reply.is_overflow()) {
            None => self.proxy.metrics.delay(self.arrived.elapsed()),
            Some(true) => self.proxy.metrics.overflow(true),
            Some(false) => {}
        }
        // A stated window can be far too large, so only a tiny request is sure to fit.
        let asked = call.tokens.saturating_add(call.cap.unwrap_or(0));
        let may_overflow = asked > LEAST_WINDOW / 2 || refused.is_some();
        drop(refused);
        let reply = self.post_view(call, may_overflow).await?;
        let read = reply.prompt_size(self.request.history.format());
        let cut = read.and_then(|read| self.session.check_count(read).zip(Some(read)));
        if let Some((_, read)) = cut {
            self.proxy.metrics.truncation(call.tokens, read);
        }
        let (_, reply) = self.sent.insert((call, reply));
        Ok(reply.error.clone().or(cut.map(|(error, _)| error)))
    }
}

/// What the request's folds are stored under, and its model's window. Neither may ever change.
fn keys(
    proxy: &State,
    parts: &Parts,
    route: Route,
    caller: &Caller,
    model: &str,
) -> (String, String) {
    let (scope, model, upstream) =
        (caller.scope.as_bytes(), model.as_bytes(), proxy.upstream.to_string());
    // Some providers name the model in the path and not in the body.
    let place =
        parts.uri.path().trim_start_matches("/v1").trim_end_matches(route.suffix).as_bytes();
    let of_folds = [b"folds", scope, model, place, proxy.fold_settings.as_bytes()];
    let betas =
        ["anthropic-beta", "openai-beta"].iter().flat_map(|name| parts.headers.get_all(*name));
    let mut of_model = vec![b"route", scope, model, place, upstream.as_bytes()];
    of_model.extend(betas.map(|value| value.as_bytes()));
    (proxy.callers.key(&of_folds), proxy.callers.key(&of_model))
}

/// The provider's listing is not read for a request that fits any window.
async fn listed_window(
    model: &Arc<UpstreamModel>,
    target: &Target,
    route: Route,
    request: &Request,
) -> Option<usize> {
    let cap = request.output_cap().asked.unwrap_or(0);
    if request.history.unfolded_tokens().saturating_add(cap) <= LEAST_WINDOW / 2 {
        return None;
    }
    model.listed_window(|| target.for_replies(route).model(route.format, &request.model)).await
}
