//! Calls that a model writes in the text of a reply. Their results come as a user's text, so the
//! provider sees no call, and only these marks tell them from talk.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::text::head;
use crate::text::notable_lines::pattern;
use crate::wire::{Message, Role};

/// Past this many examples of calls, a reply is taken to have no real one.
const MAX_EXAMPLES: usize = 16;

/// How chat templates and agents' prompts have a call start.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)<(?:[\w-]+:)?(?:(?:tool|function)[_-]?(?:calls?|use)|use_mcp_tool|execute_(?:bash|ipython))",
        r"(?: [^<>]*)?>(?:\s*[{<\[]|\n?\w)",
        r"|<invoke name=|<function=\w|\[TOOL_CALLS\] ?[\[\w]|<\|(?:tool_call|python_tag)|(?u:<｜tool▁call)",
        r"| to=functions\.|^Action:.*\n+Action Input:|^```tool_(?:code|call)",
        r#"|\A[\s\[]*\{\s*"(?:name|tool|action)":\s*"[\w.-]+",\s*"(?:arguments|parameters|args|action_input)""#,
    ))
});
static OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\s*(?:<(?:(?:tool|function|command|bash|execution)[_-](?:\w+[_-])?)?",
        r"(?:returncode|output|results?|observation|response|stdout|stderr|warning)[ >]",
        r"|(?:observation|tool (?:output|result|response)|(?:command|code) output|exit ?code)\s*:",
        r"|\[\w+[^\n]*\] result:|\[tool_results\]|```tool_output|execution result of)",
    ))
});

/// Where `reply` has a call that is marked as one. One that it shows as code is only an example.
pub(crate) fn marked_call(reply: &str) -> Option<usize> {
    let fences =
        |text: &str| text.lines().filter(|line| line.trim_start().starts_with("```")).count();
    let is_example = |at: &usize| {
        let (before, after) = reply.split_at(*at);
        before.ends_with('`') || fences(before) % 2 == 1 && fences(after) > 0
    };
    let starts = CALL.find_iter(reply.as_bytes()).map(|found| found.start());
    starts.take(MAX_EXAMPLES).find(|at| !is_example(at))
}

/// Whether `text` starts as agents start a tool's output.
pub(crate) fn is_marked_output(text: &str) -> bool {
    OUTPUT.is_match(head(text, 200).as_bytes())
}

/// Whether `text` is output inside a tag or under a tool's name, which a person would not type.
pub(crate) fn is_wrapped_output(text: &str) -> bool {
    let text = text.trim();
    (text.starts_with(['[', '`']) || text.starts_with('<') && text.contains("</"))
        && is_marked_output(text)
}

/// Whether the message at `at` is a reply that calls a tool in its text, going by it and its answer.
pub(crate) fn is_call(messages: &[Message], at: usize) -> bool {
    let reply = &messages[at];
    if reply.role() != Role::Assistant || !reply.shape.calls.is_empty() {
        return false;
    }
    let text = reply.text();
    let ends_in_code = text.trim_end().ends_with(['`', '>', '}', ')', ']']);
    let is_output = |next: &Message| {
        let next = next.text();
        is_wrapped_output(&next) || ends_in_code && is_marked_output(&next)
    };
    let next = messages[at + 1..].iter().find(|next| next.role() != Role::System);
    marked_call(&text).is_some()
        || next.filter(|next| next.role() != Role::Assistant).is_some_and(is_output)
}

/// Whether a cut at `at` would part such a call from its result, which may be yet to come.
pub(crate) fn parts_a_call(messages: &[Message], at: usize) -> bool {
    let before = messages[..at].iter().rposition(|message| message.role() != Role::System);
    messages.get(at).is_none_or(|next| next.role() != Role::Assistant)
        && before.is_some_and(|before| is_call(messages, before))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_found_wherever_it_stands_unless_it_is_shown_as_code() {
        let call = r#"<tool_call>{"name": "ls"}</tool_call>"#;
        for before in
            ["", "Let me look. ", "<think>Hm.</think>", "Use ``` for code.\n", "```\na\n```\n"]
        {
            assert_eq!(marked_call(&format!("{before}{call}")), Some(before.len()), "{before}");
        }
        for talk in
            [format!("Write `{call}`."), format!("```\n{call}\n```"), "The <tool_call> tag.".into()]
        {
            assert_eq!(marked_call(&talk), None, "{talk}");
        }
    }
}
