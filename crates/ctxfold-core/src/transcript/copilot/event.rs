//! What one event adds to the conversation.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use super::{data, is_compaction};
use crate::json::{Node, Object};
use crate::transcript::builder::{Block, Builder};
use crate::transcript::file::says;
use crate::transcript::requests::{count_of, time_of};
use crate::transcript::unknown::not_known;

/// What an event needs to know of the others.
#[derive(Default)]
pub(super) struct Reader<'a> {
    /// The bytes of images and files, which are logged once and then named by an id.
    assets: HashMap<Cow<'a, str>, Node<'a>>,
    /// The calls that the model has made.
    calls: HashSet<Cow<'a, str>>,
    /// When the request for the next reply was sent, and its size.
    request: (Option<SystemTime>, Option<usize>),
}

impl<'a> Reader<'a> {
    pub(super) fn new(events: &[Object<'a>]) -> Self {
        let assets = events.iter().filter(|event| says(event, "type", "session.binary_asset"));
        let assets = assets.map(data).filter_map(|one| one.string("assetId").zip(one.get("data")));
        Self { assets: assets.collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, builder: &mut Builder, event: &Object<'a>) -> Result<(), String> {
        let data = data(event);
        let text = |key| data.string(key).unwrap_or_default();
        match &*event.string("type").unwrap_or_default() {
            "user.message" => {
                let attached = self.media(data.items("attachments"));
                builder.user(prompt(event, &data).into_iter().chain(attached));
            }
            "assistant.turn_start" => self.request = (time_of(event), None),
            "session.usage_record" | "assistant.usage" => {
                let usage = data.object("usage").unwrap_or(data);
                self.request.1 = count_of(&usage, "inputTokens");
            }
            "assistant.message" => self.add_reply(builder, event, &data)?,
            "tool.execution_complete" => self.add_result(builder, &data),
            "tool.user_requested" => {
                let arguments = data.get("arguments").map(Node::text).unwrap_or_default();
                builder
                    .user(Block::note(&format!("The user ran {}: {arguments}", text("toolName"))));
            }
            "system.notification" | "skill.invoked" => builder.user(Block::note(&text("content"))),
            "system.message" if says(&data, "role", "developer") => {
                builder.user(Block::note(&text("content")));
            }
            _ if is_compaction(event) => builder.user(Block::note(&text("summaryContent"))),
            other if data.get("toolRequests").is_some() => {
                return Err(not_known("Copilot CLI", "event", other));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_reply(
        &mut self,
        builder: &mut Builder,
        event: &Object,
        reply: &Object<'a>,
    ) -> Result<(), String> {
        let text = |key| reply.string(key).unwrap_or_default();
        let mut blocks = Vec::from_iter(Block::thinking(&text("reasoningText"), None));
        blocks.extend(Block::text(&text("content")));
        for call in reply.items("toolRequests") {
            let call = call.object().unwrap_or_default();
            let named = call.string("toolCallId").zip(call.string("name"));
            let (id, name) = named.ok_or("a tool request needs \"toolCallId\" and \"name\"")?;
            blocks.push(Block::call(&id, &name, call.get("arguments")));
            self.calls.insert(id);
        }
        let (time, tokens) = std::mem::take(&mut self.request);
        match count_of(reply, "chunkIndex") {
            Some(1..) => builder.continue_reply(blocks, tokens),
            _ => builder.reply(blocks, time.or_else(|| time_of(event)), tokens),
        }
        Ok(())
    }

    fn add_result(&self, builder: &mut Builder, outcome: &Object) {
        let result = outcome.object("result").unwrap_or_default();
        let error =
            outcome.get("error").map(|e| e.object().and_then(|e| e.get("message")).unwrap_or(e));
        let text = result.get("content").or(error).map(Node::text).unwrap_or_default();
        let id = outcome.string("toolCallId").unwrap_or_default();
        // The user's own command has no call, and a compaction can have taken one.
        if !self.calls.contains(&*id) {
            return builder.user(Block::note(&text));
        }
        let media = self.media(result.items("binaryResultsForLlm"));
        let failed = outcome.get("success").is_some() && !outcome.is_true("success");
        builder.result(&id, Block::text(&text).into_iter().chain(media), failed);
    }

    /// Attachments that have no bytes here are in the message's text.
    fn media(&self, items: Vec<Node>) -> Vec<Block> {
        let block = |item: Object| {
            let stored = || self.assets.get(&*item.string("assetId")?)?.string();
            Some(Block::media(&item.string("mimeType")?, &item.string("data").or_else(stored)?))
        };
        items.into_iter().filter_map(Node::object).filter_map(block).collect()
    }
}

/// Whether the user typed it. Skills, other agents and autopilot speak in the same role.
pub(super) fn is_prompt(event: &Object) -> bool {
    says(event, "type", "user.message") && {
        let data = data(event);
        data.string("source").is_none_or(|source| source == "user")
            && !data.is_true("isAutopilotContinuation")
    }
}

/// The model is sent `transformedContent`, which is the user's words among the agent's own.
fn prompt(event: &Object, message: &Object) -> Vec<Block> {
    let typed = message.string("content").unwrap_or_default();
    let sent = message.string("transformedContent").unwrap_or(typed.clone());
    // A short prompt can also occur inside the agent's text, so one that has its own lines is preferred.
    let lines = format!("\n{sent}\n");
    let around = lines.split_once(&format!("\n{typed}\n")).or_else(|| sent.split_once(&*typed));
    let (before, after) = around.unwrap_or(("", &sent));
    let blocks = match is_prompt(event) {
        true => [Block::note(before), Block::text(&typed), Block::note(after)],
        false => [Block::note(&sent), None, None],
    };
    blocks.into_iter().flatten().collect()
}
