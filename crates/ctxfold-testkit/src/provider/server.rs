//! Judges a request and delivers its answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::answer::{Cut, Kind};
use super::{Answer, Outcome, ProviderBuilder, Received, events, reply};
use crate::json::normal_form;
use crate::tokens::{Section, count_section, sections};
use crate::{Api, count_tokens};

const EVENT_STREAM: &str = "text/event-stream";

pub(super) fn run(
    listener: std::net::TcpListener,
    settings: Arc<ProviderBuilder>,
    stopped: oneshot::Receiver<()>,
) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build().expect("a runtime");
    runtime.block_on(async {
        listener.set_nonblocking(true).expect("a non-blocking listener");
        let listener = tokio::net::TcpListener::from_std(listener).expect("an async listener");
        let listener = axum::serve::ListenerExt::tap_io(listener, |socket| {
            let _ = socket.set_nodelay(true);
        });
        let app = axum::Router::new().fallback(move |request| handle(settings.clone(), request));
        tokio::select! {
            _ = axum::serve(listener, app).into_future() => {}
            _ = stopped => {}
        }
    });
    runtime.shutdown_background();
}

async fn handle(settings: Arc<ProviderBuilder>, request: Request) -> Response {
    let mut request = receive(request).await;
    let fixed = settings.judge(&mut request);
    let (serial, answer) = {
        let mut state = settings.state();
        if !settings.forgetful {
            if let (Some(api), None) = (request.api, &fixed) {
                request.cached_tokens = read_and_fill(&mut state.cache, api, &request.body);
            }
            state.log.push(request.clone());
        }
        state.served += 1;
        (state.served, fixed.or_else(|| state.queue.pop_front()))
    };
    // A test's closure may block, to hold one answer back while others go ahead.
    let respond = || tokio::task::block_in_place(|| (settings.responder)(&request));
    deliver(&request, answer.unwrap_or_else(respond), serial).await
}

async fn receive(request: Request) -> Received {
    let (head, body) = request.into_parts();
    let raw = to_bytes(body, usize::MAX).await.unwrap_or_default().to_vec();
    let body = serde_json::from_slice(&raw).unwrap_or_default();
    let api = Api::at(head.uri.path()).filter(|_| head.method == "POST");
    let joined = |name| {
        let values = head.headers.get_all(name).iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(",")
    };
    let headers: HashMap<_, _> = head.headers.keys().map(|k| (k.to_string(), joined(k))).collect();
    Received {
        api,
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers,
        tokens: api.map_or(0, |api| count_tokens(api, &body)),
        cached_tokens: 0,
        raw,
        body,
        outcome: Outcome::Accepted,
    }
}

impl ProviderBuilder {
    /// Sets the outcome, and answers unless that is up to the script.
    fn judge(&self, request: &mut Received) -> Option<Answer> {
        let path = request.path.split('?').next().unwrap_or_default();
        let bearer = request.header("authorization").and_then(|h| h.strip_prefix("Bearer "));
        let in_query = request.path.split(['?', '&']).find_map(|pair| pair.strip_prefix("key="));
        let offered =
            [bearer, request.header("x-api-key"), request.header("x-goog-api-key"), in_query];
        let (outcome, answer) =
            if self.api_key.as_deref().is_some_and(|k| !offered.contains(&Some(k))) {
                (Outcome::Unauthorized, Answer::error(401, "Incorrect API key provided."))
            } else if let Some(answer) = self.routes.get(path) {
                (Outcome::Accepted, answer.clone())
            } else if let Some(report) = self.reports.get(path) {
                (Outcome::Accepted, Answer::json(200, report(&self.state().log)))
            } else if let Some(api) = request.api {
                self.refuse(api, request)?
            } else if let Some(body) = self.built_in(path, &request.body) {
                (Outcome::Accepted, Answer::json(200, body))
            } else {
                (Outcome::NotFound, Answer::error(404, format!("Invalid URL ({path})")))
            };
        request.outcome = outcome;
        Some(answer)
    }

    fn refuse(&self, api: Api, request: &Received) -> Option<(Outcome, Answer)> {
        let Received { body, tokens, .. } = request;
        let verdict = match body {
            Value::Object(_) => self.rules.validate(api, body),
            _ => Err("The request body is not valid JSON".into()),
        };
        if let Err(message) = verdict {
            return Some((Outcome::Invalid(message.clone()), Answer::error(400, message)));
        }
        let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        let cap = caps.iter().find_map(|key| body[key].as_u64()).filter(|_| self.count_output);
        let cap = cap.unwrap_or(0) as usize;
        if tokens.saturating_add(cap) <= self.window {
            return None;
        }
        let error = reply::overflow(api, *tokens, cap, self.window);
        let answer = if api == Api::Responses && body["stream"] == true {
            Answer::raw(200, EVENT_STREAM, events::failure(&error["error"]))
        } else {
            Answer::json(400, error)
        };
        Some((Outcome::Overflow, answer))
    }

    fn built_in(&self, path: &str, body: &Value) -> Option<Value> {
        let mut model = json!({"id": self.model, "object": "model", "type": "model"});
        if self.list_window {
            model["context_length"] = self.window.into();
            model["max_input_tokens"] = self.window.into();
        }
        let count = |api| Some(json!({"input_tokens": count_tokens(api, body)}));
        match path {
            "/v1/models" => Some(json!({"object": "list", "data": [model], "has_more": false})),
            "/v1/messages/count_tokens" => count(Api::Anthropic),
            "/v1/responses/input_tokens" => count(Api::Responses),
            _ if path.starts_with("/v1beta/") => self.gemini_route(path, body),
            _ => (path.strip_prefix("/v1/models/") == Some(&self.model)).then_some(model),
        }
    }
}

/// Caches every prefix of a prompt, and returns the size of the longest that was there already.
fn read_and_fill(cache: &mut HashSet<blake3::Hash>, api: Api, body: &Value) -> usize {
    let mut prefix = blake3::Hasher::new();
    prefix.update(api.path().as_bytes()).update(body["model"].to_string().as_bytes());
    let hits = sections(api, body).filter(|(Section::Tool(value) | Section::Message(value))| {
        !cache.insert(prefix.update(normal_form(value).as_bytes()).finalize())
    });
    hits.map(count_section).sum()
}

async fn deliver(request: &Received, answer: Answer, serial: usize) -> Response {
    let api = request.api.unwrap_or(Api::Chat);
    let (status, content_type, body) = match &answer.kind {
        Kind::Hang => std::future::pending().await,
        Kind::Raw { status, content_type, body } => (*status, content_type.as_str(), body.clone()),
        Kind::Error(status, message) => {
            (*status, "application/json", reply::error(api, *status, message).to_string())
        }
        Kind::Finished | Kind::CutOff | Kind::Refusal => {
            let whole = reply::whole(api, request, &answer, serial);
            if request.is_streamed() {
                (200, EVENT_STREAM, events::stream(api, &request.body, &whole))
            } else {
                (200, "application/json", whole.to_string())
            }
        }
    };
    if !answer.delay.is_zero() {
        sleep(answer.delay).await;
    }
    let mut response = Response::builder().status(status).header("content-type", content_type);
    for (name, value) in &answer.headers {
        response = response.header(name, value);
    }
    let in_pieces = content_type.starts_with(EVENT_STREAM) || answer.cut.is_some();
    let body = if in_pieces { event_by_event(&body, &answer) } else { body.into() };
    response.body(body).expect("a valid scripted status and headers")
}

fn event_by_event(body: &str, answer: &Answer) -> Body {
    let (limit, cut) = answer.cut.unwrap_or((usize::MAX, Cut::Close));
    let events: Vec<_> = body.split_inclusive("\n\n").take(limit).map(String::from).collect();
    let pause = answer.pause;
    let sent = stream::iter(events).enumerate().then(move |(n, event)| async move {
        if n > 0 && !pause.is_zero() {
            sleep(pause).await;
        }
        Ok(event)
    });
    let broken = stream::iter((cut == Cut::Break).then_some(())).then(|()| async {
        // The server drops what it has not flushed when a body fails.
        sleep(Duration::from_millis(20)).await;
        Err(std::io::Error::other("scripted break"))
    });
    Body::from_stream(sent.chain(broken))
}
