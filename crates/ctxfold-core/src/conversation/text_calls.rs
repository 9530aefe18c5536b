//! Calls that a model writes in the text of a reply. Their results come as a user's text, so the
//! provider sees no call, and only these marks tie the two messages together.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::text::head;
use crate::text::notable_lines::pattern;
use crate::wire::{Message, Role};

/// How chat templates and agents' prompts have a call start.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?mi)^[ \t]*(?:<(?:[\w-]+:)?(?:(?:tool|function)[_-]?(?:calls?|use)|invoke|use_mcp_tool)[ >]",
        r"|<function=|\[TOOL_CALLS\]|<\|(?:tool_call|python_tag)|(?u:<｜tool▁call)|Action Input:)",
    ))
});
static RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^\s*(?:<(?:tool|function)[_-]?(?:response|result|output)s?[ >]",
        r"|\[TOOL_RESULTS\]|\[\w+[^\n]*\] Result:)",
    ))
});

/// Whether the message at `at` answers a call in the text of the reply before it.
pub(crate) fn is_result(messages: &[Message], at: usize) -> bool {
    let Some([reply, next]) = at.checked_sub(1).and_then(|before| messages.get(before..=at)) else {
        return false;
    };
    let has_call = || {
        // A call in a block of code is an example.
        reply.text().split("```").step_by(2).any(|prose| CALL.is_match(prose.as_bytes()))
    };
    reply.role() == Role::Assistant
        && reply.shape.calls.is_empty()
        && matches!(next.role(), Role::User | Role::Tool)
        && (RESULT.is_match(head(&next.text(), 2000).as_bytes()) || has_call())
}
