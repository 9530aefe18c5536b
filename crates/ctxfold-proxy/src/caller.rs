//! Who is calling. A credential is known only by a salted hash.

use axum::http::header::{HeaderName, PROXY_AUTHORIZATION};
use axum::http::request::Parts;
use ctxfold_core::handle;

use crate::settings::Settings;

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

pub(crate) struct Callers {
    secret: [u8; 32],
    /// The scope of every caller, if they have only one.
    common_scope: Option<String>,
    more_headers: Vec<HeaderName>,
}

#[derive(Clone)]
pub(crate) struct Caller {
    /// The hash of its credentials.
    pub(crate) credential: String,
    /// Whose folds it may use.
    pub(crate) scope: String,
    /// What the store has under [`Caller::verdict_key`].
    pub(crate) stored_verdict: Option<String>,
}

impl Caller {
    /// Whether only those with its very credentials have its folds.
    pub(crate) fn has_own_scope(&self) -> bool {
        self.scope == self.credential
    }

    pub(crate) fn verdict_key(&self) -> String {
        format!("accepted {}", self.credential)
    }
}

impl Callers {
    pub(crate) fn new(secret: [u8; 32], settings: &Settings) -> Self {
        let proxy = &settings.config.proxy;
        let owners =
            settings.owner.as_ref().map(|owner| handle(&secret, &[b"owner", owner.id.as_bytes()]));
        let common_scope = proxy.shared.then(|| SHARED_SCOPE.into()).or(owners);
        let more_headers = proxy.credential_headers.iter().filter_map(|name| name.parse().ok());
        Self { secret, common_scope, more_headers: more_headers.collect() }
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
        let credential = caller_id(&self.secret, keys);
        let scope = self.common_scope.clone().unwrap_or_else(|| credential.clone());
        Caller { scope, credential, stored_verdict: None }
    }

    /// A key for the store or a cache that gives away none of `parts`.
    pub(crate) fn key(&self, parts: &[&[u8]]) -> String {
        handle(&self.secret, parts)
    }
}

/// The id of the caller that sends these keys, in the store that has this secret.
pub fn caller_id(secret: &[u8; 32], mut keys: Vec<&[u8]>) -> String {
    keys.sort_unstable();
    keys.dedup();
    keys.insert(0, b"credential");
    handle(secret, &keys)
}

fn holds_a_key(header: &HeaderName) -> bool {
    let letters = header.as_str().replace(['-', '_'], "");
    header != PROXY_AUTHORIZATION && CREDENTIAL_HEADERS.iter().any(|end| letters.ends_with(end))
}
