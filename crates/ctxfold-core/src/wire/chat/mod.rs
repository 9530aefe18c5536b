//! OpenAI Chat Completions, with the reasoning fields that compatible servers add.

mod client;
mod kimi_parts;

use std::borrow::Cow;

use super::blocks::{read_block, read_content, read_output};
use super::{Message, Reading, Wire, named_role};
use crate::json::{Node, Object, object, quote};
use crate::wire::part::{Call, Outcome, Part, Reasoning, Seal};
use crate::wire::{Role, Terms, ToolResult};

pub(super) struct Chat;

impl Wire for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn owns_message(&self, message: &Object, block_kinds: &[&str]) -> bool {
        ["tool_calls", "tool_call_id"].iter().any(|key| message.get(key).is_some())
            || block_kinds.contains(&"image_url")
    }

    fn owns_body(&self, _body: &Object) -> bool {
        true
    }

    fn read<'a>(&self, _whole: Node<'a>, message: &Object<'a>) -> Result<Reading<'a>, String> {
        let role = named_role(message)?;
        if role == Role::Tool {
            // SWE-agent keeps the id in a list, and the older function calling pairs by name.
            let listed = || message.items("tool_call_ids").first().copied();
            let id = message.get("tool_call_id").or_else(listed).or_else(|| message.get("name"));
            let result = Outcome {
                id: id.map(Node::text).unwrap_or_default(),
                content: read_output(message.get("content")),
                failed: false,
                is_running: false,
            };
            return Ok(Reading { role, parts: vec![Part::Result(result)] });
        }
        let mut parts = reasoning(message);
        parts.extend(read_content(message.get("content"))?);
        parts.extend(message.get("refusal").filter(|text| text.is_string()).map(Part::Text));
        if message.get("tool_calls").is_some_and(|calls| !calls.is_array()) {
            return Err("\"tool_calls\" must be a list".into());
        }
        for call in message.items("tool_calls") {
            let call = call.object().ok_or("a tool call must be an object")?;
            let function = call.object("function").or_else(|| call.object("custom"));
            let id = call.get("id").map(Node::text);
            parts.push(read_call(id, function.as_ref().unwrap_or(&call))?);
        }
        if let Some(function) = message.object("function_call") {
            parts.push(read_call(None, &function)?);
        }
        Ok(Reading { role, parts })
    }

    fn results(&self, results: &[ToolResult]) -> Vec<String> {
        let message = |result: &ToolResult| {
            let (id, text) = (quote(&result.call_id), quote(&result.flagged_text()));
            object(&[("role", "\"tool\""), ("tool_call_id", &id), ("content", &text)])
        };
        results.iter().map(message).collect()
    }

    fn special_result(&self, message: &Object, result: &ToolResult) -> Option<String> {
        message.object("function_call")?;
        let (name, text) = (quote(&result.call_id), quote(&result.flagged_text()));
        Some(object(&[("role", "\"function\""), ("name", &name), ("content", &text)]))
    }

    fn terms(&self, body: &Object) -> Terms {
        let streams = body.get("stream").is_some_and(|flag| flag.raw() == "true");
        let asked = body.object("stream_options").and_then(|options| options.get("include_usage"));
        Terms {
            lacks_usage: streams && asked.is_none_or(|flag| flag.raw() != "true"),
            // OpenRouter's way of cutting the middle out of a long prompt.
            may_be_edited: !body.items("transforms").is_empty(),
            ..Terms::default()
        }
    }

    fn sendable(&self, message: Message) -> Message {
        kimi_parts::without_kimi_parts(message)
    }

    fn other_tools<'a>(&self, body: &Object<'a>) -> Option<Node<'a>> {
        body.get("functions")
    }

    fn output_cap_keys(&self) -> &'static [&'static str] {
        &["max_completion_tokens", "max_tokens"]
    }

    fn turn_is_one_message(&self) -> bool {
        true
    }

    fn prefers_strings(&self) -> bool {
        true
    }
}

fn read_call<'a>(id: Option<Cow<'a, str>>, function: &Object<'a>) -> Result<Part<'a>, String> {
    let name = function.string("name").ok_or("a tool call has no \"name\"")?;
    let arguments = function.get("arguments").or_else(|| function.get("input"));
    let id = id.unwrap_or_else(|| name.clone());
    Ok(Part::Call(Call { id, name, arguments, is_programs: false, is_async: false }))
}

/// Gateways repeat the reasoning beside its signed blocks; the blocks are what counts.
fn reasoning<'a>(message: &Object<'a>) -> Vec<Part<'a>> {
    let blocks = ["thinking_blocks", "reasoning_details"].map(|key| message.items(key));
    let mut parts: Vec<Part> = blocks.into_iter().flatten().map(read_block).collect();
    parts.retain(|part| matches!(part, Part::Reasoning(_)));
    let text = message.get("reasoning_content").or_else(|| message.get("reasoning"));
    if let Some(text) = text.filter(|text| text.is_string() && parts.is_empty()) {
        parts.push(Part::Reasoning(Reasoning { text: vec![text], seal: Seal::None }));
    }
    parts
}
