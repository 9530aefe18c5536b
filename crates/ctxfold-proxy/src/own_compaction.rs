//! Keeping a history within reach after Claude Code has compacted it itself, as `/compact` does.
//!
//! Its request for a summary is the last to hold the whole history, so that is stored. The conversation
//! that goes on from the summary is then told the handle. Only their wording marks either request.

use std::time::Duration;

use axum::http::request::Parts;
use ctxfold::History;
use ctxfold::internal::{Access, Tracked, retention_time};
use ctxfold_core::Request;

use crate::caller::Caller;
use crate::state::State;

const SESSION: &str = "x-claude-code-session-id";
/// Sub-agents share their session's id.
const SUB_AGENT: &str = "x-claude-code-agent-id";
const ASKS: &str = "Your task is to create a detailed summary of";
const GOES_ON: &str = "This session is being continued from a previous conversation";

/// Where the handle of the session's last compacted history is stored, if this is Claude Code's request.
pub(crate) fn session_key(proxy: &State, parts: &Parts, caller: &Caller) -> Option<String> {
    let session =
        parts.headers.get(SESSION).filter(|_| proxy.settings.config.proxy.keep_messages)?;
    let agent = parts.headers.get(SUB_AGENT).map_or(&[][..], |id| id.as_bytes());
    Some(format!(
        "compacted {}",
        proxy.callers.key(&[caller.scope.as_bytes(), session.as_bytes(), agent])
    ))
}

/// Whether the user's last message asks for Claude Code's summary.
pub(crate) fn asks_for_summary(history: &History) -> bool {
    let mut last = (1..=history.len()).rev().take(2).filter_map(|number| history.message(number));
    last.any(|message| message.role() != ctxfold::Role::Assistant && message.json().contains(ASKS))
}

/// Stores the history of a step that [asks for a summary](asks_for_summary).
pub(crate) async fn keep(proxy: &State, tracked: &Tracked, history: &History, session_key: &str) {
    if let Some(handle) = tracked.archive(history).await {
        tracing::info!(handle, "the agent compacted its conversation, and this handle recalls it");
        let (store, lifetime) = (&proxy.store, lifetime(proxy));
        let _ = store
            .call(Access::WriteFact, |store| store.set_fact(session_key, &handle, lifetime))
            .await;
    }
}

/// Tells a conversation that goes on from such a summary where the history before it is. The handle is
/// tied to that summary when it is first seen, so that the opening never changes afterwards.
pub(crate) async fn point_back(
    proxy: &State,
    caller: &Caller,
    session_key: &str,
    request: &mut Request,
) {
    let opening = request.history.message(1).filter(|first| first.json().contains(GOES_ON));
    let Some(anchor) = opening.and_then(|_| request.history.anchors(1).next()) else { return };
    let key = format!("continued {}", proxy.callers.key(&[caller.scope.as_bytes(), &anchor.hash]));
    let look_up = async |store: &dyn ctxfold::Store| {
        if store.fact(&key).await?.is_none() {
            let handle = store.fact(session_key).await?.unwrap_or_default();
            store.claim(&key, &handle, lifetime(proxy)).await?;
        }
        store.fact(&key).await
    };
    let handle = match proxy.continued.get(&key) {
        Some(handle) => handle,
        None => {
            proxy.store.call(Access::WriteFact, look_up).await.ok().flatten().unwrap_or_default()
        }
    };
    if !handle.is_empty() {
        request.add_to_opening(&format!(
            "<system-reminder>ctxfold stored the messages that came before this summary, under \
             the handle {handle}.</system-reminder>"
        ));
    }
    proxy.continued.insert(key, handle);
}

fn lifetime(proxy: &State) -> Duration {
    retention_time(proxy.settings.config.proxy.retention).unwrap_or(Duration::MAX)
}
