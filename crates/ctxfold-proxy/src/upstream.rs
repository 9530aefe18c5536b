//! The one server that the proxy talks to.

use std::fmt;
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use ctxfold::internal::http::{client_builder, describe, display_url, for_streams};
use ctxfold::{Error, Format, HttpModel};
use ctxfold_core::wire::Route;
use reqwest::{Client, Url};

use crate::refusal::Refusal;

/// A model can think for long before its first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(900);
/// The routes that clients ask for with or without `/v1`.
const API_ROUTES: [&str; 6] =
    ["chat", "completions", "embeddings", "messages", "models", "responses"];
/// The headers of Anthropic's and Google's SDKs, which put their own version after any base URL.
const SDK_ADDS_VERSION: [&str; 2] = ["anthropic-version", "x-goog-api-client"];
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// Headers that are true only of the very body that they came with.
const OF_THE_BODY: [&str; 6] = [
    "content-encoding",
    "content-length",
    "content-md5",
    "content-digest",
    "digest",
    "idempotency-key",
];

#[derive(Clone)]
pub(crate) struct Upstream {
    base: Url,
    client: Client,
}

/// A caller's request as the upstream gets it, but for its body.
#[derive(Clone)]
pub(crate) struct Target {
    client: Client,
    method: axum::http::Method,
    url: Url,
    pub(crate) headers: HeaderMap,
}

impl Upstream {
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        let base =
            Url::parse(url.trim()).ok().filter(|base| matches!(base.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::Config("the upstream must be a URL such as https://host/v1".into())
        })?;
        let client = client_builder(&base)?.read_timeout(READ_TIMEOUT).build().map_err(describe)?;
        Ok(Self { base, client })
    }

    pub(crate) fn target(&self, request: &Parts) -> Result<Target, Refusal> {
        let mut headers = end_to_end(&request.headers);
        headers.remove(header::HOST);
        headers.remove(header::EXPECT);
        let adds_version = SDK_ADDS_VERSION.iter().any(|name| request.headers.contains_key(*name));
        Ok(Target {
            client: self.client.clone(),
            method: request.method.clone(),
            url: self.url(&request.uri, adds_version)?,
            headers,
        })
    }

    /// Only the path and the query come from the caller, so no request can name another host.
    fn url(&self, asked: &Uri, adds_version: bool) -> Result<Url, Refusal> {
        let (base, path) = (self.base.path().trim_end_matches('/'), asked.path());
        let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
        let is_api_route = is_api_route(path);
        // Such a base URL stops short of its own version, even if a gateway's is in it.
        let has_version = if adds_version || path.starts_with("/v1/messages") {
            base.rsplit('/').next().is_some_and(is_version)
        } else {
            base.split('/').any(is_version)
        };
        let (root, path) = match path.strip_prefix("/v1").filter(|rest| rest.starts_with('/')) {
            Some(rest) if has_version => (base, rest.to_owned()),
            None if is_api_route && base.is_empty() => (base, format!("/v1{path}")),
            // Local servers keep their own routes beside /v1, and Gemini's paths have their own version.
            None if !is_api_route => (
                base.strip_suffix("/v1").or(base.strip_suffix("/v1beta")).unwrap_or(base),
                path.to_owned(),
            ),
            _ => (base, path.to_owned()),
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{root}{path}"));
        if !url.path().starts_with(&format!("{root}/")) {
            return Err(Refusal::BadRequest("the path leads outside the upstream's"));
        }
        let query: Vec<&str> = self.base.query().into_iter().chain(asked.query()).collect();
        url.set_query(Some(query.join("&")).filter(|_| !query.is_empty()).as_deref());
        Ok(url)
    }
}

impl Target {
    pub(crate) async fn send(
        &self,
        body: Option<reqwest::Body>,
    ) -> Result<reqwest::Response, Refusal> {
        let mut request = self
            .client
            .request(self.method.clone(), self.url.clone())
            .headers(self.headers.clone());
        if let Some(body) = body {
            request = request.body(body);
        }
        request.send().await.map_err(|error| self.failure(error))
    }

    pub(crate) fn failure(&self, error: reqwest::Error) -> Refusal {
        if error.is_timeout() && !error.is_connect() {
            return Refusal::UpstreamSilent;
        }
        let why = format!(
            "no answer from {}: {}",
            self.url.origin().ascii_serialization(),
            describe(error)
        );
        tracing::warn!("{why}");
        Refusal::Unreachable(why)
    }

    /// Asks for a reply that can be read on its way through.
    pub(crate) fn uncompressed(mut self) -> Self {
        self.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self
    }

    /// This target, for a body other than the caller's.
    pub(crate) fn for_other_body(&self) -> Self {
        let mut target = self.clone();
        OF_THE_BODY.into_iter().for_each(|name| drop(target.headers.remove(name)));
        target
    }

    /// This target, which is at `route`, at the endpoint for streamed replies.
    pub(crate) fn for_replies(&self, route: Route) -> Self {
        let mut url = self.url.clone();
        url.set_path(self.url.path().trim_end_matches(route.suffix));
        Self { url: for_streams(route.format, url), ..self.clone() }
    }

    /// The caller's model, with the caller's credentials.
    pub(crate) fn model(&self, format: Format, name: &str) -> HttpModel {
        let Self { client, url, mut headers, .. } = self.for_other_body();
        // GitHub Copilot bills each request that the user started, and ours are not among those.
        if let Some(initiator) = headers.get_mut("x-initiator") {
            *initiator = HeaderValue::from_static("agent");
        }
        HttpModel::from_parts(format, client, url, headers, name)
    }
}

/// Whether `path` is one of the APIs' routes without its `/v1`.
pub(crate) fn is_api_route(path: &str) -> bool {
    path.split('/').nth(1).is_some_and(|first| API_ROUTES.contains(&first))
}

/// `headers` without those that describe one connection.
pub(crate) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named = listed.flat_map(|names| names.split(',')).chain(HOP_BY_HOP);
    let mut kept = headers.clone();
    named
        .filter_map(|name| HeaderName::try_from(name.trim()).ok())
        .for_each(|name| drop(kept.remove(name)));
    kept
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let url = display_url(&self.base);
        f.write_str(url.trim_end_matches('/').trim_end_matches("/v1"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v1_appears_once_whoever_gives_it() {
        for (base, asked, expected) in [
            ("", "/v1/messages?beta=true", Some("/v1/messages?beta=true")),
            ("", "/chat/completions", Some("/v1/chat/completions")),
            ("/v1/", "/v1/responses", Some("/v1/responses")),
            ("/v1", "/responses", Some("/v1/responses")),
            ("/v1", "/api/tags", Some("/api/tags")),
            ("/api", "/v1/models", Some("/api/v1/models")),
            ("/backend/codex", "/responses", Some("/backend/codex/responses")),
            ("/v1beta/openai?k=1", "/v1/models?a=2", Some("/v1beta/openai/models?k=1&a=2")),
            ("/v1/team/openai", "/v1/responses", Some("/v1/team/openai/responses")),
            ("/v1/team/anthropic", "/v1/messages", Some("/v1/team/anthropic/v1/messages")),
            ("/v1beta", "/v1beta/models/m:countTokens", Some("/v1beta/models/m:countTokens")),
            ("", "http://elsewhere.test//x", Some("//x")),
            ("/team/v1", "/v1/%2e%2e/../other", None),
        ] {
            let upstream = Upstream::new(&format!("http://127.0.0.1:9{base}")).unwrap();
            let url = upstream.url(&asked.parse().unwrap(), false).ok().map(String::from);
            assert_eq!(url, expected.map(|path| format!("http://127.0.0.1:9{path}")));
        }
    }
}
