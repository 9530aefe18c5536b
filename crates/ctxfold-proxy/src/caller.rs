//! Who is calling. A credential is known only by a salted hash.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header::{HeaderName, PROXY_AUTHORIZATION};
use axum::http::request::Parts;
use ctxfold::Config;
use ctxfold::internal::Cache;
use ctxfold_core::handle;

use crate::guarded::GuardedStore;

/// How the names of such headers end, without `-` and `_`. Gateways put their own names before these.
/// Stored folds belong to a hash of these headers, so one more here would strand its senders' folds.
const CREDENTIAL_HEADERS: [&str; 11] = [
    "authorization",
    "apikey",
    "accesskey",
    "authkey",
    "secretkey",
    "subscriptionkey",
    "virtualkey",
    "apitoken",
    "accesstoken",
    "authtoken",
    "apisecret",
];
const CREDENTIAL_PARAMETERS: [&str; 5] =
    ["key=", "api_key=", "api-key=", "apikey=", "access_token="];
const SHARED_SCOPE: &str = "shared";
/// How long the upstream's last word on a credential is believed.
const VERDICT_LIFETIME: Duration = Duration::from_secs(600);
/// How long other replicas may go by it, if they have heard nothing themselves.
const STORED_VERDICT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const REMEMBERED_CREDENTIALS: usize = 20_000;

pub(crate) struct Callers {
    store: Arc<GuardedStore>,
    secret: [u8; 32],
    is_shared: bool,
    more_headers: Vec<HeaderName>,
    /// Whether the upstream accepted each credential, and when.
    verdicts: Cache<String, (bool, Instant)>,
}

#[derive(Clone)]
pub(crate) struct Caller {
    credential: String,
    /// Whose folds it may use.
    pub(crate) scope: String,
    stored_verdict: Option<bool>,
}

impl Caller {
    pub(crate) fn verdict_key(&self) -> String {
        format!("accepted {}", self.credential)
    }

    /// Takes what the store has under [`Caller::verdict_key`].
    pub(crate) fn hear(&mut self, verdict: Option<String>) {
        self.stored_verdict = verdict.and_then(|verdict| verdict.parse().ok());
    }
}

impl Callers {
    pub(crate) fn new(store: Arc<GuardedStore>, secret: [u8; 32], config: &Config) -> Self {
        let (is_shared, names) = (config.proxy.shared, config.proxy.credential_headers.iter());
        let more_headers = names.filter_map(|name| name.parse().ok()).collect();
        Self {
            store,
            secret,
            is_shared,
            more_headers,
            verdicts: Cache::new(REMEMBERED_CREDENTIALS),
        }
    }

    /// A key is the same caller whichever header it comes in.
    pub(crate) fn identify(&self, request: &Parts) -> Caller {
        let headers = request.headers.iter().filter(|(name, _)| holds_a_key(name));
        let bare = headers.map(|(_, value)| match value.as_bytes().split_at_checked(7) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"bearer ") => token.trim_ascii(),
            _ => value.as_bytes(),
        });
        let pairs = request.uri.query().unwrap_or("").split('&');
        let parameters = pairs.filter_map(|pair| {
            CREDENTIAL_PARAMETERS.iter().find_map(|name| pair.strip_prefix(name))
        });
        let mut keys: Vec<&[u8]> =
            bare.chain(parameters.map(str::as_bytes)).filter(|key| !key.is_empty()).collect();
        // These may be plain ids, so their names count too. No key has a line break.
        let listed = self.more_headers.iter().filter(|name| !holds_a_key(name));
        let listed = listed.flat_map(|name| {
            let values = request.headers.get_all(name).into_iter();
            values.map(|value| [name.as_ref(), value.as_bytes()].join(&b'\n'))
        });
        let listed: Vec<Vec<u8>> = listed.collect();
        keys.extend(listed.iter().map(Vec::as_slice));
        keys.sort_unstable();
        keys.dedup();
        keys.insert(0, b"credential");
        let credential = handle(&self.secret, &keys);
        Caller {
            scope: if self.is_shared { SHARED_SCOPE.into() } else { credential.clone() },
            credential,
            stored_verdict: None,
        }
    }

    /// Whether the upstream lately accepted this caller, if it has said.
    pub(crate) fn is_accepted(&self, caller: &Caller) -> Option<bool> {
        let verdict = self.verdicts.get(&caller.credential);
        verdict
            .filter(|(_, at)| at.elapsed() < VERDICT_LIFETIME)
            .map(|(is_accepted, _)| is_accepted)
            .or(caller.stored_verdict)
    }

    pub(crate) fn note(&self, caller: &Caller, is_accepted: bool) {
        self.verdicts.insert(caller.credential.clone(), (is_accepted, Instant::now()));
        // A key that was never accepted leaves nothing in the store.
        if is_accepted != caller.stored_verdict.unwrap_or(false) {
            let (key, verdict) = (caller.verdict_key(), is_accepted.to_string());
            self.store.set_fact_in_background(key, verdict, STORED_VERDICT_LIFETIME);
        }
    }

    /// A key for the store or a cache that gives away none of `parts`.
    pub(crate) fn key(&self, parts: &[&[u8]]) -> String {
        handle(&self.secret, parts)
    }
}

fn holds_a_key(header: &HeaderName) -> bool {
    let letters = header.as_str().replace(['-', '_'], "");
    header != PROXY_AUTHORIZATION && CREDENTIAL_HEADERS.iter().any(|end| letters.ends_with(end))
}
