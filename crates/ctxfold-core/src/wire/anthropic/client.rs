//! Requests and replies of Anthropic Messages.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Anthropic;
use super::marking;
use crate::wire::client::{
    self, Body, Client, Fields, Purpose, Quirks, ReplyBuilder, append, objects, raw, take, text,
};
use crate::wire::{
    Format, Message, ModelError, OnText, Prompt, Reply, Role, Stop, ToolSpec, UsageMeter,
};

/// The API requires a cap. A model that allows less says so, and is then asked for that.
const DEFAULT_MAX_TOKENS: usize = 8192;

impl Client for Anthropic {
    fn path(&self, _model: &str) -> String {
        "messages".into()
    }

    fn suffixes(&self) -> &'static [(&'static str, Purpose)] {
        &[("/count_tokens", Purpose::Count), ("", Purpose::Reply)]
    }

    fn credential(&self, key: &str) -> (&'static str, String) {
        ("x-api-key", key.to_owned())
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn request(&self, model: &str, prompt: &Prompt, quirks: Quirks) -> String {
        let mut body = Body::new(model);
        // System messages at the head belong in the `system` field. Later ones stay in place.
        let head = prompt.messages.iter().take_while(|message| message.role() == Role::System);
        let (head, rest) = prompt.messages.split_at(head.count());
        let own = client::system_text(prompt).map(|text| Message::system(Format::Anthropic, text));
        let mut messages: Vec<_> = own.iter().chain(head).chain(rest).map(raw).collect();
        let system_count = messages.len() - rest.len();
        if prompt.cache {
            marking::mark_newest(&mut messages);
        }
        let (system, messages) = messages.split_at(system_count);
        match client::system_text(prompt) {
            Some(text) if head.is_empty() => body.set("system", text),
            _ => body.set_list("system", system.iter().flat_map(|m| marking::blocks_of(m))),
        }
        body.set("messages", messages);
        body.set_list("tools", prompt.tools.iter().map(|tool| self.tool(tool)));
        let cap = prompt.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        body.set("max_tokens", &cap.min(quirks.output_limit.unwrap_or(cap)));
        body.finish()
    }

    fn adds_version_to_base_url(&self) -> bool {
        true
    }

    fn required_output_cap(&self) -> Option<usize> {
        Some(DEFAULT_MAX_TOKENS)
    }

    fn tool(&self, ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
        json!({ "name": name, "description": description, "input_schema": parameters })
    }

    /// The prompt comes in three parts, and a later event may repeat any of the counts.
    fn read_usage(&self, usage: &Value, meter: &mut UsageMeter) {
        let keys = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let [uncached, written, read] = keys.map(|key| client::count(&usage[key]));
        if [uncached, written, read].iter().flatten().any(|tokens| *tokens > 0) {
            meter.uncached = uncached.unwrap_or(meter.uncached);
            meter.cache_written = written.unwrap_or(meter.cache_written);
            meter.cache_read = read.unwrap_or(meter.cache_read);
        }
        meter.output = client::count(&usage["output_tokens"]).unwrap_or(meter.output);
    }

    /// A stream's first event has the prompt as it was sent. Later counts add up the rounds of the
    /// provider's own tools.
    fn read_rounds(&self, reply: &Value, meter: &mut UsageMeter) {
        let list = |value: &'_ Value| value.as_array().map_or(0, Vec::len);
        let message = if reply["message"].is_object() { &reply["message"] } else { reply };
        let mut kinds =
            message["content"].as_array().into_iter().flatten().map(|b| text(b, "type"));
        meter.is_opening = reply["type"] == "message_start";
        meter.is_summed |= list(&message["usage"]["iterations"]) > 1
            || kinds.any(|kind| kind.ends_with("_tool_use") || kind == "compaction");
        meter.is_edited |= list(&message["context_management"]["applied_edits"]) > 0;
    }

    fn adapt(&self, sent: Quirks, refusal: &str) -> Option<Quirks> {
        let (numbers, _) = refusal.split_once(", which is the maximum allowed number of output")?;
        let limit = numbers.rsplit(' ').next()?.parse().ok().filter(|limit| *limit > 0)?;
        Some(Quirks { output_limit: Some(limit), ..sent })
    }

    fn reply_builder(&self) -> Box<dyn ReplyBuilder> {
        Box::<PartialReply>::default()
    }
}

#[derive(Default)]
struct PartialReply {
    blocks: BTreeMap<u64, Block>,
    stop_reason: String,
    ended: bool,
}

struct Block {
    fields: Value,
    /// The pieces of a call's input so far.
    input: String,
}

impl Block {
    fn new(fields: Value) -> Self {
        Self { fields, input: String::new() }
    }

    fn add(&mut self, delta: Value, on_text: OnText<'_>) {
        let Value::Object(delta) = delta else { return };
        for (key, value) in delta {
            match (key.as_str(), value) {
                ("type", _) | (_, Value::Null) => {}
                ("partial_json", Value::String(piece)) => self.input.push_str(&piece),
                ("citation", citation) => match &mut self.fields["citations"] {
                    Value::Array(citations) => citations.push(citation),
                    none => *none = json!([citation]),
                },
                // Text, thinking and signatures all name the field that they extend.
                (_, Value::String(piece)) => {
                    append(&mut self.fields[&key], &piece);
                    if key == "text" {
                        on_text(&piece);
                    }
                }
                (_, value) => self.fields[&key] = value,
            }
        }
    }

    fn is_blank_text(&self) -> bool {
        self.fields["type"] == "text" && text(&self.fields, "text").trim().is_empty()
    }

    fn is_thinking(&self) -> bool {
        matches!(text(&self.fields, "type"), "thinking" | "redacted_thinking")
    }

    fn finish(mut self) -> Box<RawValue> {
        if self.fields["type"] == "tool_use" {
            if text(&self.fields, "id").is_empty() {
                self.fields["id"] = client::new_call_id().into();
            }
            if self.input.is_empty() && !self.fields["input"].is_object() {
                self.input = format!("{} ", text(&self.fields, "input"));
            }
        }
        let fields = self.fields.as_object().into_iter().flatten();
        let mut fields: Fields = fields.map(|(key, value)| (key.clone(), raw(value))).collect();
        if !self.input.is_empty() {
            // A message is one line in a transcript, and in JSON a line break is only spacing.
            let input = client::sendable_arguments(&self.input);
            let one_line = RawValue::from_string(input.get().replace(['\n', '\r'], " "));
            fields.insert("input".into(), one_line.unwrap_or(input));
        }
        raw(&fields)
    }
}

impl ReplyBuilder for PartialReply {
    fn event(&mut self, mut event: Value, on_text: OnText<'_>) -> bool {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event, "type") {
            "content_block_start" if event["content_block"].is_object() => {
                let block = take(&mut event, "content_block");
                on_text(text(&block, "text"));
                self.blocks.insert(index, Block::new(block));
            }
            "content_block_delta" => {
                let unannounced = || Block::new(json!({ "type": "text" }));
                let block = self.blocks.entry(index).or_insert_with(unannounced);
                block.add(take(&mut event, "delta"), on_text);
            }
            "message_delta" if event["delta"]["stop_reason"].is_string() => {
                self.stop_reason = text(&event["delta"], "stop_reason").to_owned();
            }
            "message_stop" => self.ended = true,
            _ => {}
        }
        self.ended
    }

    fn whole(&mut self, mut body: Value) {
        self.ended = body["content"].is_array();
        self.stop_reason = text(&body, "stop_reason").to_owned();
        self.blocks = (0..).zip(objects(take(&mut body, "content")).map(Block::new)).collect();
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ModelError> {
        if !self.ended {
            return Ok(None);
        }
        let stop = match self.stop_reason.as_str() {
            "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
            "max_tokens" | "model_context_window_exceeded" => Stop::Length,
            "refusal" => Stop::Refused,
            _ => Stop::Other,
        };
        let mut blocks: Vec<_> = self.blocks.into_values().filter(|b| !b.is_blank_text()).collect();
        // Thinking that led to nothing may be cut short of its signature, and cannot be sent back.
        while blocks.pop_if(|block| block.is_thinking()).is_some() {}
        if blocks.is_empty() {
            return Ok(Some(Reply::new(Vec::new(), stop)));
        }
        let content: Vec<_> = blocks.into_iter().map(Block::finish).collect();
        let message = BTreeMap::from([("role", raw("assistant")), ("content", raw(&content))]);
        Ok(Some(Reply::new(vec![client::message(Format::Anthropic, &message)?], stop)))
    }
}
