//! Code in a call: the tools that it calls, as in `await tools.exec({cmd: "make"})`, and the files that it
//! may write. Nothing proves which of its lines ran.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::action::is_path;
use crate::json::Node;
use crate::text::notable_lines::pattern;

const LITERAL: &str = r#"("(?:[^"\\\n]|\\.)*"|`[^`]*`)"#;

static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"\w\(\s*\{{\s*"?(?:cmd|command)"?\s*:\s*{LITERAL}"#)));
static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"[(=]\s*{LITERAL}")));

static WRITES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"open\(.*, *(?:mode=)?['"](?:[wa]|r\+)[bt+]?['"]|\.write_(?:text|bytes)\(|writeFile"#)
});

/// The files that a script opens for writing: those named where it writes, or failing that,
/// any that it assigns to a variable.
pub(crate) fn written_files(script: &str) -> Vec<String> {
    if !WRITES.is_match(script.as_bytes()) {
        return Vec::new();
    }
    let quoted_path = |line: &str| {
        let quoted = line.split(['\'', '"']).skip(1).map(|text| text.trim_end_matches('\\'));
        quoted.into_iter().find(|text| is_path(text) && text.contains('.')).map(str::to_owned)
    };
    let writing = script.lines().filter(|line| WRITES.is_match(line.as_bytes()));
    let named: Vec<String> = writing.filter_map(quoted_path).collect();
    let assigns = |line: &&str| {
        line.split_once('=').is_some_and(|(name, _)| name.contains("path") || name.contains("file"))
    };
    if named.is_empty() {
        script.lines().filter(assigns).filter_map(quoted_path).collect()
    } else {
        named
    }
}

/// The commands that `code` hands to a shell tool, a line each.
pub(crate) fn commands(code: &str) -> Option<String> {
    let found: Vec<String> = literals(&COMMAND, code).collect();
    (!found.is_empty() && !super::patch::is_patch(code)).then(|| found.join("\n"))
}

/// The patches among the strings of `code`.
pub(crate) fn patches(code: &str) -> Vec<String> {
    if super::patch::is_patch(code) || !code.contains("*** Begin Patch") {
        return Vec::new();
    }
    literals(&ARGUMENT, code).filter(|text| super::patch::is_patch(text)).collect()
}

fn literals<'a>(pattern: &'a Regex, code: &'a str) -> impl Iterator<Item = String> {
    pattern.captures_iter(code.as_bytes()).filter_map(|found| {
        let literal = code.get(found.get(1)?.range())?;
        match literal.strip_prefix('`') {
            Some(template) => template.strip_suffix('`').map(Into::into),
            None => Node::parse(literal).ok()?.string().map(Into::into),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::action::Action;

    #[test]
    fn commands_and_patches_are_found_inside_code() {
        let run = r#"const r = await tools.exec_command({cmd: "cat \"a.rs\""}); text(r.output);"#;
        let action = Action::of_call("exec", run);
        assert_eq!((action.label.as_str(), action.read[0].0.as_str()), ("$ cat \"a.rs\"", "a.rs"));

        let edit = r#"await tools.apply_patch("*** Begin Patch\n*** Update File: a.rs\n-x\n+y");"#;
        let action = Action::of_call("exec", edit);
        assert_eq!((action.label.as_str(), action.changes[0].added.as_str()), ("exec a.rs", "y\n"));
    }
}
