//! Anthropic's `cache_control` markers in an outgoing request.

use serde_json::json;
use serde_json::value::RawValue;

use crate::wire::cache_marker::KEY;
use crate::wire::client::{Fields, raw};

/// The API refuses a request with more.
const MAX_MARKERS: usize = 4;

/// Marks the newest block that can take a marker, and drops the oldest markers beyond the limit.
pub(super) fn mark_newest(messages: &mut [Box<RawValue>]) {
    for message in messages.iter_mut().rev() {
        if let Some(marked) = marked(message) {
            *message = marked;
            break;
        }
    }
    keep_newest(messages, &mut { MAX_MARKERS });
}

/// A message's content as blocks, also where it is one string.
pub(super) fn blocks_of(message: &RawValue) -> Vec<Box<RawValue>> {
    let Some(content) = fields(message).and_then(|mut fields| fields.remove("content")) else {
        return Vec::new();
    };
    if !content.get().starts_with('"') {
        return serde_json::from_str(content.get()).unwrap_or_default();
    }
    if is_blank(&content) {
        return Vec::new();
    }
    vec![raw(&Fields::from([("type".into(), raw("text")), ("text".into(), content)]))]
}

fn marked(message: &RawValue) -> Option<Box<RawValue>> {
    let mut blocks = blocks_of(message);
    let (slot, mut block) = blocks.iter_mut().rev().find_map(|slot| {
        let block = fields(slot).filter(takes_marker)?;
        Some((slot, block))
    })?;
    if block.get(KEY).is_none_or(|marker| marker.get() == "null") {
        block.insert(KEY.into(), raw(&json!({ "type": "ephemeral" })));
    }
    *slot = raw(&block);
    let mut message = fields(message)?;
    message.insert("content".into(), raw(&blocks));
    Some(raw(&message))
}

fn takes_marker(block: &Fields) -> bool {
    match block.get("type").map(|kind| kind.get()) {
        Some(r#""thinking""# | r#""redacted_thinking""#) | None => false,
        Some(r#""text""#) => block.get("text").is_some_and(|text| !is_blank(text)),
        Some(_) => true,
    }
}

/// Walks messages or blocks from the newest, removing markers once `room` is used up.
fn keep_newest(items: &mut [Box<RawValue>], room: &mut usize) {
    for slot in items.iter_mut().rev().filter(|slot| slot.get().contains(KEY)) {
        let Some(mut item) = fields(slot) else { continue };
        if item.get(KEY).is_some_and(|marker| marker.get() != "null") {
            match room.checked_sub(1) {
                Some(left) => *room = left,
                None => drop(item.remove(KEY)),
            }
        }
        if let Some(content) = item.get_mut("content")
            && let Ok(mut inner) = serde_json::from_str::<Vec<_>>(content.get())
        {
            keep_newest(&mut inner, room);
            *content = raw(&inner);
        }
        *slot = raw(&item);
    }
}

fn fields(object: &RawValue) -> Option<Fields> {
    serde_json::from_str(object.get()).ok()
}

fn is_blank(text: &RawValue) -> bool {
    serde_json::from_str::<String>(text.get()).is_ok_and(|text| text.trim().is_empty())
}
