//! The parts that only Kimi CLI's own files have.

use crate::json::{Node, quote};
use crate::wire::part::{Part, Reasoning};
use crate::wire::{Format, Message, Role};

/// Kimi CLI's files keep reasoning in `think` parts and have empty lists of content, and its
/// client converts both when it sends them.
pub(super) fn without_kimi_parts(message: Message) -> Message {
    if message.role() != Role::Assistant
        || !(message.shape.reasons || message.json().contains("[]"))
    {
        return message;
    }
    let fields = message.fields();
    let Some(content) = fields.get("content").filter(|content| content.is_array()) else {
        return message;
    };
    let is_thought = |block: &Node| {
        block.object().and_then(|block| block.string("type")).is_some_and(|kind| kind == "think")
    };
    let (thoughts, blocks): (Vec<Node>, Vec<Node>) =
        content.items().into_iter().partition(is_thought);
    if thoughts.is_empty() && !blocks.is_empty() {
        return message;
    }
    let blocks: Vec<String> = blocks.iter().map(|block| block.raw().into()).collect();
    let plain = match blocks.is_empty() {
        true => Message::built(Format::Chat, fields.with("content", Some("null"))),
        false => message.with_blocks(&blocks),
    };
    let texts = message.parts().into_iter().flat_map(|part| match part {
        Part::Reasoning(Reasoning { text, .. }) => text,
        _ => Vec::new(),
    });
    let reasoning =
        Some(quote(&texts.map(Node::text).collect::<String>())).filter(|_| !thoughts.is_empty());
    Message::built(Format::Chat, plain.fields().with("reasoning_content", reasoning.as_deref()))
}
