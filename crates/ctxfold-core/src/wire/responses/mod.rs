//! OpenAI Responses. Reasoning, text, each call and each result are items of their own.

mod client;
mod ties;

use super::blocks::{is_programs, read_content, read_output};
use super::{Reading, Wire, named_role};
use crate::json::{Node, Object, array, object, quote};
use crate::wire::part::{Call, Outcome, Part, Reasoning, Seal};
use crate::wire::ties::{Standing, Ties};
use crate::wire::{Message, Role, Terms, ToolResult};

/// A PNG of one clear pixel. A computer call must be answered with a picture, even if none was taken.
const NO_SCREENSHOT: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII=";

pub(super) struct Responses;

impl Wire for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn owns_message(&self, message: &Object, block_kinds: &[&str]) -> bool {
        let is_item = |kind: &str| {
            ["reasoning", "additional_tools", "compaction", "agent_message"].contains(&kind)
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
            ("agent_message", _) => {
                return Ok(Reading { role: Role::User, parts: read_content(item.get("content"))? });
            }
            ("additional_tools" | "configuration_update", _) => (Role::System, Part::Opaque(whole)),
            _ if kind.contains("compaction") => (Role::System, Part::Opaque(whole)),
            ("mcp_approval_response", _) => (Role::Tool, Part::Opaque(whole)),
            ("program" | "program_output", _) => (Role::Assistant, Part::Opaque(whole)),
            (_, Some(id)) if kind.ends_with("_output") => {
                let content = match item.get("output") {
                    None => vec![Part::Opaque(whole)],
                    Some(chunks) if kind == "shell_call_output" && chunks.is_array() => {
                        chunks.items().into_iter().flat_map(shell_chunk).collect()
                    }
                    output => read_output(output),
                };
                let result = Outcome { id, content, failed: false, is_running: false };
                (Role::Tool, Part::Result(result))
            }
            (_, Some(id)) => {
                let keys = ["arguments", "input", "action", "operation"];
                let arguments = keys.into_iter().find_map(|key| item.get(key));
                let name = item.string("name").unwrap_or(kind);
                let is_async = item.get("async").is_some_and(|flag| flag.raw() == "true");
                let call = Call { id, name, arguments, is_programs: is_programs(item), is_async };
                (Role::Assistant, Part::Call(call))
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
        let (kind, id) = (call.string("type")?, quote(&result.call_id));
        let item = |kind: &str, fields: &[(&str, &str)]| {
            object(&[&[("type", quote(kind).as_str()), ("call_id", &id)], fields].concat())
        };
        let (text, incomplete) = (quote(&result.flagged_text()), ("status", "\"incomplete\""));
        Some(match kind.as_ref() {
            "shell_call" => {
                let failed = ("outcome", r#"{"type":"exit","exit_code":1}"#);
                let chunk = object(&[("stdout", "\"\""), ("stderr", &text), failed]);
                item("shell_call_output", &[("output", &array(&[chunk])), incomplete])
            }
            "computer_call" => {
                let picture =
                    [("type", "\"computer_screenshot\""), ("image_url", &quote(NO_SCREENSHOT))];
                item("computer_call_output", &[("output", &object(&picture)), incomplete])
            }
            "apply_patch_call" => {
                item("apply_patch_call_output", &[("output", &text), ("status", "\"failed\"")])
            }
            "tool_search_call" => item(
                "tool_search_output",
                &[("execution", "\"client\""), ("tools", "[]"), incomplete],
            ),
            kind => output_item(&format!("{kind}_output"), result),
        })
    }

    fn ties(&self, _whole: Node, item: &Object, _reading: &Reading) -> Ties {
        ties::read(item)
    }

    fn essence(&self, item: &Message, kind: Standing, earlier: &[Message]) -> Vec<String> {
        ties::essence(item, kind, earlier)
    }

    fn media_for_user(&self, block: Node) -> String {
        let is_screenshot =
            |fields: &Object| fields.string("type").as_deref() == Some("computer_screenshot");
        let screenshot = block.object().filter(is_screenshot);
        screenshot.map_or_else(
            || block.raw().into(),
            |fields| fields.with("type", Some("\"input_image\"")),
        )
    }

    fn terms(&self, body: &Object) -> Terms {
        let has = |key| body.get(key).is_some();
        Terms {
            continues_held_history: has("previous_response_id") || has("conversation"),
            may_be_edited: has("context_management")
                || body.string("truncation").is_some_and(|mode| mode == "auto"),
            ..Terms::default()
        }
    }

    fn messages_key(&self) -> &'static str {
        "input"
    }

    fn system_prompt<'a>(&self, body: &Object<'a>) -> Option<Node<'a>> {
        body.get("instructions")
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

/// What one command of a shell call printed, and how it ended.
fn shell_chunk(chunk: Node<'_>) -> Vec<Part<'_>> {
    let Some(fields) = chunk.object() else { return vec![Part::Opaque(chunk)] };
    let printed = ["stdout", "stderr"].into_iter().filter_map(|key| fields.get(key));
    let printed = printed.filter(|text| text.is_string() && text.raw() != "\"\"");
    // It is far too short ever to be clipped, so it stays an object.
    printed.chain(fields.get("outcome")).map(Part::Text).collect()
}

fn reasoning<'a>(item: &Object<'a>) -> Part<'a> {
    let blocks = ["summary", "content"].into_iter().flat_map(|key| item.items(key));
    let text = blocks.filter_map(|block| block.object()?.get("text")).collect();
    let seal = item.get("encrypted_content").map(|sealed| Seal::Encrypted(sealed.raw().len()));
    Part::Reasoning(Reasoning { text, seal: seal.unwrap_or(Seal::None) })
}
