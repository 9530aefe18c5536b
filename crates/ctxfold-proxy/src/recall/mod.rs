//! Recall over HTTP, for callers who cannot reach the store. Each gets only its own scope's folds.

mod client;

use std::time::Duration;

use axum::body::{Body, BodyDataStream, to_bytes};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ctxfold::internal::Access;
use ctxfold::{Error, Recall, RecallRequest, StoreError};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

pub use client::RemoteRecall;

use crate::refusal::Refusal;
use crate::state::State;

pub(crate) const PATH: &str = "/ctxfold/";
const MAX_BODY_BYTES: usize = 64 << 10;
const DEADLINE: Duration = Duration::from_secs(60);
const NO_SUCH_FOLD: &str = "there is no fold with that handle for this key";
const NOT_ACCEPTED: &str = "recall needs a key that the provider has accepted in the last hour: \
                            send a request to the model with it first";

#[derive(Deserialize)]
struct Asked {
    handle: String,
    max_tokens: Option<usize>,
    #[serde(flatten)]
    request: RecallRequest,
}

/// Answers a request for `route`, which is what follows [`PATH`].
pub(crate) async fn serve(
    proxy: &State,
    route: &str,
    parts: &Parts,
    body: &mut BodyDataStream,
) -> Result<Response, Refusal> {
    if parts.method != Method::POST || !["recall", "search", "message"].contains(&route) {
        let routes = "the routes are POST /ctxfold/recall, /ctxfold/search and /ctxfold/message";
        return Err(Refusal::Recall(StatusCode::NOT_FOUND, routes.into()));
    }
    if !proxy.settings.config.proxy.keep_messages {
        let off = "recall is off: this proxy keeps no messages";
        return Err(Refusal::Recall(StatusCode::FORBIDDEN, off.into()));
    }
    let body = Body::new(std::mem::replace(body, Body::empty().into_data_stream()));
    let body = timeout(DEADLINE, to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| Refusal::SlowBody)?;
    let body = body.map_err(|_| Refusal::BadRequest("the body is cut short, or over 64 KiB"))?;
    let asked: Asked = serde_json::from_slice(&body).map_err(|why| {
        Refusal::Recall(StatusCode::BAD_REQUEST, format!("the arguments are wrong: {why}"))
    })?;
    let (has_query, has_number) = (asked.request.query.is_some(), asked.request.message.is_some());
    let lacking = match route {
        "search" => (!has_query).then_some("give a query"),
        "message" => (!has_number).then_some("give a message's number"),
        _ => (!has_query && !has_number).then_some("give a query or a message's number"),
    };
    lacking.map_or(Ok(()), |why| Err(Refusal::Recall(StatusCode::BAD_REQUEST, why.into())))?;
    let answering = async {
        let _turn = proxy.recall_slots.acquire().await;
        let recall = open(proxy, parts, asked.handle.trim()).await?;
        answer(recall, route, asked).await.map_err(|error| refusal(proxy, error))
    };
    let answer = timeout(DEADLINE, answering).await.map_err(|_| Refusal::Busy)??;
    proxy.metrics.request(crate::metrics::Handling::Recalled);
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, answer.to_string()).into_response())
}

async fn answer(recall: Recall, route: &str, asked: Asked) -> Result<Value, Error> {
    let Asked { max_tokens, request, .. } = asked;
    let recall = max_tokens.into_iter().fold(recall, Recall::max_tokens);
    Ok(match route {
        "search" => json!({"matches": recall.search(&request.query.unwrap_or_default()).await?}),
        "message" => {
            let message = recall.message(request.message.unwrap_or(0)).await?;
            json!({"format": message.format().to_string(), "json": message.json()})
        }
        _ => json!({"text": recall.answer(&request).await?}),
    })
}

/// Another caller's handle gets the very answer that an unknown one does.
async fn open(proxy: &State, parts: &Parts, handle: &str) -> Result<Recall, Refusal> {
    let failed = |error: StoreError| refusal(proxy, error.into());
    let unopened = || failed(StoreError::Other("the store is not open".into()));
    let store = proxy.store.unguarded().ok_or_else(unopened)?;
    let mut caller = proxy.callers.identify(parts);
    caller.stored_verdict = store.fact(&caller.verdict_key()).await.map_err(failed)?;
    // An owner has shown the secret in the path, which says more than any key.
    let is_admitted = proxy.settings.owner.is_some() || proxy.verdicts.may_recall(&caller);
    match store.fold(handle).await.map_err(failed)?.map(|fold| fold.scope) {
        Some(scope) if is_admitted && (scope == caller.scope || scope == caller.credential) => {
            Recall::of_handle(store, handle).await.map_err(|error| refusal(proxy, error))
        }
        Some(scope) if scope == caller.credential => {
            Err(Refusal::Recall(StatusCode::FORBIDDEN, NOT_ACCEPTED.into()))
        }
        _ => Err(Refusal::Recall(StatusCode::NOT_FOUND, NO_SUCH_FOLD.into())),
    }
}

fn refusal(proxy: &State, error: Error) -> Refusal {
    match error {
        Error::NotFound(why) => Refusal::Recall(StatusCode::NOT_FOUND, why),
        // Callers are not told where the store is.
        error => {
            proxy.store.report(Access::Recall, error);
            Refusal::Recall(StatusCode::SERVICE_UNAVAILABLE, "the store is failing".into())
        }
    }
}
