//! The HTTP client's settings.

use std::error::Error;
use std::net::IpAddr;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::ModelError;
use crate::tls::with_ring;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A builder for a client that talks to `target`. It follows no redirect, since one could carry a
/// key and a transcript to another host, and it sets no deadline beyond that for connecting.
pub fn client_builder(target: &Url) -> Result<ClientBuilder, ModelError> {
    let mut tls = match target.scheme() {
        "https" => trusting_the_system(),
        _ if is_loopback(target) => trusting_nobody(),
        // Plain HTTP needs certificates only to pass through an HTTPS proxy.
        _ => trusting_the_system().or_else(|_| trusting_nobody()),
    }
    .map_err(|why| ModelError::Other(format!("cannot set up TLS: {why}")))?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("ctxfold/", env!("CARGO_PKG_VERSION")));
    Ok(if is_loopback(target) { builder.no_proxy() } else { builder })
}

/// A transport error with its causes and without its URL, which may hold a key.
pub fn describe(error: reqwest::Error) -> ModelError {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    ModelError::Other(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

fn trusting_the_system() -> Result<ClientConfig, rustls::Error> {
    static LOADED: OnceLock<Result<ClientConfig, rustls::Error>> = OnceLock::new();
    LOADED.get_or_init(|| Ok(with_ring()?.with_platform_verifier()?.with_no_client_auth())).clone()
}

fn trusting_nobody() -> Result<ClientConfig, rustls::Error> {
    Ok(with_ring()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
