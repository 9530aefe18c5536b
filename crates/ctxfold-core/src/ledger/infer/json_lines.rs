//! JSON with a line for each record, so that an id stays beside its other fields.

use crate::json::Node;

/// A record up to this long stays on one line.
const RECORD_BYTES: usize = 160;
const SMALL_FIELD_BYTES: usize = 80;
const FIELDS_IN_A_LINE: usize = 8;

pub(crate) fn lines(json: Node) -> String {
    let mut lines = String::new();
    write_record("", json, &mut lines);
    lines
}

/// A value without JSON's quotes, which cost tokens. The text of each string stays as it is.
pub(crate) fn plain(node: Node) -> String {
    let inner = |node: Node| match node.string() {
        Some(text) if text.is_empty() || text.contains([',', '\n']) => node.raw().to_owned(),
        _ => plain(node),
    };
    match node.object() {
        Some(fields) => {
            let pairs = fields.fields().map(|(key, value)| format!("{key}:{}", inner(value)));
            format!("{{{}}}", Vec::from_iter(pairs).join(", "))
        }
        None if node.is_array() => {
            format!("[{}]", Vec::from_iter(node.items().into_iter().map(inner)).join(", "))
        }
        None => node.text().into_owned(),
    }
}

fn write_record(key: &str, node: Node, lines: &mut String) {
    let prefix = if key.is_empty() { String::new() } else { format!("{key}: ") };
    if node.raw().len() <= RECORD_BYTES || !(node.is_array() || node.is_object()) {
        lines.extend([&prefix, &plain(node), "\n"]);
    } else if let Some(fields) = node.object() {
        let (small, large): (Vec<_>, Vec<_>) =
            fields.fields().partition(|(_, value)| value.raw().len() <= SMALL_FIELD_BYTES);
        let pairs =
            Vec::from_iter(small.iter().map(|(key, value)| format!("{key}:{}", plain(*value))));
        for pairs in pairs.chunks(FIELDS_IN_A_LINE) {
            lines.extend([&prefix, &pairs.join(", "), "\n"]);
        }
        large.into_iter().for_each(|(key, value)| write_record(key, value, lines));
    } else {
        node.items().into_iter().for_each(|item| write_record(key, item, lines));
    }
}
