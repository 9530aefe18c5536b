//! OpenAI Responses. Reasoning, text, each call and each result are items of their own.

mod client;

use super::blocks::{read_content, read_output};
use super::{Reading, Wire, named_role};
use crate::json::{Node, Object, array, object, quote};
use crate::wire::part::{Call, Outcome, Part, Reasoning, Seal};
use crate::wire::{Role, ToolResult};

pub(super) struct Responses;

impl Wire for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn owns_message(&self, message: &Object, block_kinds: &[&str]) -> bool {
        let is_item = |kind: &str| {
            ["reasoning", "additional_tools", "compaction"].contains(&kind)
                || kind.ends_with("_call")
                || kind.ends_with("_output")
        };
        let kind = message.string("type").filter(|_| message.get("role").is_none());
        kind.is_some_and(|kind| is_item(&kind))
            || ["input_text", "output_text", "input_image"].iter().any(|k| block_kinds.contains(k))
    }

    fn owns_body(&self, body: &Object) -> bool {
        body.get("input").is_some() && body.get("messages").is_none()
    }

    fn owns_tool(&self, tool: &Object) -> bool {
        tool.string("type").is_some_and(|kind| kind == "function") && tool.get("name").is_some()
    }

    /// The provider would run its own tools, and here the field does not spoil the cache.
    fn forbids_tools_in_summaries(&self) -> bool {
        true
    }

    fn read<'a>(&self, whole: Node<'a>, item: &Object<'a>) -> Result<Reading<'a>, String> {
        let kind = item.string("type").unwrap_or("message".into());
        let (role, part) = match (kind.as_ref(), item.string("call_id")) {
            ("message", _) => {
                return match named_role(item)? {
                    Role::Tool => Err("Responses items have no \"tool\" role".into()),
                    role => Ok(Reading { role, parts: read_content(item.get("content"))? }),
                };
            }
            ("reasoning", _) => (Role::Assistant, reasoning(item)),
            ("additional_tools" | "compaction", _) => (Role::System, Part::Opaque(whole)),
            ("mcp_approval_response", _) => (Role::Tool, Part::Opaque(whole)),
            (_, Some(id)) if kind.ends_with("_output") => {
                let content = match item.get("output") {
                    None => vec![Part::Opaque(whole)],
                    output => read_output(output),
                };
                (Role::Tool, Part::Result(Outcome { id, content, failed: false }))
            }
            (_, Some(id)) => {
                let keys = ["arguments", "input", "action", "operation"];
                let arguments = keys.into_iter().find_map(|key| item.get(key));
                let name = item.string("name").unwrap_or(kind);
                (Role::Assistant, Part::Call(Call { id, name, arguments }))
            }
            // Tools that the provider runs itself have no result to pair with.
            _ => (Role::Assistant, Part::Opaque(whole)),
        };
        Ok(Reading { role, parts: vec![part] })
    }

    fn results(&self, results: &[ToolResult]) -> Vec<String> {
        results.iter().map(|result| output_item("function_call_output", result)).collect()
    }

    fn special_result(&self, call: &Object, result: &ToolResult) -> Option<String> {
        Some(output_item(&format!("{}_output", call.string("type")?), result))
    }

    fn messages_key(&self) -> &'static str {
        "input"
    }

    fn system_key(&self) -> Option<&'static str> {
        Some("instructions")
    }

    fn output_cap_keys(&self) -> &'static [&'static str] {
        &["max_output_tokens"]
    }

    fn text_block(&self, text: &str) -> String {
        object(&[("type", "\"input_text\""), ("text", &quote(text))])
    }

    /// llama.cpp reads no shorter form.
    fn assistant_text(&self, text: &str) -> String {
        let block = object(&[("type", "\"output_text\""), ("text", &quote(text))]);
        object(&[("type", "\"message\""), ("role", "\"assistant\""), ("content", &array(&[block]))])
    }

    fn allows_late_results(&self) -> bool {
        true
    }

    fn needs_reasoning(&self, item: &Object) -> bool {
        item.get("id").is_some() && item.string("type").is_some_and(|kind| kind != "reasoning")
    }
}

fn output_item(kind: &str, result: &ToolResult) -> String {
    let (id, text) = (quote(&result.call_id), quote(&result.flagged_text()));
    object(&[("type", &quote(kind)), ("call_id", &id), ("output", &text)])
}

fn reasoning<'a>(item: &Object<'a>) -> Part<'a> {
    let blocks = ["summary", "content"].into_iter().flat_map(|key| item.items(key));
    let text = blocks.filter_map(|block| block.object()?.get("text")).collect();
    let seal = item.get("encrypted_content").map(|sealed| Seal::Encrypted(sealed.raw().len()));
    Part::Reasoning(Reasoning { text, seal: seal.unwrap_or(Seal::None) })
}
