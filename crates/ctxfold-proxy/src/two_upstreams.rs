//! Which of two upstreams a request is for. It carries a key, so a wrong guess would leak that.

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use crate::upstream::is_api_route;

/// The first part of a path that only one vendor has, and the start of a key that only one gives out.
const ANTHROPIC_ROUTES: [&str; 2] = ["messages", "complete"];
const OPENAI_ROUTES: [&str; 5] = ["chat", "completions", "embeddings", "responses", "threads"];
const GOOGLE_ROUTES: [&str; 1] = ["v1beta"];
const ANTHROPIC_KEYS: [&str; 1] = ["sk-ant-"];
const OPENAI_KEYS: [&str; 3] = ["sk-proj-", "sk-svcacct-", "sk-admin-"];

/// `None` if it shows signs of both, or of neither and has no API's path.
pub(crate) fn is_for_anthropic(request: &Parts) -> Option<bool> {
    let (path, headers) = (request.uri.path(), &request.headers);
    let route = path.split('/').find(|part| !["", "v1"].contains(part)).unwrap_or_default();
    let keys = [AUTHORIZATION.as_str(), "x-api-key"].map(|name| {
        let value = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        value.rsplit(' ').next().unwrap_or_default()
    });
    let shows = |routes: &[&str], starts: &[&str], vendor: &str| {
        routes.contains(&route)
            || keys.iter().any(|key| starts.iter().any(|start| key.starts_with(start)))
            || headers.keys().any(|name| name.as_str().starts_with(vendor))
    };
    let is_anthropics =
        shows(&ANTHROPIC_ROUTES, &ANTHROPIC_KEYS, "anthropic-") || !keys[1].is_empty();
    let is_mains =
        shows(&OPENAI_ROUTES, &OPENAI_KEYS, "openai-") || shows(&GOOGLE_ROUTES, &[], "x-goog-");
    match (is_anthropics, is_mains) {
        (true, true) => None,
        (false, false) => (path.starts_with("/v1/") || is_api_route(path)).then_some(false),
        _ => Some(is_anthropics),
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    #[test]
    fn a_request_goes_on_only_if_all_its_signs_agree() {
        let bearer = |key| ("authorization", format!("Bearer {key}"));
        for (path, (name, value), expected) in [
            ("/v1/messages", bearer("any"), Some(true)),
            ("/v1/messages/batches", bearer("any"), Some(true)),
            ("/v1/models", bearer("sk-ant-1"), Some(true)),
            ("/v1/models", ("x-api-key", "any".into()), Some(true)),
            ("/v1/models", bearer("any"), Some(false)),
            ("/v1/chat/completions/c1/messages", bearer("any"), Some(false)),
            ("/responses", bearer("any"), Some(false)),
            ("/v1/chat/completions", ("x-api-key", "sk-ant-1".into()), None),
            ("/v1/chat/completions", ("anthropic-beta", "a".into()), None),
            ("/v1/messages", bearer("sk-proj-1"), None),
            ("/v1beta/models", ("x-goog-api-key", "any".into()), Some(false)),
            ("/v1/messages", ("x-goog-api-key", "any".into()), None),
            ("/api/tags", bearer("any"), None),
        ] {
            let request = Request::get(path).header(name, &value).body(()).unwrap();
            assert_eq!(is_for_anthropic(&request.into_parts().0), expected, "{path} {value}");
        }
    }
}
