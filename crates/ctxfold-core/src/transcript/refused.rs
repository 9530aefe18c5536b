//! The formats that are recognised only to be refused by name.

use super::file::{File, says};
use crate::error::Error;

/// How to tell a format, and what to say of it.
type Refusal = (fn(&File) -> bool, &'static str);

const REFUSALS: &[Refusal] = &[
    (
        is_cursor,
        "this is a Cursor transcript, which cannot be sized or folded because Cursor leaves out \
         the tools' results. Give a request body or a list of messages that has them",
    ),
    (
        is_openhands,
        "these are OpenHands events, which ctxfold does not read. Turn on log_completions in \
         OpenHands and give one of the requests that it saves, or convert the run to ATIF",
    ),
    (
        is_kimi_wire,
        "this is Kimi CLI's wire.jsonl, which is for its screen. Give the context.jsonl beside it",
    ),
];

pub(super) fn check(file: &File) -> Result<(), Error> {
    match REFUSALS.iter().find(|(is_its, _)| is_its(file)).zip(file.records.first()) {
        Some(((_, cause), first)) => Err(file.error(*first, *cause)),
        None => Ok(()),
    }
}

fn is_cursor(File { head, .. }: &File) -> bool {
    let is_wrapped = head.object("message").is_some_and(|inner| inner.get("content").is_some());
    let has = |key| head.get(key).is_some();
    is_wrapped && has("role") && !has("content") && !has("type") || says(head, "type", "turn_ended")
}

/// Version 0 has actions and observations, and version 1 has kinds of event. Benchmarks keep either
/// under `history`.
fn is_openhands(file: &File) -> bool {
    let listed = ["history", "events", "trajectory"].into_iter().find_map(|key| file.head.get(key));
    let first = listed.and_then(|list| list.items().first()?.object());
    let event = first.as_ref().unwrap_or(&file.head);
    let has = |key| event.get(key).is_some();
    let is_event = event.string("kind").is_some_and(|kind| kind.ends_with("Event"));
    has("source") && !has("role") && (has("action") || has("observation") || is_event)
}

fn is_kimi_wire(file: &File) -> bool {
    let event = file.records.get(1).and_then(|second| second.object()?.object("message"));
    file.head.get("protocol_version").is_some() && event.is_some_and(|e| e.get("payload").is_some())
}
