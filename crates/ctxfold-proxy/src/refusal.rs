//! The errors that the proxy itself answers with.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

pub(crate) const MAX_BODY_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub(crate) enum Refusal {
    TooLarge,
    Busy,
    BadRequest(&'static str),
    Forbidden(&'static str),
    SlowBody,
    WebSocket,
    Unreachable(String),
    UpstreamSilent,
    Recall(StatusCode, String),
    /// The upstream refused the request as too long, and no fold can cure that.
    WindowTooSmall(String),
}

/// The body has the fields of both OpenAI's and Anthropic's errors, so every SDK shows its text.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, kind, message) = match self {
            Self::TooLarge => {
                let message = format!("the request is larger than {} MiB", MAX_BODY_BYTES >> 20);
                (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
            }
            Self::Busy => (
                StatusCode::SERVICE_UNAVAILABLE,
                "overloaded_error",
                "too much is in flight; try again".into(),
            ),
            Self::BadRequest(why) => (StatusCode::BAD_REQUEST, "invalid_request_error", why.into()),
            Self::Forbidden(why) => (StatusCode::FORBIDDEN, "permission_error", why.into()),
            Self::SlowBody => (
                StatusCode::REQUEST_TIMEOUT,
                "timeout_error",
                "the request's body stopped arriving".into(),
            ),
            Self::WebSocket => (
                StatusCode::UPGRADE_REQUIRED,
                "invalid_request_error",
                "websockets are not served; use HTTP".into(),
            ),
            Self::Recall(status, why) => (status, "recall_error", why),
            Self::WindowTooSmall(why) => (StatusCode::BAD_REQUEST, "invalid_request_error", why),
            Self::Unreachable(why) => (StatusCode::BAD_GATEWAY, "api_error", why),
            Self::UpstreamSilent => (
                StatusCode::GATEWAY_TIMEOUT,
                "timeout_error",
                "the upstream did not answer in time".into(),
            ),
        };
        let body = serde_json::json!({"type": "error", "error": {"type": kind, "message": format!("ctxfold: {message}")}});
        let mut response = (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
            .into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
        }
        response
    }
}
