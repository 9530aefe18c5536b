//! What a tool call does, told from the shape of its arguments, so that any agent's tools work.

use super::effect::Proof;
use super::reach::Reach;
use super::{command, json_lines, patch, script};
use crate::json::{Node, Object};
use crate::ledger::observe::record::Numbering;
use crate::text::{fingerprint, one_line, whole_words};
use crate::wire::ToolCall;

/// Long enough for nearly every command that is typed on one line.
const LABEL_BYTES: usize = 320;
const BRIEF_BYTES: usize = 64;
/// An argument up to this long is shown whole, and of longer prose this much.
const VALUE_BYTES: usize = 160;
const VALUE_START_BYTES: usize = 60;
/// Words in the names of tools that put text into a file, and of those that pass a file on.
const WRITING: [&str; 9] =
    ["write", "create", "save", "edit", "append", "insert", "replace", "update", "put"];
const SENDING: [&str; 6] = ["upload", "send", "attach", "comment", "share", "publish"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Action {
    /// The call on one line.
    pub(crate) label: String,
    pub(crate) brief: String,
    /// Stands for the whole call, of which the label may show only a part.
    pub(crate) key: Option<u64>,
    pub(crate) is_command: bool,
    /// Whether it only reads or searches, so that errors in its output are not its own.
    pub(crate) looks_only: bool,
    /// Whether it may act beyond the files, as sending a message does.
    pub(crate) is_outward: bool,
    /// Whether it starts a command with `&`, which may outlast it.
    pub(crate) is_detached: bool,
    /// Whether it is a search that prints line numbers.
    pub(crate) numbers_lines: bool,
    /// What the agent typed, apart from the contents of files.
    pub(crate) typed: String,
    pub(crate) changes: Vec<Change>,
    pub(crate) reach: Reach,
    pub(crate) read: Vec<(String, Proof)>,
    /// Files handed to a program, which may be scripts that write others.
    pub(crate) ran: Vec<String>,
    /// The one file that its output is from.
    pub(crate) shown: Option<Shown>,
    pub(crate) directory: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Shown {
    pub(crate) path: String,
    pub(crate) numbering: Numbering,
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) path: String,
    pub(crate) kind: ChangeKind,
    pub(crate) proof: Proof,
    pub(crate) removed: String,
    pub(crate) added: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChangeKind {
    /// It may change even if the command succeeds, or stay as it was.
    Touched,
    Edited,
    Rewritten,
    Deleted,
    /// It is deleted if it was there.
    Cleared,
}

impl Change {
    pub(crate) fn of(path: String, kind: ChangeKind) -> Self {
        Self { path, kind, proof: Proof::None, removed: String::new(), added: String::new() }
    }
}

impl Action {
    pub(crate) fn of_command(text: &str, directory: Option<&str>) -> Self {
        let first = text.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'));
        let first = first.unwrap_or("").trim();
        let more = if text.trim().contains('\n') { " …" } else { "" };
        let mut action = command::read(text, directory);
        // Where it ran says less than what it was.
        let moved = first.strip_prefix("cd ").and_then(|rest| Some(rest.split_once(" && ")?.1));
        let within = |bytes: usize| match moved.filter(|_| first.len() > bytes) {
            Some(rest) => format!("$ … {}", whole_words(&format!("{rest}{more}"), bytes)),
            None => format!("$ {}", whole_words(&format!("{first}{more}"), bytes)),
        };
        (action.label, action.brief) = (within(LABEL_BYTES), within(BRIEF_BYTES));
        action.key = Some(fingerprint(&format!("{directory:?} {text}")));
        action.directory = action.directory.or(directory.map(str::to_owned));
        action
    }

    pub(crate) fn of_call(name: &str, arguments: &str) -> Self {
        let node = Node::if_shallow(arguments);
        let fields = node.and_then(Node::object).unwrap_or_default();
        let strings = || {
            node.map_or(vec![arguments.into()], |n| {
                n.strings().into_iter().map(Node::text).collect()
            })
        };
        let path =
            find(&fields, is_path_key).filter(|path| !path.contains('\n') && path.len() < 400);
        let directory = find(&fields, |key| {
            ["cwd", "dir_path"].contains(&key) || key.ends_with("dir") || key.ends_with("directory")
        });
        let names_file = path.is_some() && path != directory;

        if let Some(text) = command_text(&fields).filter(|text| !names_file || text.contains(' ')) {
            let mut action = Self::of_command(&text, directory.as_deref());
            action.typed += &options(&fields, |value| value != text && !value.contains(' '));
            return action;
        }
        let mut strings = strings();
        if path.is_none()
            && let [code] = &strings[..]
        {
            if let Some(commands) = script::commands(code) {
                let mut action = Self::of_command(&commands, None);
                action.changes.iter_mut().for_each(|change| change.proof = Proof::None);
                return action;
            }
            strings.extend(script::patches(code).into_iter().map(Into::into));
        }
        let mut action = Self { looks_only: is_query(name), ..Self::default() };
        action.key = Some(fingerprint(&format!("{name} {arguments}")));
        action.changes = strings
            .iter()
            .filter(|text| patch::is_patch(text))
            .flat_map(|text| patch::read(text))
            .collect();
        if let Some(path) = path.filter(|_| action.changes.is_empty()) {
            action.on_file(name, &fields, path);
        }
        action.looks_only &= action.changes.is_empty();
        action.is_outward = action.changes.is_empty() && !action.looks_only && !name.is_empty();
        let paths: Vec<&str> = action.changes.iter().map(|change| change.path.as_str()).collect();
        let detail = if paths.is_empty() { describe(node, arguments) } else { paths.join(" ") };
        action.label = one_line(&format!("{name} {detail}"), LABEL_BYTES);
        // A path is what a call is about, so it is never left out.
        let first_two = action.label.splitn(3, ' ').take(2).map(str::len).sum::<usize>() + 1;
        action.brief = whole_words(&action.label, first_two.max(BRIEF_BYTES));
        action.typed = if paths.is_empty() { strings.join("\n") } else { paths.join("\n") };
        action.typed += &options(&fields, |value| value.bytes().all(|b| b.is_ascii_digit()));
        action
    }

    fn on_file(&mut self, name: &str, fields: &Object, path: String) {
        let verb =
            format!("{name} {}", fields.string("command").unwrap_or_default()).to_lowercase();
        let says = |verbs: &[&str]| verbs.iter().any(|word| verb.contains(word));
        let mut edit =
            Change { proof: Proof::Confirmation, ..Change::of(path.clone(), ChangeKind::Edited) };
        collect_edits(fields, &mut edit);
        // Text beside a path may as well be a caption or a comment, so the name has to agree.
        let writes = says(&WRITING);
        let text = find(fields, |key| key.ends_with("text") && !key.ends_with("context"));
        let tool = name.rsplit("__").next().unwrap_or(name).to_lowercase();
        let sends = SENDING.iter().any(|word| tool.contains(word)) && !says(&["write", "edit"]);
        let content = find(fields, |key| key.ends_with("content") || key.ends_with("contents"));
        let is_caption = text.is_some() && !writes && content.is_none() && edit.added.is_empty();
        if !self.looks_only && (sends || is_caption) {
            return;
        }
        let content = content.or(text.filter(|_| writes));
        let searches = find(fields, |key| {
            ["pattern", "query", "regex", "glob"].iter().any(|k| key.contains(k))
        });

        if !edit.added.is_empty() || (!edit.removed.is_empty() && !says(&["search"])) {
            self.changes.push(edit);
        } else if let Some(added) = content {
            let adds = says(&["append", "insert", "edit"])
                || fields.string("mode").is_some_and(|mode| mode == "append");
            let kind = if adds { ChangeKind::Edited } else { ChangeKind::Rewritten };
            self.changes.push(Change { added, kind, ..edit });
        } else if says(&["delete", "remove"]) {
            self.changes.push(Change { kind: ChangeKind::Deleted, ..edit });
        } else if says(&["edit", "write", "replace", "patch"]) && !says(&["view"]) {
            self.changes.push(edit);
        } else if self.looks_only || searches.is_some() || says(&["read", "view", "open", "list"]) {
            self.looks_only = true;
            let is_file = path.rsplit('/').next().is_some_and(|file| file.contains('.'));
            if searches.is_none() && says(&["read", "view", "open", "content"]) {
                self.read.push((path.clone(), Proof::Confirmation));
            }
            if is_file && searches.is_some() || !self.read.is_empty() {
                self.shown = Some(Shown { path, numbering: Numbering::Printed });
            }
        }
    }
}

/// The files that a call prints, whole or in part, each once.
pub(crate) fn files_read(call: &ToolCall) -> Vec<String> {
    let read = Action::of_call(&call.name, &call.arguments).read;
    let mut files = Vec::from_iter(read.into_iter().map(|(path, _)| path));
    files.sort();
    files.dedup();
    files
}

/// Whether a word of a command could name a file.
pub(crate) fn is_path(word: &str) -> bool {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-~@+ ".contains(c));
    let name = word.rsplit('/').next().unwrap_or(word);
    is_plain
        && word.len() < 400
        && name.contains(char::is_alphabetic)
        && (word.contains(['/', '.']) || name.ends_with("file"))
        && (word.starts_with(['/', '~', '.']) || !word.contains(' '))
}

/// Whether a tool's name starts with a verb that changes nothing.
fn is_query(name: &str) -> bool {
    const VERBS: [&str; 16] = [
        "get",
        "list",
        "search",
        "find",
        "read",
        "fetch",
        "look",
        "query",
        "view",
        "think",
        "calculate",
        "grep",
        "glob",
        "ls",
        "web",
        "toolsearch",
    ];
    let name = name.rsplit("__").next().unwrap_or(name).to_ascii_lowercase();
    VERBS.iter().any(|verb| name.starts_with(verb))
}

fn is_path_key(key: &str) -> bool {
    ["path", "file", "filename", "file_name"].iter().any(|end| key.ends_with(end))
        && key != "profile"
}

/// The first string whose key, in lower case, is `wanted`.
pub(crate) fn find(fields: &Object, wanted: impl Fn(&str) -> bool) -> Option<String> {
    let mut named = fields.fields().filter(|(key, _)| wanted(&key.to_ascii_lowercase()));
    named.find_map(|(_, value)| value.string()).map(Into::into)
}

fn command_text(fields: &Object) -> Option<String> {
    let is_command = |key: &str| {
        ["command", "commands", "cmd", "commandline", "command_line", "script"].contains(&key)
    };
    let (key, value) = fields.fields().find(|(key, _)| is_command(&key.to_ascii_lowercase()))?;
    let words: Vec<_> = value.items().into_iter().map(Node::text).collect();
    match &words[..] {
        [] => value.string().map(Into::into),
        [_, flag, script] if flag.starts_with('-') && flag.ends_with('c') => {
            Some(script.to_string())
        }
        _ => Some(words.join(if key.ends_with('s') { "\n" } else { " " })),
    }
}

/// Pairs of old and new text, which tools name in many ways and may nest in a list.
fn collect_edits(fields: &Object, change: &mut Change) {
    for (key, value) in fields.fields() {
        let key = key.to_ascii_lowercase();
        let starts = |starts: &[&str]| {
            starts.iter().any(|start| key.starts_with(start)) && !is_path_key(&key)
        };
        match value.string() {
            Some(text) if starts(&["old", "search", "find"]) => append(&mut change.removed, &text),
            Some(text) if starts(&["new", "replace"]) => append(&mut change.added, &text),
            Some(_) => {}
            None => {
                let nested = value.items().into_iter().chain([value]).filter_map(Node::object);
                nested.for_each(|nested| collect_edits(&nested, change));
            }
        }
    }
}

fn append(side: &mut String, text: &str) {
    side.extend([if side.is_empty() { "" } else { "\n…\n" }, text]);
}

/// A `key=value` line for each `wanted` argument: a timeout or a numeric id is as much a part of a
/// call as its text.
fn options(fields: &Object, wanted: impl Fn(&str) -> bool) -> String {
    let plain = fields.fields().filter(|(_, value)| !value.is_array() && !value.is_object());
    let pairs = plain.map(|(key, value)| (key, value.text())).filter(|(_, value)| wanted(value));
    pairs.map(|(key, value)| format!("\n{key}={value}")).collect()
}

/// Arguments as `key=value` pairs, which read better and cost less than JSON.
fn describe(node: Option<Node>, arguments: &str) -> String {
    let Some(fields) = node.and_then(Node::object) else { return one_line(arguments, LABEL_BYTES) };
    let pair = |(key, value): (&str, Node)| {
        let is_prose = value.is_string();
        let value = json_lines::plain(value);
        let is_long = value.len() > VALUE_BYTES;
        (
            is_long,
            format!(
                "{key}={}",
                one_line(&value, if is_long && is_prose { VALUE_START_BYTES } else { VALUE_BYTES })
            ),
        )
    };
    // Short values say who or what a call is for, so a long one must not crowd them out.
    let mut pairs = Vec::from_iter(fields.fields().take(64).map(pair));
    pairs.sort_by_key(|(is_long, _)| *is_long);
    Vec::from_iter(pairs.into_iter().map(|(_, pair)| pair)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_and_numeric_ids_count_as_typed() {
        let typed = |arguments| Action::of_call("frob", arguments).typed;
        let command = typed(r#"{"command":"make","timeout":900000,"why":"to build it"}"#);
        assert!(command.ends_with("\ntimeout=900000") && !command.contains("why"), "{command}");
        assert_eq!(typed(r#"{"note":"late","order":20417733}"#), "late\norder=20417733");
    }

    #[test]
    fn tools_are_known_by_shape_whatever_their_names() {
        let change = |arguments| {
            let change = Action::of_call("frob", arguments).changes.pop().unwrap();
            (change.path, change.kind, change.removed, change.added)
        };
        let edit = ("a.rs".into(), ChangeKind::Edited, "x".into(), "y".into());
        assert_eq!(change(r#"{"filePath":"a.rs","oldString":"x","newString":"y"}"#), edit);
        assert_eq!(change(r#"{"path":"a.rs","edit":[{"old":"x","new":"y"}]}"#), edit);
        assert_eq!(
            change(r#"{"command":"str_replace","path":"a.rs","old_str":"x","new_str":"y"}"#),
            edit
        );
        assert_eq!(change("*** Begin Patch\n*** Update File: a.rs\n@@\n-x\n+y").3, "y\n");
        assert_eq!(change(r#"{"file":"a.rs","content":"z"}"#).1, ChangeKind::Rewritten);
        let read = |name| Action::of_call(name, r#"{"target_file":"a.rs"}"#).read.len();
        assert_eq!([read("read_file"), read("frob")], [1, 0]);
        assert_eq!(
            Action::of_call("frob", r#"{"command":["sh","-lc","make all"]}"#).label,
            "$ make all"
        );
    }
}
