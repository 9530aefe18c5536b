//! Agents that call their tools from code, such as `await tools.exec({cmd: "make"})`.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::json::Node;
use crate::text::notable_lines::pattern;

const LITERAL: &str = r#"("(?:[^"\\\n]|\\.)*"|`[^`]*`)"#;

static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"\w\(\s*\{{\s*"?(?:cmd|command)"?\s*:\s*{LITERAL}"#)));
static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"[(=]\s*{LITERAL}")));

/// The commands that `code` hands to a shell tool, a line each.
pub(super) fn commands(code: &str) -> Option<String> {
    let found: Vec<String> = literals(&COMMAND, code).collect();
    (!found.is_empty() && !super::patch::is_patch(code)).then(|| found.join("\n"))
}

/// The patches among the strings of `code`.
pub(super) fn patches(code: &str) -> Vec<String> {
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
        assert_eq!(
            (action.label.as_str(), &action.read[..]),
            ("$ cat \"a.rs\"", &["a.rs".into()][..])
        );

        let edit = r#"await tools.apply_patch("*** Begin Patch\n*** Update File: a.rs\n-x\n+y");"#;
        let action = Action::of_call("exec", edit);
        assert_eq!((action.label.as_str(), action.changes[0].added.as_str()), ("exec a.rs", "y\n"));
    }
}
