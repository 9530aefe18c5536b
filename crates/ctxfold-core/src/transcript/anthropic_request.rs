//! A log's live context as a request for Anthropic's Messages API.

use std::collections::{HashMap, HashSet};

use super::log::Settings;
use crate::conversation::History;
use crate::count::Budget;
use crate::json::{Node, array, object, quote};
use crate::wire::{Format, Message};

/// The API needs a cap and the log has none. Every Claude model since 3.5 allows this one.
const OUTPUT_CAP: usize = 8192;

pub(super) fn write(settings: &Settings, history: &History, budget: &Budget) -> String {
    let mut ids = CallIds::default();
    let message = |message: &Message| {
        let blocks = message.fields().items("content");
        let blocks = Vec::from_iter(blocks.into_iter().filter_map(|b| sendable(b, &mut ids)));
        match message.fields().get("content") {
            Some(text) if text.is_string() => Some(message.json().to_owned()),
            _ if blocks.is_empty() => None,
            _ => Some(message.fields().with("content", Some(&array(&blocks)))),
        }
    };
    let messages = array(&history.sendable().iter().filter_map(message).collect::<Vec<_>>());
    let cap = budget.lowered_cap(Some(OUTPUT_CAP).into(), budget.count(history));
    let (cap, tools) = (cap.unwrap_or(OUTPUT_CAP).to_string(), settings.tools_as_json());
    let mut fields = Vec::new();
    fields.extend(settings.model.as_deref().map(|model| ("model", model)));
    fields.push(("max_tokens", &cap));
    fields.extend(settings.instructions.as_deref().map(|prompt| ("system", prompt)));
    fields.extend(tools.as_deref().map(|tools| ("tools", tools)));
    fields.push(("messages", &messages));
    object(&fields)
}

/// A block as it can be sent without the agent's exact prompt and tools: thinking is signed with
/// them, and a reference to a tool needs its definition.
fn sendable(block: Node, ids: &mut CallIds) -> Option<String> {
    let fields = block.object().unwrap_or_default();
    let id = |key| fields.string(key).unwrap_or_default();
    let with_id = |json: &str, key, new: &str| match new == id(key) {
        true => json.into(),
        false => Node::trusted(json).object().unwrap_or_default().with(key, Some(&quote(new))),
    };
    match fields.string("type").as_deref() {
        Some("thinking" | "redacted_thinking") => None,
        Some("tool_reference") => Some(Format::Anthropic.wire().text_block(&block.compact())),
        Some("tool_use") => Some(with_id(block.raw(), "id", &ids.of_call(&id("id")))),
        Some("tool_result") => {
            let mut inner = Vec::new();
            if block.raw().contains("\"tool_reference\"") {
                inner.extend(fields.items("content").into_iter().filter_map(|b| sendable(b, ids)));
            }
            let json = match inner.is_empty() {
                true => block.raw().into(),
                false => fields.with("content", Some(&array(&inner))),
            };
            Some(with_id(&json, "tool_use_id", &ids.of_result(&id("tool_use_id"))))
        }
        _ => Some(block.raw().into()),
    }
}

/// The API takes each id once, and only letters, digits, `_` and `-`. Other providers allow more.
#[derive(Default)]
struct CallIds {
    taken: HashSet<String>,
    /// What the last call with each of the log's ids is called in the request.
    latest: HashMap<String, String>,
}

impl CallIds {
    fn of_call(&mut self, id: &str) -> String {
        let mut new = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        while new.is_empty() || !self.taken.insert(new.clone()) {
            new += &format!("_{}", self.taken.len());
        }
        self.latest.insert(id.into(), new.clone());
        new
    }

    fn of_result(&self, id: &str) -> String {
        self.latest.get(id).map_or(id, String::as_str).into()
    }
}
