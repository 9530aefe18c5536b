//! What a call is about, for people.

use crate::json::{Node, Object};

/// The arguments that say most, the best first.
const SUBJECT_KEYS: [&str; 11] = [
    "pattern",
    "query",
    "url",
    "file_path",
    "filePath",
    "path",
    "file",
    "filename",
    "target_file",
    "command",
    "cmd",
];

/// A tool's name and the argument that says most.
pub(super) fn label(name: &str, arguments: &str) -> String {
    let fields = Object::parse(arguments).unwrap_or_default();
    let named = SUBJECT_KEYS.iter().find_map(|key| fields.get(key));
    let subject = named.or_else(|| Some(fields.fields().next()?.1));
    format!("{name} {}", subject.map_or(arguments.into(), Node::text))
}
