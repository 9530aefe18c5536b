//! A request for a model, from its arrival to its reply.

use std::sync::Arc;
use std::time::Instant;

use axum::body::BodyDataStream;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use ctxfold::{Format, ModelError};
use ctxfold_core::{Outbound, Request};
use tokio::task::block_in_place;

use crate::body::{self, Received};
use crate::inflight::Held;
use crate::metrics::Handling;
use crate::refusal::Refusal;
use crate::reply::Reply;
use crate::step::{LEAST_WINDOW, Step};
use crate::{Proxy, lessons, summaries};

/// Each try after an overflow takes about half, so this reaches any window from any request.
const MAX_OVERFLOWS: usize = 8;
/// Reading a larger body would hold up the other requests on its thread.
const INLINE_BYTES: usize = 2 << 20;

pub(crate) async fn compact(
    proxy: &Arc<Proxy>,
    format: Format,
    parts: &Parts,
    body: &mut BodyDataStream,
) -> Result<Response, Refusal> {
    let mut held = Held::new(&proxy.in_flight);
    let target = proxy.upstream.target(parts)?;
    let Received { bytes, text } =
        body::receive(&parts.headers, body, &mut held, &proxy.buffers).await?;
    let arrived = Instant::now();
    let request = text.filter(|_| proxy.config.compaction.auto).and_then(|text| {
        let is_small = text.len() <= INLINE_BYTES;
        let parse = || Request::parse(format, text, &proxy.memo).ok();
        if is_small { parse() } else { block_in_place(parse) }
    });
    let Some(request) = request else {
        return Ok(pass_back(proxy, parts, target.send(Some(bytes.into())).await?).await);
    };

    let mut step = Step::new(proxy, parts, target.uncompressed(), request).await;
    let outbound = step.prepare().await;
    proxy.metrics.delay(arrived.elapsed());
    let (reply, sent) = send_until_cured(&mut step, outbound, &bytes).await?;
    Ok(conclude(step, reply, &sent, held).await)
}

/// Hands on the reply to a request that was not read. Many routes are open to all, so a success
/// says nothing of the caller's key, but a 401 does.
pub(crate) async fn pass_back(
    proxy: &Proxy,
    parts: &Parts,
    response: reqwest::Response,
) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        proxy.verdicts.note_refusal(proxy.callers.identify(parts)).await;
    }
    proxy.metrics.request(Handling::Passed);
    Reply::unread(response).relay(None)
}

async fn send_until_cured(
    step: &mut Step,
    mut outbound: Outbound,
    original: &Bytes,
) -> Result<(Reply, Outbound), Refusal> {
    let (mut overflows, mut is_resigned) = (0, false);
    loop {
        let bytes = outbound.body.as_ref().map_or(step.request.bytes(), String::len);
        let response = match outbound.body.take() {
            Some(body) => step.target.for_other_body().send(Some(body.into())).await?,
            None => step.target.send(Some(original.clone().into())).await?,
        };
        // A stated window can be far too large, so only a tiny request is sure to fit.
        let asked = outbound.tokens.saturating_add(outbound.cap.unwrap_or(0));
        let reply = Reply::open(response, asked > LEAST_WINDOW / 2 || overflows > 0).await;
        let cure = match &reply.error {
            Some(ModelError::Overflow { window, .. }) => {
                overflows += 1;
                let cure = if overflows <= MAX_OVERFLOWS {
                    step.after_overflow(&outbound, bytes, *window).await
                } else {
                    None
                };
                step.proxy.metrics.overflow(cure.is_some());
                cure
            }
            Some(ModelError::Signature(_)) if !std::mem::replace(&mut is_resigned, true) => {
                step.after_signature_error().await
            }
            _ => None,
        };
        match cure {
            Some(cure) => outbound = cure,
            None => return Ok((reply, outbound)),
        }
    }
}

/// Keeps what the reply shows, and hands it on.
async fn conclude(mut step: Step, reply: Reply, sent: &Outbound, held: Held) -> Response {
    let proxy = Arc::clone(&step.proxy);
    proxy.metrics.request(if step.fold.is_some() { Handling::Folded } else { Handling::Unfolded });
    if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&reply.status()) {
        proxy.verdicts.note(&step.caller, false);
    }
    if !reply.status().is_success() || reply.error.is_some() {
        return reply.relay(None);
    }
    proxy.verdicts.note(&step.caller, true);
    step.route.facts().has_replied = true;
    step.commit().await;
    step.fold.iter().for_each(|known| proxy.folds.renew_in_background(known));
    if let Some(window) = step.lesson {
        tracing::info!(window, "learnt a window from an overflow");
        step.route.learn(window);
    }

    let before = if step.fold.is_some() {
        step.request.unfolded_tokens(&step.budget())
    } else {
        sent.tokens
    };
    proxy.metrics.tokens(before, sent.tokens);
    let mut response = reply.relay(Some(lessons::tap(&step, sent)));
    let headers = response.headers_mut();
    headers.insert("x-ctxfold-tokens-before", before.into());
    headers.insert("x-ctxfold-tokens-after", sent.tokens.into());
    if let Some(handle) =
        step.fold.as_ref().and_then(|known| HeaderValue::from_str(&known.handle).ok())
    {
        headers.insert("x-ctxfold-handle", handle);
    }
    summaries::start_if_near(step, sent.tokens, held);
    response
}
