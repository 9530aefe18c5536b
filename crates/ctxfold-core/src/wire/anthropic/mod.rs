//! Anthropic Messages. Tool results travel inside user messages.

mod client;
mod marking;
mod ties;

use super::blocks::read_content;
use super::{Reading, Wire, named_role};
use crate::json::{Node, Object, array, object, quote};
use crate::wire::part::Part;
use crate::wire::ties::{Standing, Ties};
use crate::wire::{Message, Role, Terms, ToolResult};

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn owns_message(&self, _message: &Object, block_kinds: &[&str]) -> bool {
        const OWN: [&str; 6] =
            ["tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"];
        block_kinds.iter().any(|kind| OWN.contains(kind))
    }

    fn owns_body(&self, body: &Object) -> bool {
        let mut tools = body.items("tools").into_iter().filter_map(Node::object);
        body.get("system").is_some() || tools.any(|tool| self.owns_tool(&tool))
    }

    fn owns_tool(&self, tool: &Object) -> bool {
        tool.get("input_schema").is_some()
    }

    fn read<'a>(&self, _whole: Node<'a>, message: &Object<'a>) -> Result<Reading<'a>, String> {
        let parts = read_content(message.get("content"))?;
        let role = match named_role(message)? {
            Role::Tool => return Err("Anthropic messages have no \"tool\" role".into()),
            Role::User if parts.iter().any(|part| matches!(part, Part::Result(_))) => Role::Tool,
            role => role,
        };
        Ok(Reading { role, parts })
    }

    fn ties(&self, whole: Node, message: &Object, reading: &Reading) -> Ties {
        ties::read(whole, message, reading.role, &reading.parts)
    }

    fn essence(&self, message: &Message, kind: Standing, earlier: &[Message]) -> Vec<String> {
        ties::essence(message, kind, earlier)
    }

    fn without_lost_citations(&self, message: &Message, kept: &[Message]) -> Message {
        ties::without_lost_citations(message, kept)
    }

    fn terms(&self, body: &Object) -> Terms {
        let inner = |key, field| body.object(key).is_some_and(|holder| holder.get(field).is_some());
        let edits = body.object("context_management").map(|holder| holder.items("edits"));
        Terms {
            continues_held_history: inner("thread", "previous_message_id"),
            repeats_last: inner("resumption", "token")
                || body.get("fallback_credit_token").is_some(),
            // Thinking is not among what every provider counts, so clearing it misleads no check.
            may_be_edited: edits
                .iter()
                .flatten()
                .any(|edit| !edit.raw().contains("clear_thinking")),
            asks_for_compaction: body.get("compaction").is_some(),
            ..Terms::default()
        }
    }

    fn results(&self, results: &[ToolResult]) -> Vec<String> {
        let block = |result: &ToolResult| {
            let (id, text) = (quote(&result.call_id), quote(result.text()));
            let mut fields =
                vec![("type", "\"tool_result\""), ("tool_use_id", &id), ("content", &text)];
            fields.extend(result.failed.then_some(("is_error", "true")));
            object(&fields)
        };
        let blocks: Vec<String> = results.iter().map(block).collect();
        vec![object(&[("role", "\"user\""), ("content", &array(&blocks))])]
    }

    fn system_prompt<'a>(&self, body: &Object<'a>) -> Option<Node<'a>> {
        body.get("system")
    }

    fn output_cap_keys(&self) -> &'static [&'static str] {
        &["max_tokens"]
    }

    fn results_share_a_message(&self) -> bool {
        true
    }

    fn system_follows_user(&self) -> bool {
        true
    }
}
