//! A request for a model, from its arrival to its reply.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use axum::body::BodyDataStream;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use ctxfold::internal::{StepEnd, run_step};
use ctxfold::{Measurement, ModelError};
use ctxfold_core::session::Call;
use ctxfold_core::wire::{Purpose, Route};
use ctxfold_core::{Request, SummaryOrder};
use tokio::task::block_in_place;

use crate::billing::StepFacts;
use crate::body::{self, Received};
use crate::in_flight::Reservation;
use crate::metrics::Handling;
use crate::refusal::Refusal;
use crate::reply::{Observed, Reply, ReplyWatcher};
use crate::state::State;
use crate::step::Step;
use crate::{origin, own_compaction, shadow, summary_task};

/// Reading a larger body would hold up the other requests on its thread.
const INLINE_BYTES: usize = 2 << 20;

pub(crate) async fn compact(
    proxy: &Arc<State>,
    route: Route,
    parts: &Parts,
    body: &mut BodyDataStream,
) -> Result<Response, Refusal> {
    let mut held = Reservation::new(&proxy.in_flight);
    let target = proxy.upstream.target(parts)?;
    let Received { bytes, text } =
        body::receive(&parts.headers, body, &mut held, &proxy.buffers).await?;
    let arrived = Instant::now();
    let request = text.filter(|_| proxy.settings.config.compaction.auto).and_then(|text| {
        let is_small = text.len() <= INLINE_BYTES;
        let parse = || Request::parse(route.format, text, &proxy.read_cache);
        if is_small { parse() } else { block_in_place(parse) }
    });
    let Some(mut request) = request else {
        proxy.metrics.tally().unread += usize::from(route.purpose != Purpose::Count);
        return Ok(pass_back(proxy, parts, target.send(Some(bytes.into())).await?).await);
    };
    if let Some((_, named)) = route.split(parts.uri.path()).filter(|(_, named)| !named.is_empty()) {
        request.model = named.into();
    }

    if proxy.settings.config.proxy.shadow {
        let response = target.send(Some(bytes.clone().into())).await?;
        if route.purpose == Purpose::Count {
            return Ok(pass_back(proxy, parts, response).await);
        }
        let step =
            Step::new(proxy, parts, route, target.uncompressed(), request, bytes, arrived).await;
        return Ok(shadow::relay(step, Reply::open(response, false).await).await);
    }

    let mut step =
        Step::new(proxy, parts, route, target.uncompressed(), request, bytes, arrived).await;
    let end = run_step(&mut step).await?;
    let (call, reply) = step.sent.take().expect("a step ends only after a reply");
    let is_folded = step.tracked.handle().is_some();
    proxy.metrics.request(if is_folded { Handling::Folded } else { Handling::Unfolded });
    if reply.is_overflow() {
        proxy.metrics.overflow(false);
    }
    if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&reply.status()) {
        proxy.verdicts.note(&step.caller, false);
    }
    if route.purpose == Purpose::Count {
        return Ok(reply.relay(None));
    }
    if matches!(end, StepEnd::Refused(_)) {
        proxy.metrics.tally().add_failure(reply.is_overflow());
    }
    let warning = warn_if_too_small(&step);
    let mut response = match (end, &warning, &reply.error) {
        (StepEnd::Accepted(summary), ..) => relay_accepted(step, reply, call, summary, held).await,
        (_, Some(warning), Some(ModelError::Overflow { message, .. })) => {
            Refusal::WindowTooSmall(format!("{warning}. The provider said: {message}"))
                .into_response()
        }
        (StepEnd::Refused(_), ..) => {
            step.model.store_learnt_window();
            reply.relay(None)
        }
    };
    let warning = warning.and_then(|warning| HeaderValue::try_from(warning).ok());
    warning.map(|warning| response.headers_mut().insert("x-ctxfold-warning", warning));
    Ok(response)
}

/// Logs it once for each model and window, and keeps it for `ctxfold run` to print.
fn warn_if_too_small(step: &Step) -> Option<String> {
    let too_small = step.session.too_small(&step.request.history)?;
    if step.model.told_too_small.swap(too_small.window, Ordering::Relaxed) != too_small.window {
        tracing::warn!(model = ?step.model.name, "{too_small}");
        *step.proxy.warning.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(too_small.to_string());
    }
    Some(too_small.to_string())
}

/// Hands on the reply to a request that was not read. Many routes are open to all, so a success
/// says nothing of the caller's key, but a 401 does.
pub(crate) async fn pass_back(
    proxy: &State,
    parts: &Parts,
    response: reqwest::Response,
) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        proxy.verdicts.note_refusal(proxy.callers.identify(parts)).await;
    }
    proxy.metrics.request(Handling::Passed);
    Reply::unread(response).relay(None)
}

/// Keeps what an accepted request has shown, and hands on its reply.
async fn relay_accepted(
    mut step: Step,
    reply: Reply,
    call: Call,
    summary: Option<SummaryOrder>,
    held: Reservation,
) -> Response {
    let (proxy, history) = (Arc::clone(&step.proxy), &mut step.request.history);
    proxy.verdicts.note(&step.caller, true);
    step.model.has_replied.store(true, Ordering::Relaxed);
    step.model.store_learnt_window();
    step.tracked.save(history).await;
    step.tracked.save_excerpts(history).await;
    step.tracked.renewal().map(tokio::spawn);
    if let Some(handle) = step.tracked.handle().filter(|_| step.is_fold_new) {
        origin::keep(&proxy, handle, &step.origin).await;
    }
    if let Some(key) = &step.compacted_session {
        own_compaction::keep(&proxy, &step.tracked, history, key).await;
    }

    let slot = || Arc::clone(&proxy.summaries.slots).try_acquire_owned().ok();
    let starting = summary.and_then(|order| Some((order, slot()?)));
    // A summary that finds no free slot is asked for again at the next step.
    step.session.carried().summary.take_if(|_| summary.is_some() && starting.is_none());
    let ending = step.tracked.ending(history);
    ending.remember(&mut step.session);
    if proxy.settings.config.loop_control.fold_at.is_some() {
        // Its time counts even if the reply brings no usage.
        ending.store_in_background(&mut step.session);
    }

    let handle = step.tracked.handle().and_then(|handle| HeaderValue::from_str(handle).ok());
    let facts = step.facts(call);
    let (before, tokens) = (facts.size.history, call.tokens);
    proxy.metrics.tokens(before, tokens);
    let mut response = reply.relay(Some(watcher(&step, facts)));
    let headers = response.headers_mut();
    headers.insert("x-ctxfold-tokens-before", before.into());
    headers.insert("x-ctxfold-tokens-after", tokens.into());
    handle.map(|handle| headers.insert("x-ctxfold-handle", handle));
    if let Some((order, slot)) = starting {
        summary_task::start(step, order, slot, held);
    }
    response
}

/// Tells the session what the reply shows while it is passed on. It keeps no part of the request
/// alive, since a stream can last for minutes.
fn watcher(step: &Step, facts: StepFacts) -> ReplyWatcher {
    let (metrics, model) = (Arc::clone(&step.proxy.metrics), Arc::clone(&step.model));
    let (mut session, ending) = (step.session.clone(), step.tracked.ending(&step.request.history));
    ReplyWatcher::new(step.request.history.format(), move |observed| {
        match observed {
            Observed::Overflow(error) => {
                metrics.overflow(false);
                session.refused_late(&error);
            }
            Observed::End(usage) => metrics.tally().add_step(facts.clone(), usage),
            Observed::PromptTokens(read) => match session.counted(read) {
                Measurement::Accepted => {
                    ending.remember(&mut session);
                    ending.store_in_background(&mut session);
                }
                Measurement::Truncated => metrics.truncation(facts.size.view, read),
                _ => {}
            },
        }
        model.store_learnt_window();
    })
}
