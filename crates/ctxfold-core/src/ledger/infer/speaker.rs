//! Not all that comes in the user's role is from the user: agents also send tool output and
//! context of their own that way.

use super::action::Action;
use crate::conversation::text_calls::{is_marked_output, is_wrapped_output, marked_call};
use crate::text::one_line;
use crate::text::sentences::FULL_STOPS;
use crate::wire::Message;

/// A person seldom types more than this in a few lines that start as output does.
const TYPED_BYTES: usize = 400;

/// A tool call that an agent makes in the text of a reply.
#[derive(Default)]
pub(crate) struct TextCall<'a> {
    pub(crate) name: &'a str,
    pub(crate) arguments: String,
    pub(crate) action: Action,
    /// Whether it is Python, which a reply shows far more often than it runs.
    may_be_example: bool,
    /// Whether it is marked as a call, so that the next message is most likely its result.
    pub(crate) is_marked: bool,
    /// The reply without it.
    pub(crate) before: &'a str,
}

pub(crate) fn call_in(reply: &str) -> Option<TextCall<'_>> {
    let starting = |at: usize| TextCall {
        action: Action::of_call("", &reply[at..]),
        before: &reply[..at],
        ..TextCall::default()
    };
    let marked = marked_call(reply);
    let call = in_tags(reply).or_else(|| marked.map(starting)).or_else(|| in_fence(reply));
    let call = call.or_else(|| reply.find("\nAction:").map(starting))?;
    Some(TextCall { is_marked: marked.is_some(), ..call })
}

fn in_fence(reply: &str) -> Option<TextCall<'_>> {
    let fences = || {
        reply.match_indices("```").filter_map(|(at, _)| {
            let (language, rest) = reply[at + 3..].split_once('\n')?;
            Some((&reply[..at], language.trim(), rest))
        })
    };
    let is_shell =
        |language: &str| language.contains("bash") || ["sh", "shell", "zsh"].contains(&language);
    let (before, language, rest) = fences()
        .find(|(_, language, _)| is_shell(language))
        .or_else(|| fences().find(|(_, language, _)| language.starts_with("py")))?;
    let code = rest.split_once("\n```")?.0;
    let action = if is_shell(language) {
        Action::of_command(code, None)
    } else {
        let label = format!("python: {}", one_line(code, 160));
        Action { brief: one_line(&label, 64), label, typed: code.into(), ..Action::default() }
    };
    Some(TextCall { action, before, may_be_example: !is_shell(language), ..TextCall::default() })
}

/// A reply that ends in `<read_file><path>a.py</path></read_file>`, as Cline's do.
fn in_tags(reply: &str) -> Option<TextCall<'_>> {
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let (rest, name) = reply.trim_end().strip_suffix('>')?.rsplit_once("</")?;
    let (before, mut rest) =
        rest.split_once(&format!("<{name}>")).filter(|_| is_name(name) && name.contains('_'))?;
    let mut fields = serde_json::Map::new();
    while let Some((key, after)) =
        rest.trim_start().strip_prefix('<').and_then(|tag| tag.split_once('>'))
    {
        let value;
        (value, rest) = after.split_once(&format!("</{key}>"))?;
        fields.insert(key.into(), value.trim_matches('\n').into());
    }
    let arguments = serde_json::to_string(&fields).ok().filter(|_| !fields.is_empty())?;
    Some(TextCall {
        name,
        action: Action::of_call(name, &arguments),
        arguments,
        before,
        ..TextCall::default()
    })
}

/// The end of a reply, from where it calls a tool in text.
pub(crate) fn call_in_text(reply: &str) -> Option<&str> {
    call_in(reply).filter(|call| !call.may_be_example).map(|call| &reply[call.before.len()..])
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
    let is_marked = is_marked_output(text);
    let is_tagged = text.trim_start().starts_with(['<', '[']) && text.trim_end().ends_with('>');
    let looks_printed = text.trim().is_empty()
        || text.lines().nth(4).is_some()
        || is_marked && text.len() > TYPED_BYTES;
    match (is_marked, follows_action, calls_in_text) {
        (true, true, false) if !is_wrapped_output(text) && !looks_printed => Origin::Unsure,
        (true, ..) if follows_action || calls_in_text || is_tagged => Origin::Output,
        (false, true, true) if looks_printed => Origin::Unmarked,
        _ => Origin::User,
    }
}

/// Whether `text` may be a tool's, going only by itself and by the `reply` that it follows.
pub(crate) fn may_be_output(text: &str, reply: Option<&Message>) -> bool {
    let calls_a_tool = |reply: String| {
        // Parsing the reply is slow, so that is left until it would decide.
        marked_call(&reply).is_some()
            || of(text, true, true) != Origin::User && call_in(&reply).is_some()
    };
    of(text, false, true) != Origin::User || reply.map(Message::text).is_some_and(calls_a_tool)
}

/// Whether a person could have written what was taken for output: it is short, and ends a sentence.
pub(crate) fn may_be_typed(text: &str) -> bool {
    !is_wrapped_output(text)
        && text.len() <= 2 * TYPED_BYTES
        && text.lines().any(|line| line.trim_end().ends_with(FULL_STOPS))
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
