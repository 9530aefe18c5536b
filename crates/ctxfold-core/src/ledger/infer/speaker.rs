//! Not all that comes in the user's role is from the user: agents also send tool output and
//! context of their own that way.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::action::Action;
use crate::text::notable_lines::pattern;
use crate::text::sentences::FULL_STOPS;
use crate::text::{head, one_line};

/// A person seldom types more than this in a few lines that start as output does.
const TYPED_BYTES: usize = 400;

static OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\s*(?:<[\w-]*(?:return|output|result|observation|response|stdout|stderr|warning)[\w-]*[ >]",
        r"|(?:observation|tool (?:output|result|response)|(?:command|code) output|exit ?code)\s*:",
        r"|\[\w+[^\n]*\] result:|execution result of)",
    ))
});

/// For agents that call tools in text: the action in a reply, and the reply without it.
pub(crate) fn action_in(reply: &str) -> Option<(Action, &str)> {
    let mut fences = reply.match_indices("```").map(|(at, _)| at);
    let command = fences.find_map(|at| {
        let (language, rest) = reply[at + 3..].split_once('\n')?;
        let is_shell =
            language.contains("bash") || ["sh", "shell", "zsh"].contains(&language.trim());
        let (command, _) = rest.split_once("\n```").filter(|_| is_shell)?;
        Some((Action::of_command(command, None), &reply[..at]))
    });
    let code = || {
        let (before, rest) = reply.split_once("```py")?;
        let code = rest.split_once('\n')?.1.split_once("\n```")?.0;
        let label = format!("python: {}", one_line(code, 160));
        Some((
            Action { brief: one_line(&label, 64), label, typed: code.into(), ..Action::default() },
            before,
        ))
    };
    command.or_else(code).or_else(|| {
        let at =
            ["<tool_call>", "<function", "\nAction:"].iter().find_map(|start| reply.find(start))?;
        Some((Action::of_call("", &reply[at..]), &reply[..at]))
    })
}

/// The end of a reply, from where it calls a tool in text.
pub(crate) fn call_in_text(reply: &str) -> Option<&str> {
    action_in(reply).map(|(_, before)| &reply[before.len()..])
}

/// What a user-role message that follows an assistant's is.
#[derive(Debug, PartialEq)]
pub(crate) enum Origin {
    User,
    Output,
    /// Starts as output does, but is short and bare enough for a person to have typed it.
    Unsure,
    /// Not the user's, but not marked as this agent marks output: it may be a complaint that the
    /// call was malformed, so nothing says that the call ran.
    Unmarked,
}

/// Unmarked text is taken from the user only if the agent was seen to call tools in text, and only
/// if it looks printed.
pub(crate) fn of(text: &str, follows_action: bool, calls_in_text: bool) -> Origin {
    let is_marked = OUTPUT.is_match(head(text, 200).as_bytes());
    let is_tagged = text.trim_start().starts_with(['<', '[']) && text.trim_end().ends_with('>');
    let looks_printed = text.trim().is_empty()
        || text.lines().nth(4).is_some()
        || is_marked && text.len() > TYPED_BYTES;
    match (is_marked, follows_action, calls_in_text) {
        (true, true, false) if !is_wrapped(text) && !looks_printed => Origin::Unsure,
        (true, ..) if follows_action || calls_in_text || is_tagged => Origin::Output,
        (false, true, true) if looks_printed => Origin::Unmarked,
        _ => Origin::User,
    }
}

/// Whether a person could have written what was taken for output: it is short, and ends a sentence.
pub(crate) fn may_be_typed(text: &str) -> bool {
    !is_wrapped(text)
        && text.len() <= 2 * TYPED_BYTES
        && text.lines().any(|line| line.trim_end().ends_with(FULL_STOPS))
}

/// Whether `text` is output inside a tag, which a person would not type.
fn is_wrapped(text: &str) -> bool {
    let text = text.trim();
    text.starts_with(['<', '['])
        && (text.ends_with('>') || text.contains("</"))
        && OUTPUT.is_match(head(text, 200).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_to_a_suggested_command_is_the_users() {
        assert_eq!(of("That failed.\nNever use sudo.\n1\n2\n3", true, false), Origin::User);
        assert_eq!(of("Stop, and do not push.", true, true), Origin::User);
        assert_eq!(
            of("<returncode>0</returncode>\n<output>\n</output>", true, false),
            Origin::Output
        );
    }
}
