//! What a call is about, for people.

use crate::ToolCall;
use crate::json::{Node, Object};

const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];
const PATH_KEYS: [&str; 6] = ["file_path", "filePath", "path", "file", "filename", "target_file"];
const PRINTERS: [&str; 7] = ["cat", "nl", "head", "tail", "sed", "less", "bat"];

/// A tool's name and the argument that says most.
pub(super) fn label(name: &str, arguments: &str) -> String {
    let fields = Object::parse(arguments).unwrap_or_default();
    let keys = ["pattern", "query", "url"].iter().chain(&PATH_KEYS).chain(&COMMAND_KEYS);
    let named = keys.into_iter().find_map(|key| fields.get(key));
    let subject = named.or_else(|| Some(fields.fields().next()?.1));
    format!("{name} {}", subject.map_or(arguments.into(), Node::text))
}

/// The files that a call prints, whole or in part, each once.
pub(super) fn files_read(call: &ToolCall) -> Vec<String> {
    let fields = Object::parse(&call.arguments).unwrap_or_default();
    let command = COMMAND_KEYS.iter().find_map(|key| fields.get(key));
    // Of a command given as a list, such as `bash -lc SCRIPT`, the last word is the script.
    let command = command.and_then(|command| command.items().pop().unwrap_or(command).string());
    let command = command.unwrap_or_default();
    let verb = format!("{} {command}", call.name).to_lowercase();
    let mut files: Vec<String> = match PATH_KEYS.iter().find_map(|key| fields.string(key)) {
        Some(path) if ["read", "view", "open"].iter().any(|word| verb.contains(word)) => {
            vec![path.into()]
        }
        _ => {
            let (script, _document) = command.split_once("<<").unwrap_or((&command, ""));
            script.split(['\n', ';', '|', '&']).flat_map(printed).map(Into::into).collect()
        }
    };
    files.sort();
    files.dedup();
    files
}

fn printed(command: &str) -> Vec<&str> {
    let words: Vec<&str> = command.split_whitespace().collect();
    let writes = |word: &&str| word.starts_with('>') || word.starts_with("-i");
    let is_path = |word: &&str| {
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-~@+".contains(c));
        is_plain && !word.starts_with('-') && (word.contains(['.', '/']) || word.ends_with("file"))
    };
    let skipped = match words.first() {
        Some(program) if !PRINTERS.contains(program) || words.iter().any(writes) => words.len(),
        // Its first operand is a script.
        Some(&"sed") => 2,
        _ => 1,
    };
    let operands = words.into_iter().filter(|word| !word.starts_with('-')).skip(skipped);
    let paths = operands.map(|word| word.trim_matches(['\'', '"'])).filter(is_path);
    paths.map(|path| path.trim_start_matches("./")).collect()
}
