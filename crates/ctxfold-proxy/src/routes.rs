//! What each request is for.

use std::sync::Arc;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{self, Request};
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use ctxfold_core::wire::route_at_path;
use futures_util::StreamExt;
use tokio::sync::watch;

use crate::body::{discard_in_background, stated_length};
use crate::metrics::Handling;
use crate::refusal::{MAX_BODY_BYTES, Refusal};
use crate::state::State;
use crate::two_upstreams::is_for_anthropic;
use crate::{exchange, recall};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The state in force for each upstream.
#[derive(Clone)]
pub(crate) struct States {
    pub(crate) main: watch::Receiver<Arc<State>>,
    /// That of Anthropic's API, if it has an upstream of its own.
    pub(crate) anthropic: Option<watch::Receiver<Arc<State>>>,
}

impl States {
    /// `None` if there are two, and the request does not show whose key it has.
    fn of(&self, request: &Parts) -> Option<Arc<State>> {
        let Some(anthropic) = &self.anthropic else { return Some(Arc::clone(&self.main.borrow())) };
        let state = if is_for_anthropic(request)? { anthropic } else { &self.main };
        Some(Arc::clone(&state.borrow()))
    }
}

pub(crate) async fn dispatch(
    extract::State(states): extract::State<States>,
    request: Request,
) -> Response {
    let (request, body) = request.into_parts();
    let chosen = states.of(&request);
    let proxy = chosen.clone().unwrap_or_else(|| Arc::clone(&states.main.borrow()));
    let mut body = body.into_data_stream();
    let path = request.uri.path().trim_end_matches('/');
    let is_upgrade = request
        .headers
        .get(header::UPGRADE)
        .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    // OpenAI's Assistants API has a route that ends in `/messages` too.
    let route = route_at_path(path).filter(|_| !path.contains("/threads/"));
    // An agent's own programs, such as the user's tests, must get what they would have got.
    let is_childs =
        || proxy.settings.agent().is_some_and(|agent| agent.is_from_child(&request.headers));
    let outcome = match (&request.method, path, route) {
        _ if is_upgrade => Err(Refusal::WebSocket),
        (&Method::GET | &Method::HEAD, "/healthz", _) => Ok(health(&proxy)),
        (&Method::GET, "/metrics", _) => Ok((
            [(header::CONTENT_TYPE, OPENMETRICS)],
            proxy.metrics.encode(proxy.in_flight.bytes(), proxy.store.is_working()),
        )
            .into_response()),
        _ if path.starts_with(recall::PATH) => {
            recall::serve(&proxy, &path[recall::PATH.len()..], &request, &mut body).await
        }
        _ if chosen.is_none() => Err(Refusal::BadRequest(
            "this proxy has two upstreams, and the path, the headers and the key do not agree on which this request is for",
        )),
        (&Method::POST, _, Some(route)) if !is_childs() => {
            exchange::compact(&proxy, route, &request, &mut body).await
        }
        _ => pass(&proxy, &request, &mut body).await,
    };
    outcome.unwrap_or_else(|refusal| {
        proxy.metrics.request(Handling::Refused);
        discard_in_background(body);
        refusal.into_response()
    })
}

/// Requests go through without the store, so its failure is reported but is not ill health.
fn health(proxy: &State) -> Response {
    let store = if proxy.store.is_working() { "ok" } else { "failing" };
    (
        [(header::CONTENT_TYPE, "application/json")],
        format!("{{\"status\":\"ok\",\"store\":\"{store}\"}}\n"),
    )
        .into_response()
}

/// Streams a request that is none of ours to the upstream, and its reply back.
async fn pass(
    proxy: &State,
    request: &Parts,
    body: &mut BodyDataStream,
) -> Result<Response, Refusal> {
    stated_length(&request.headers)?;
    let target = proxy.upstream.target(request)?;
    let size = Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let (sent, order) = (Arc::clone(&size), std::sync::atomic::Ordering::Relaxed);
    let bounded = move |chunk: Result<bytes::Bytes, axum::Error>| {
        let chunk = chunk?;
        let is_within = sent.fetch_add(chunk.len(), order) + chunk.len() <= MAX_BODY_BYTES;
        if is_within { Ok(chunk) } else { Err(axum::Error::new("the body is too large")) }
    };
    let body = std::mem::replace(body, Body::empty().into_data_stream());
    let body = (!body.is_end_stream()).then(|| reqwest::Body::wrap_stream(body.map(bounded)));
    let response = target.send(body).await;
    if size.load(order) > MAX_BODY_BYTES {
        return Err(Refusal::TooLarge);
    }
    Ok(exchange::pass_back(proxy, request, response?).await)
}
