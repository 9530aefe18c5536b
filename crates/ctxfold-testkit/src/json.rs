//! Lenient readers: a missing or mistyped field reads as empty.

use std::borrow::Cow;

use serde_json::{Value, json};

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn is_blank(value: &Value) -> bool {
    string(value).trim().is_empty()
}

pub(crate) fn holds_json(value: &Value) -> bool {
    serde_json::from_str::<Value>(string(value)).is_ok()
}

/// Content as blocks: a string stands for one text block.
pub(crate) fn blocks(content: &Value) -> Cow<'_, [Value]> {
    match content {
        Value::String(text) => vec![json!({"type": "text", "text": text})].into(),
        other => list(other).into(),
    }
}

/// Writes a message or block without the differences that providers ignore: key order,
/// cache markers, and a string versus one text block.
pub(crate) fn normal_form(value: &Value) -> String {
    let mut value = value.clone();
    strip(&mut value);
    value.sort_all_objects();
    value.to_string()
}

fn strip(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip),
        Value::Object(fields) => {
            fields.remove("cache_control");
            if let Some(content) = fields.get_mut("content") {
                if content.is_string() {
                    *content = blocks(content).into_owned().into();
                }
                strip(content);
            }
        }
        _ => {}
    }
}
