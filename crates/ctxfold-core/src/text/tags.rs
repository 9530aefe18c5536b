//! The tagged blocks that agents put before or after a message's own text.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::head;
use super::notable_lines::pattern;

/// How Claude Code starts the text of a skill.
pub(crate) const SKILL_START: &str = "Base directory for this skill: ";

/// Tags that a person would write, such as `<task>` or `<context>`, are not among these.
static INJECTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s*<(system|(?:system|environment|ide|local-command|turn|command)[_-][\w-]+",
        r"|[\w-]+[_-](?:reminder|notification|instructions|context))>",
    ))
});
/// The part of those that no person would write around their own words.
static REMINDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*<(system|(?:system|environment|ide|turn)[_-][\w-]+|[\w-]+[_-](?:reminder|notification))>",
    )
});
/// Those, and what a command that the user ran in the agent has printed.
static NOTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s*<(system|(?:system|environment|ide|turn|local-command)[_-][\w-]+",
        r"|[\w-]+[_-](?:reminder|notification|stdout|stderr)|user_shell_command)>",
    ))
});
/// How agents start the texts that they send in the user's role with no tag.
static AGENTS_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\s*(?:[\w:]+ hook (?:feedback|blocking error)|(?:--- )?Content from (?:@|referenced)",
        r"|\[Plan written by |I ran the following shell command:\n```)",
    ))
});
static ANY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*<([A-Za-z][\w-]*)(?: [^<>]*)?>"));

/// `text` without the blocks around it that only an agent would have put there.
pub(crate) fn without_injected(text: &str) -> &str {
    without(&INJECTED, text)
}

/// `text` without the blocks around it that surely hold none of the user's words.
pub(crate) fn without_reminders(text: &str) -> &str {
    without(&REMINDER, text)
}

/// `text` without the agent's notes around it, and each of those.
pub(crate) fn split_notes(text: &str) -> (&str, Vec<&str>) {
    let own = without(&NOTE, text);
    let start = own.as_ptr().addr() - text.as_ptr().addr();
    let mut notes = Vec::new();
    for mut rest in [&text[..start], &text[start + own.len()..]] {
        while let Some(after) = after_block(&NOTE, rest) {
            notes.push(rest[..rest.len() - after.len()].trim());
            rest = after;
        }
    }
    (own, notes)
}

/// Whether `text` is a hook's feedback, a file or a skill, which an agent passed on as if the user had
/// said it.
pub(crate) fn is_agents_text(text: &str) -> bool {
    text.trim_start().starts_with(SKILL_START) || AGENTS_TEXT.is_match(head(text, 200).as_bytes())
}

/// `text` without any tagged block around it, whoever wrote that.
pub(crate) fn without_tagged(text: &str) -> &str {
    without(&ANY, text)
}

fn without<'a>(opening: &Regex, text: &'a str) -> &'a str {
    let mut rest = text;
    while let Some(after) = after_block(opening, rest) {
        rest = after.trim_start();
    }
    let trailing = rest.match_indices("\n<").map(|(at, _)| at).take(64).find(|at| {
        let mut tail = &rest[*at..];
        while let Some(after) = after_block(opening, tail) {
            tail = after;
        }
        tail.trim().is_empty()
    });
    trailing.map_or(rest, |at| rest[..at].trim_end())
}

fn after_block<'a>(opening: &Regex, text: &'a str) -> Option<&'a str> {
    let tag = opening.captures(head(text, 200).as_bytes())?;
    let close = format!("</{}>", std::str::from_utf8(&tag[1]).ok()?);
    text.split_once(&close).map(|(_, after)| after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn injected_blocks_are_taken_off() {
        let text =
            "<system-reminder>a</system-reminder>\nFix it.\n<ide_selection>b</ide_selection>";
        assert_eq!(without_injected(text), "Fix it.");
        assert_eq!(without_injected("<context>mine</context>"), "<context>mine</context>");
        assert_eq!(without_tagged("<notes n=\"1\">a</notes>\nFix it."), "Fix it.");
    }
}
