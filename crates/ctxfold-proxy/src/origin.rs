//! Which agent a stored conversation came from, and in which folder, for `ctxfold store list`.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use ctxfold::internal::{Access, Origin};

use crate::state::State;

/// A program's name is short. Whatever else a caller puts in that header is not kept.
const MAX_NAME_BYTES: usize = 40;

/// `run` knows its command and its folder. `serve` has only the name in the request's `User-Agent`.
pub(crate) fn of(proxy: &State, headers: &HeaderMap) -> Origin {
    let named = || {
        let name = headers.get(header::USER_AGENT)?.to_str().ok()?.split(['/', ' ']).next()?;
        (name.len() <= MAX_NAME_BYTES).then(|| name.into())
    };
    proxy
        .settings
        .owner
        .as_ref()
        .map_or_else(|| Origin { agent: named(), folder: None }, |owner| owner.origin.clone())
}

pub(crate) async fn keep(proxy: &State, handle: &str, origin: &Origin) {
    if proxy.settings.config.proxy.keep_messages && *origin != Origin::default() {
        // It goes when its fold does.
        let ((key, value), lifetime) = (origin.as_fact(handle), Duration::MAX);
        let _ = proxy
            .store
            .call(Access::WriteFact, |store| store.set_fact(&key, &value, lifetime))
            .await;
    }
}
