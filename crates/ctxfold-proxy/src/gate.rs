//! Who may use the proxy at all.
//!
//! A browser lets any page post to a local port, and a page whose name is pointed at this machine
//! can read the replies too. So pages and host names are refused unless the user has named them.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::{Authority, PathAndQuery};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ctxfold::Error;
use reqwest::Url;

use crate::body::discard_in_background;
use crate::metrics::{Handling, Metrics};
use crate::refusal::Refusal;
use crate::settings::Settings;

pub(crate) struct Gate {
    origins: Vec<String>,
    hosts: Vec<String>,
    prefix: Option<String>,
    is_on_loopback: bool,
}

impl Gate {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Error> {
        let proxy = &settings.config.proxy;
        let origin = |text: &String| {
            origin_of(text).ok_or_else(|| {
                Error::Config("an allowed origin must look like https://app.example".into())
            })
        };
        let host = |text: &String| {
            name_in(text.trim()).filter(|name| !name.contains('*')).ok_or_else(|| {
                Error::Config("an allowed host must be one name, such as gateway.internal".into())
            })
        };
        Ok(Self {
            origins: proxy.allowed_origins.iter().map(origin).collect::<Result<_, _>>()?,
            hosts: proxy.allowed_hosts.iter().map(host).collect::<Result<_, _>>()?,
            prefix: settings.owner.as_ref().map(|owner| owner.prefix.clone()),
            is_on_loopback: true,
        })
    }

    pub(crate) fn listening_on(self, address: IpAddr) -> Self {
        Self { is_on_loopback: address.is_loopback(), ..self }
    }

    /// Takes the prefix off the request's path. Gives its origin, if that is a page's elsewhere.
    fn check(&self, request: &mut Request) -> Result<Option<HeaderValue>, Refusal> {
        let host = request.headers().get(header::HOST).map(|host| host.to_str().unwrap_or(""));
        if host.is_some_and(|host| !name_in(host).is_some_and(|name| self.serves(&name))) {
            return Err(Refusal::Forbidden(
                "the request's Host is not this proxy's; if it is, name it with --allow-host",
            ));
        }
        let page = self.page(request.headers(), host)?;
        if let Some(prefix) = &self.prefix {
            *request.uri_mut() =
                without_prefix(request.uri(), prefix).ok_or(Refusal::Forbidden(
                    "this proxy serves only the command that it started, at its whole base URL",
                ))?;
        }
        Ok(page)
    }

    /// An address is no name that a page's owner could point elsewhere.
    fn serves(&self, name: &str) -> bool {
        let is_own = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => !self.is_on_loopback || ip.is_loopback() || ip.is_unspecified(),
            Err(_) => name == "localhost" || name.ends_with(".localhost"),
        };
        is_own || self.hosts.iter().any(|host| host == name)
    }

    fn page(
        &self,
        headers: &HeaderMap,
        host: Option<&str>,
    ) -> Result<Option<HeaderValue>, Refusal> {
        let refusal = Refusal::Forbidden(
            "web pages may not use this proxy; to let one in, name it with --allow-origin",
        );
        let Some(given) = headers.get(header::ORIGIN) else {
            // A page's links, images and scripts are fetched with no origin.
            let site = headers.get("sec-fetch-site");
            let is_foreign = site.is_some_and(|site| site != "none" && site != "same-origin");
            return if is_foreign { Err(refusal) } else { Ok(None) };
        };
        match given.to_str().ok().and_then(origin_of) {
            Some(origin) if self.origins.contains(&origin) => Ok(Some(given.clone())),
            // Some upstreams serve a chat page of their own.
            Some(origin) if origin.split_once("://").map(|(_, rest)| rest) == host => Ok(None),
            _ => Err(refusal),
        }
    }
}

pub(crate) async fn guard(
    State((gate, metrics)): State<(Arc<Gate>, Arc<Metrics>)>,
    mut request: Request,
    next: Next,
) -> Response {
    match gate.check(&mut request) {
        Ok(None) => next.run(request).await,
        Ok(Some(origin)) => answer_page(origin, request, next).await,
        Err(refusal) => {
            metrics.request(Handling::Refused);
            discard_in_background(request.into_body().into_data_stream());
            refusal.into_response()
        }
    }
}

/// The browser must hear from us that the page is allowed, since the upstream was not told of it.
async fn answer_page(origin: HeaderValue, request: Request, next: Next) -> Response {
    let asked = [header::ACCESS_CONTROL_REQUEST_METHOD, header::ACCESS_CONTROL_REQUEST_HEADERS];
    let [method, names] = asked.map(|name| request.headers().get(name).cloned());
    let mut response = match method {
        Some(method) if request.method() == Method::OPTIONS => {
            let mut allowed =
                HeaderMap::from_iter([(header::ACCESS_CONTROL_ALLOW_METHODS, method)]);
            allowed.extend(names.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names)));
            (StatusCode::NO_CONTENT, allowed).into_response()
        }
        _ => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.append(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    response
}

/// An origin as browsers write it. Desktop apps have schemes of their own.
fn origin_of(text: &str) -> Option<String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.path(), "" | "/"))?;
    let host = url.host_str().filter(|host| !host.contains('*'))?.to_lowercase();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{host}{port}", url.scheme()))
}

/// The name or address in `host[:port]`.
fn name_in(host: &str) -> Option<String> {
    Some(host.parse::<Authority>().ok()?.host().trim_end_matches('.').to_lowercase())
}

fn without_prefix(uri: &Uri, prefix: &str) -> Option<Uri> {
    let (start, rest) = uri.path_and_query()?.as_str().split_at_checked(prefix.len())?;
    // Hashes are compared in constant time, so the prefix cannot be found a letter at a time.
    if blake3::hash(start.as_bytes()) != blake3::hash(prefix.as_bytes()) {
        return None;
    }
    let path = match rest.chars().next() {
        Some('/') => PathAndQuery::try_from(rest),
        None | Some('?') => PathAndQuery::try_from(format!("/{rest}")),
        Some(_) => return None,
    };
    path.ok().map(Uri::from)
}
