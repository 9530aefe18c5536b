//! One request of one conversation: its fold, its window, and what to change when it is refused.

use std::sync::Arc;
use std::time::Instant;

use axum::http::request::Parts;
use ctxfold::{Budget, CompactOptions, CompactionResult, Compactor, Error, History, Meter, Reason};
use ctxfold_core::{Outbound, Request, chain_ids, window_after_overflow};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::Proxy;
use crate::caller::Caller;
use crate::folds::{Chain, Known};
use crate::simple::{Turn, turn};
use crate::trails::Trails;
use crate::upstream::Target;
use crate::windows::{Route, window_for_others};

/// No model's window is smaller, so a smaller request is not held up to learn its window, and an
/// error that suggests one is about something else.
pub(crate) const LEAST_WINDOW: usize = 1000;
/// Text takes 3 to 6 bytes a token, and encrypted reasoning a few more. Beyond this it is media.
const MEDIA_BYTES_PER_TOKEN: usize = 16;

pub(crate) struct Step {
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) request: Request,
    pub(crate) target: Target,
    pub(crate) caller: Caller,
    pub(crate) chain: Chain,
    pub(crate) route: Arc<Route>,
    pub(crate) meter: Meter,
    pub(crate) fold: Option<Arc<Known>>,
    pub(crate) window: Option<usize>,
    /// Whether this very view was sent and counted before, so that its count is no news.
    pub(crate) is_repeat: bool,
    /// Whether a fold is committed before it is sent. If the upstream may refuse the caller, or
    /// the fold is a guess at a cure, that waits until the upstream has accepted it.
    commits_first: bool,
    /// The window that this request's overflows point to. A cure that works confirms it.
    pub(crate) suspected: Option<usize>,
    /// What they say of other requests' window.
    pub(crate) lesson: Option<usize>,
}

impl Step {
    pub(crate) async fn new(
        proxy: &Arc<Proxy>,
        parts: &Parts,
        target: Target,
        mut request: Request,
    ) -> Self {
        let (mut caller, model) = (proxy.callers.identify(parts), request.model().as_bytes());
        let scope = caller.scope.as_bytes();
        // Some providers name the model in the path and not in the body.
        let place = parts.uri.path().trim_start_matches("/v1").as_bytes();
        let lookup =
            proxy.callers.key(&[b"folds", scope, model, place, proxy.fold_settings.as_bytes()]);
        let mut route_key = vec![&b"route"[..], scope, model, place];
        let upstream = proxy.upstream.to_string();
        route_key.push(upstream.as_bytes());
        route_key.extend(
            ["anthropic-beta", "openai-beta"]
                .iter()
                .flat_map(|name| parts.headers.get_all(*name))
                .map(|value| value.as_bytes()),
        );

        let ids = chain_ids(&caller.scope, &request.history);
        let chain = Chain { ids, scope: caller.scope.clone(), lookup };
        let route = proxy.windows.route(&proxy.callers.key(&route_key));
        let trail = proxy.trails.own(&request, &chain);
        let keys = [Trails::key(&request, &chain), route.key.clone(), caller.verdict_key()];
        let (fold, [stored_trail, window, verdict]) =
            proxy.folds.find(&request, &chain, trail.as_ref(), keys).await;
        let trail = Trails::later(trail, stored_trail.as_deref(), &chain);
        route.hear(window);
        caller.hear(verdict);
        if !proxy.config.proxy.keep_messages {
            request.disown_recall();
        }
        let fold = fold.filter(|known| request.history.apply(Arc::clone(&known.fold)).is_ok());
        proxy.config.compaction.pinned.iter().for_each(|text| request.history.pin(text));

        let is_same_view = trail
            .as_ref()
            .is_some_and(|trail| trail.fold.as_ref() == fold.as_ref().map(|known| &known.handle));
        let is_repeat = is_same_view
            && trail.as_ref().is_some_and(|trail| trail.tip.len == request.history.len());
        let mut meter =
            trail.map_or_else(|| route.facts().meter.for_other_conversation(), |trail| trail.meter);
        if !is_same_view {
            meter.rewritten();
        }
        // A fold in a credential's own scope shows that the credential was accepted before.
        let commits_first =
            proxy.verdicts.is_accepted(&caller).unwrap_or(fold.is_some() && caller.has_own_scope());
        let proxy = Arc::clone(proxy);
        let mut step = Self {
            proxy,
            request,
            target,
            caller,
            chain,
            route,
            meter,
            fold,
            window: None,
            is_repeat,
            commits_first,
            suspected: None,
            lesson: None,
        };
        step.window = step.find_window().await;
        step
    }

    pub(crate) fn budget(&self) -> Budget {
        let cap = self.request.output_cap();
        let for_window = |window| {
            // A reserve that was set for a larger model must not stop this one's requests.
            let budget = self.proxy.compactor.budget(window, cap);
            budget.or_else(|_| Compactor::default().budget(window, cap)).ok()
        };
        self.window.and_then(for_window).unwrap_or_default().calibrated(&self.meter)
    }

    /// The body to send, after a fold if one is due.
    pub(crate) async fn prepare(&mut self) -> Outbound {
        let budget = self.budget();
        let outbound = self.request.outbound(&budget);
        let is_due = budget.should_compact(outbound.tokens)
            && self.proxy.compactor.is_due(&self.request.history, &budget);
        if is_due
            && self
                .fold_now(budget.first_threshold().map_or(Reason::Requested, Reason::Reached))
                .await
        {
            return self.request.outbound(&self.budget());
        }
        outbound
    }

    /// A smaller request after `sent`, a body of `bytes`, overflowed, if there is one.
    pub(crate) async fn after_overflow(
        &mut self,
        sent: &Outbound,
        bytes: usize,
        named: Option<usize>,
    ) -> Option<Outbound> {
        let is_first = self.suspected.is_none();
        let cap = sent.cap.unwrap_or(0);
        // If no window is named, a cap that outweighs the prompt is the first suspect.
        let blames_cap = named.is_none() && cap > sent.tokens.max(LEAST_WINDOW);
        let largest = self.route.facts().largest;
        let window = if blames_cap {
            sent.tokens.midpoint(cap).min(self.window.unwrap_or(usize::MAX))
        } else {
            // Otherwise a lower cap alone gets one try, and then it is the prompt that must shrink.
            let cap = if is_first { cap } else { cap.min(self.budget().reserve()) };
            window_after_overflow(self.window, named, sent.tokens, cap)
        };
        let is_above_accepted = named.is_none() && is_first && largest < sent.tokens;
        let window = if is_above_accepted { window.max(largest) } else { window };
        if window < LEAST_WINDOW && named.is_none() {
            return None;
        }
        // Media can outweigh our count many times over, in bytes or in tokens.
        let blames_media = bytes / MEDIA_BYTES_PER_TOKEN > sent.tokens
            || window < largest && self.request.history.breakdown().media > 0;
        let unnamed = Some(window).filter(|_| !blames_media);
        self.lesson = named.map(|named| window_for_others(window, named)).or(unnamed);
        (self.window, self.suspected) = (Some(window), Some(window));
        self.commits_first &= named.is_some();

        let lowered = self.request.outbound(&self.budget());
        let is_cap_lower = lowered.cap < sent.cap;
        if (is_first || blames_cap) && is_cap_lower && !self.budget().should_compact(lowered.tokens)
        {
            return Some(lowered);
        }
        (self.fold_now(Reason::Overflow).await || is_cap_lower)
            .then(|| self.request.outbound(&self.budget()))
    }

    /// A request with no signed reasoning in it.
    pub(crate) async fn after_signature_error(&mut self) -> Option<Outbound> {
        self.fold_now(Reason::Signature).await.then(|| self.request.outbound(&self.budget()))
    }

    /// Commits the fold in force if the store does not have it yet.
    pub(crate) async fn commit(&mut self) {
        let Some(known) = self.fold.clone().filter(|known| !known.is_saved()) else { return };
        let winner = self.proxy.folds.commit(known, &self.request, &self.chain).await;
        self.adopt(winner);
    }

    /// Puts a fold in force, if it is of this history.
    fn adopt(&mut self, known: Arc<Known>) -> bool {
        let fits = self.request.history.apply(Arc::clone(&known.fold)).is_ok();
        if fits {
            self.fold = Some(known);
        }
        fits
    }

    async fn find_window(&self) -> Option<usize> {
        let (proxy, name) = (&self.proxy, self.request.model());
        let mut stated =
            proxy.windows.given.or_else(|| proxy.config.window_of_provider_model(name));
        let size = || {
            self.request
                .unfolded_tokens(&Budget::default())
                .saturating_add(self.request.output_cap().unwrap_or(0))
        };
        if stated.is_none() && size() > LEAST_WINDOW / 2 {
            stated = self
                .route
                .listed(|| self.target.model(self.request.history.format(), name).ok())
                .await;
        }
        stated.into_iter().chain(self.route.learned()).min()
    }

    /// False if the view stays as it is.
    async fn fold_now(&mut self, reason: Reason) -> bool {
        let (proxy, started) = (Arc::clone(&self.proxy), Instant::now());
        let (handle, _) = proxy.folds.next(&self.chain, self.fold.as_deref());
        let writer = self.simple_writer();
        let _turn = match writer.is_some() {
            true => match turn(self, &handle).await {
                Turn::Ours(turn) => Some(turn),
                Turn::Over(known) => {
                    self.meter.rewritten();
                    return self.adopt(known);
                }
            },
            false => None,
        };
        let options = CompactOptions::new(self.budget()).because(reason).handle(handle);
        let result = match self.fold_simply(writer, &options).await {
            Some(result) => {
                // Whoever got a summary was accepted.
                self.commits_first |= self.suspected.is_none();
                Ok(result)
            }
            None => self.fold_by_ledger(options).await,
        };
        let (fold, receipt) = match result {
            Ok(CompactionResult { fold: Some(fold), receipt, .. }) => (fold, receipt),
            Ok(_) => return false,
            Err(why) => {
                tracing::warn!("the request cannot be compacted, and is sent as it is: {why}");
                return false;
            }
        };
        self.fold = Some(proxy.folds.made(
            fold,
            self.request.history.format(),
            &self.chain,
            self.fold.as_deref(),
        ));
        self.meter.rewritten();
        self.is_repeat = false;
        if self.commits_first {
            self.commit().await;
        }
        proxy.metrics.fold(reason);
        tracing::info!(
            handle = self.fold.as_ref().map(|known| known.handle.as_str()),
            caller = self.caller.scope,
            model = ?self.request.model().chars().take(80).collect::<String>(),
            reason = reason.to_string(),
            tokens_before = receipt.tokens_before,
            tokens_after = receipt.tokens_after,
            window = self.window,
            folded = receipt.folded,
            clipped = receipt.clipped.len(),
            summary_through = receipt.summary_through,
            ms = started.elapsed().as_millis() as u64,
            "fold",
        );
        true
    }

    async fn fold_by_ledger(&mut self, options: CompactOptions) -> Result<CompactionResult, Error> {
        let ready = self.proxy.summaries.ready(&self.request, &self.chain).await;
        let options = ready.into_iter().fold(options, CompactOptions::summary);
        let slot = Arc::clone(&self.proxy.fold_slots).acquire_owned().await;
        let empty = History::new(self.request.history.format());
        let (proxy, mut history) =
            (Arc::clone(&self.proxy), std::mem::replace(&mut self.request.history, empty));
        // It calls no model, so it is all computation. `block_in_place` would move the server from
        // thread to thread, and allocators keep a heap for each, which the caches would fill in turn.
        let work = spawn_blocking(move || {
            let _slot = slot;
            (Handle::current().block_on(proxy.ledger.compact(&mut history, &options)), history)
        });
        let (result, history) = work.await.expect("a fold neither panics nor is aborted");
        self.request.history = history;
        result
    }

    pub(crate) fn upstream_model(&self) -> Option<ctxfold::HttpModel> {
        let model = self.target.model(self.request.history.format(), self.request.model()).ok()?;
        Some(self.window.into_iter().fold(model, ctxfold::HttpModel::max_context_size))
    }
}
