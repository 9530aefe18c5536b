//! The view of a history that no provider has accepted yet, because ctxfold itself keeps it.

use crate::json::{Node, quote};
use crate::part::{Part, Reasoning};
use crate::{Format, History, Message, Role};

impl History {
    /// The view, made acceptable to strict providers. A turn that was cancelled leaves two user
    /// messages in a row, and results added one by one may have to share a message.
    #[doc(hidden)]
    pub fn sendable(&self) -> Vec<Message> {
        let shares_results = self.format().wire().results_share_a_message();
        let mut view: Vec<Message> = Vec::new();
        for message in self.view().into_iter().map(without_kimi_parts) {
            let joins =
                message.role() == Role::User || message.role() == Role::Tool && shares_results;
            match view.last_mut().filter(|last| joins && last.role() == message.role()) {
                Some(last) => *last = message.after(last),
                None => view.push(message),
            }
        }
        view
    }
}

/// Kimi CLI's files keep reasoning in `think` parts and have empty lists of content, and its
/// client converts both when it sends them.
fn without_kimi_parts(message: Message) -> Message {
    let is_suspect = message.format() == Format::Chat && message.role() == Role::Assistant;
    if !is_suspect || !(message.shape.reasons || message.json().contains("[]")) {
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
