//! Finding tool calls and results in shapes that we do not know. Read as plain content, they would
//! be left out of the counts, and a fold could part a call from its result.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::conversation::text_calls;
use crate::json::{Node, Object};
use crate::text::notable_lines::pattern;
use crate::text::shorten;
use crate::wire::part::Part;
use crate::wire::{Format, Message, Role};

pub(super) const ADVICE: &str =
    "Convert the file to the messages of an API that ctxfold reads, or to ATIF";
/// How far down a field is searched, as in `additional_kwargs.tool_calls`.
const DEPTH: usize = 2;

/// A key or a type that stands for calls or results, however its words are joined.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)^(?:tool|function|func|fn)[_. -]?",
        r"(?:call|use|invocation|request|execution|result|response|output|return)s?$",
    ))
});
/// A type of block that has to do with tools.
static TOOL_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)tool|function|invo[ck]|observation|(?:^|[_. -])(?:call|action|result)s?$")
});
/// The types that the APIs have for tools that the provider runs, and for changing the tools. Those
/// need no pairing, or are paired by the API's own rules.
static PROVIDERS_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?:server|mcp)_tool_use|\w+_tool_result|\w*search_result|additional_tools",
        r"|tool_(?:reference|addition|removal|changes|search_output)|mcp_(?:list_tools|tool_listing)",
        r"|mcp_approval_(?:request|response)|program(?:_output)?|local_shell_call(?:_output)?",
        r"|(?:\w+_search|web_fetch|code_interpreter|image_generation|mcp|multi_agent)_call(?:_output)?)$",
    ))
});
static CALL_ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(?:tool[_-]?)?(?:call|tool[_-]?use)[_-]?id$"));

/// Refuses a message that holds a call or a result which its format did not take for one.
pub(super) fn check_message(message: &Message) -> Result<(), String> {
    let fields = message.fields();
    if fields.get("role").is_none() && fields.get("type").is_some() {
        return check_item(message, &fields);
    }
    if message.format() == Format::Gemini {
        message.parts().iter().try_for_each(check_gemini_part)?;
        let others = fields.with("parts", None);
        return check_fields(&Node::trusted(&others).object().unwrap_or_default());
    }
    let was_read = |block: Node| {
        let is_it = |part: &Part| matches!(part, Part::Opaque(own) if own.raw() == block.raw());
        !message.parts().iter().any(is_it)
    };
    // A tool's own output may look like anything.
    let is_output =
        message.role() == Role::Tool && !message.format().wire().results_share_a_message();
    for block in fields.items("content") {
        let own = block.object().unwrap_or_default();
        match own.string("type") {
            Some(kind) if is_output && !CALL.is_match(kind.as_bytes()) => {}
            None if is_output => {}
            Some(kind) if matches!(&*kind, "tool_use" | "tool_result") && was_read(block) => {}
            _ => check_block(&own)?,
        }
    }
    let has_tools = !message.shape.calls.is_empty() || !message.shape.results.is_empty();
    if !has_tools {
        check_fields(&fields)?;
    }
    let mut elsewhere = ["parts", "message", "text", "value", "blocks"].into_iter();
    match elsewhere.find(|key| fields.get(key).is_some_and(is_filled)) {
        Some(key) if fields.get("content").is_none() && message.parts().is_empty() => {
            Err(format!("the message has \"{key}\" where \"content\" is expected. {ADVICE}"))
        }
        _ => Ok(()),
    }
}

/// Refuses a block of content that was not read as a call or a result, if it looks like one.
pub(super) fn check_block(block: &Object) -> Result<(), String> {
    match block.string("type") {
        Some(kind) if PROVIDERS_TYPE.is_match(kind.as_bytes()) => Ok(()),
        Some(kind)
            if TOOL_TYPE.is_match(kind.as_bytes())
                || is_call(block)
                || call_field(block, DEPTH).is_some() =>
        {
            Err(refusal(&format!("the type {}", named(&kind))))
        }
        Some(_) => Ok(()),
        None => match call_field(block, DEPTH) {
            Some(key) => Err(refusal(&format!("the block with {}", named(key)))),
            None if is_call(block) => Err(refusal("the block with a name and arguments")),
            None => Ok(()),
        },
    }
}

/// Refuses a log's record of a type that we would pass over, if that type names a call or a result.
pub(super) fn check_record(kind: &str) -> Result<(), String> {
    match CALL.is_match(kind.as_bytes()) {
        true => Err(refusal(&format!("the record of type {}", named(kind)))),
        false => Ok(()),
    }
}

/// What a format's reader says of a `what`, such as a role, that it has never heard of.
pub(super) fn not_known(format: &str, what: &str, name: &str) -> String {
    format!("{format} has no {what} {} that ctxfold knows. {ADVICE}", named(name))
}

/// A warning, if calls are written as text. Such messages are what the model was sent, and are read so.
pub(super) fn calls_in_text(messages: &[Message]) -> Option<String> {
    let calls = Vec::from_iter((0..messages.len()).filter(|at| text_calls::is_call(messages, *at)));
    // A command in a fence and its status in a tag are mini-swe-agent's own format, which we know.
    let has_status =
        |at: &usize| messages.get(at + 1).is_some_and(|m| m.text().contains("<returncode>"));
    let (first, count) =
        (calls.first().filter(|_| !calls.iter().any(has_status))? + 1, calls.len());
    Some(format!(
        "tool calls seem to be written as text in {count} of the replies, first in message {first}. \
         They stay with their results, but are not counted as calls"
    ))
}

/// Refuses a message with no call that we read, if one of its fields holds one or addresses a tool.
fn check_fields(fields: &Object) -> Result<(), String> {
    let mut tools = fields.items("tools").into_iter().filter_map(Node::object);
    let is_reply = fields.string("role").is_some_and(|role| role == "assistant");
    let in_tools = (is_reply && tools.any(|tool| is_call(&tool))).then_some("tools");
    let addressed = fields.string("recipient").filter(|to| to != "all").map(|_| "recipient");
    match call_field(fields, DEPTH).or(in_tools).or(addressed) {
        Some(key) => Err(refusal(&format!("the field {}", named(key)))),
        None => Ok(()),
    }
}

/// Gemini has parts of its own for the tools that the provider runs.
fn check_gemini_part(part: &Part) -> Result<(), String> {
    let Part::Opaque(node) = part else { return Ok(()) };
    let fields = node.object().unwrap_or_default();
    let is_providers = ["toolCall", "toolResponse", "tool_call", "tool_response"];
    if is_providers.iter().any(|key| fields.get(key).is_some()) {
        Ok(())
    } else {
        check_block(&fields)
    }
}

/// An item of the Responses API. Any type with a `call_id` is read as a call there.
fn check_item(item: &Message, fields: &Object) -> Result<(), String> {
    let kind = fields.string("type").unwrap_or_default();
    let is_answer = ["result", "response", "return"].iter().any(|end| kind.ends_with(end));
    match &item.parts()[..] {
        [Part::Call(_)] if is_answer => Err(refusal(&format!("the type {}", named(&kind)))),
        // An output that names no call cannot be parted from one.
        [Part::Opaque(_)] if kind.ends_with("_call_output") && call_field(fields, 0).is_none() => {
            Ok(())
        }
        [Part::Opaque(_)] if item.role() != Role::System => check_block(fields),
        _ => Ok(()),
    }
}

/// The key under which `fields` hold a call, a result or a call's id.
fn call_field<'a>(fields: &'a Object, depth: usize) -> Option<&'a str> {
    let holds_call = |value: Node| {
        let inner = if value.is_array() { value.items() } else { vec![value] };
        let mut inner = inner.into_iter().filter_map(Node::object);
        inner.any(|inner| is_call(&inner) || call_field(&inner, depth - 1).is_some())
    };
    let is_its = |(key, value): &(&str, Node)| {
        let is_named = CALL.is_match(key.as_bytes()) || CALL_ID.is_match(key.as_bytes());
        is_named && is_filled(*value)
            || depth > 0 && !matches!(*key, "content" | "tools") && holds_call(*value)
    };
    fields.fields().find(is_its).map(|(key, _)| key)
}

/// Whether it has a name and arguments. A tool's definition has a description too.
fn is_call(fields: &Object) -> bool {
    let is_named = |key: &&str| fields.get(key).is_some_and(Node::is_string);
    let has = |key: &&str| fields.get(key).is_some();
    ["name", "tool", "toolName", "tool_name", "function", "function_name"].iter().any(is_named)
        && ["arguments", "args", "input", "tool_input", "parameters", "params"].iter().any(has)
        && !has(&"description")
}

/// Whether it is a text, a list or an object with something in it.
fn is_filled(value: Node) -> bool {
    let raw = value.raw();
    raw.starts_with(['"', '[', '{']) && !raw[1..raw.len() - 1].trim().is_empty()
}

fn refusal(what: &str) -> String {
    format!(
        "{what} looks like a tool call or result, in a shape that ctxfold does not know. {ADVICE}"
    )
}

fn named(name: &str) -> String {
    format!("{:?}", shorten(name, 40))
}
