//! Requests and replies of Chat Completions, as OpenAI and the servers that copy it speak it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Chat;
use crate::wire::client::{self, Body, Client, Quirks, ReplyBuilder, append, objects, take, text};
use crate::wire::{Format, Message, ModelError, OnText, Prompt, Reply, Stop, ToolSpec, UsageMeter};

impl Client for Chat {
    fn path(&self, _model: &str) -> String {
        "chat/completions".into()
    }

    fn request(&self, model: &str, prompt: &Prompt, quirks: Quirks) -> String {
        let mut body = Body::new(model);
        let system = client::system_text(prompt).map(|text| Message::system(Format::Chat, text));
        body.set("messages", &system.iter().chain(&prompt.messages).collect::<Vec<_>>());
        body.set_list("tools", prompt.tools.iter().map(|tool| self.tool(tool)));
        if let Some(cap) = prompt.max_output_tokens {
            body.set(cap_key(quirks), &cap);
        }
        if !quirks.refuses_stream_options {
            body.set("stream_options", &json!({ "include_usage": true }));
        }
        body.finish()
    }

    fn tool(&self, ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
        let function =
            json!({ "name": name, "description": description, "parameters": parameters });
        json!({ "type": "function", "function": function })
    }

    fn read_usage(&self, usage: &Value, meter: &mut UsageMeter) {
        meter.read_totals(usage, "prompt_tokens", "completion_tokens");
    }

    fn adapt(&self, sent: Quirks, refusal: &str) -> Option<Quirks> {
        const OBJECTIONS: [&str; 8] = [
            "unsupported",
            "not supported",
            "unrecognized",
            "unknown",
            "not permitted",
            "not allowed",
            "unexpected",
            "instead",
        ];
        let refusal = refusal.to_lowercase();
        if refusal.contains("stream_options") {
            return Some(Quirks { refuses_stream_options: true, ..sent });
        }
        let wants_max_completion_tokens = !sent.wants_max_completion_tokens;
        (refusal.contains(cap_key(sent)) && OBJECTIONS.iter().any(|word| refusal.contains(word)))
            .then_some(Quirks { wants_max_completion_tokens, ..sent })
    }

    fn reply_builder(&self) -> Box<dyn ReplyBuilder> {
        Box::new(PartialReply {
            message: json!({ "role": "assistant" }),
            ..PartialReply::default()
        })
    }
}

fn cap_key(quirks: Quirks) -> &'static str {
    if quirks.wants_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" }
}

#[derive(Default)]
struct PartialReply {
    message: Value,
    /// Each call with the index that its pieces name.
    calls: Vec<(Option<u64>, Value)>,
    began: bool,
    stop: Option<Stop>,
}

impl PartialReply {
    fn choice(&mut self, mut choice: Value, key: &str, on_text: OnText<'_>) {
        self.began = true;
        self.stop = stop(text(&choice, "finish_reason")).or(self.stop);
        let Value::Object(fields) = take(&mut choice, key) else { return };
        for (field, value) in fields {
            match (field.as_str(), value) {
                ("content" | "refusal", Value::String(piece)) if !piece.is_empty() => {
                    append(&mut self.message[&field], &piece);
                    on_text(&piece);
                }
                ("content", parts) => {
                    for part in objects(parts).filter(|part| part["type"] == "text") {
                        append(&mut self.message["content"], text(&part, "text"));
                        on_text(text(&part, "text"));
                    }
                }
                ("reasoning_content" | "reasoning", Value::String(piece)) => {
                    append(&mut self.message[&field], &piece);
                }
                ("reasoning_details" | "thinking_blocks", pieces) => {
                    objects(pieces).for_each(|piece| add_block(&mut self.message[&field], piece));
                }
                ("extra_content", extra) if !extra.is_null() => {
                    merge(&mut self.message[&field], extra);
                }
                ("tool_calls", calls) if key == "message" => {
                    objects(calls).for_each(|call| self.call_piece(call, true));
                }
                ("tool_calls", pieces) => objects(pieces).for_each(|p| self.call_piece(p, false)),
                // Other fields describe the reply, and servers refuse them in a request.
                _ => {}
            }
        }
    }

    fn call_piece(&mut self, mut piece: Value, is_whole: bool) {
        let index = take(&mut piece, "index").as_u64();
        let arguments = piece.get_mut("function").map(|function| take(function, "arguments"));
        // Some servers give every call the same index, or none; a name under a new id starts one.
        let is_named = !text(&piece["function"], "name").is_empty();
        let continues = |call: &Value| match (text(call, "id"), text(&piece, "id")) {
            _ if !is_named || text(&call["function"], "name").is_empty() => true,
            (_, "") => index.is_some(),
            (old, new) => old == new,
        };
        let open = self.calls.iter().rposition(|(at, _)| index.is_none() || *at == index);
        let at =
            open.filter(|at| !is_whole && continues(&self.calls[*at].1)).unwrap_or_else(|| {
                self.calls.push((index, json!({ "type": "function", "function": {} })));
                self.calls.len() - 1
            });
        let call = &mut self.calls[at].1;
        merge(call, piece);
        let slot = &mut call["function"]["arguments"];
        match arguments {
            None | Some(Value::Null) => {}
            Some(Value::String(piece)) => append(slot, &piece),
            Some(parsed) => *slot = parsed.to_string().into(),
        }
    }
}

impl ReplyBuilder for PartialReply {
    fn event(&mut self, mut event: Value, on_text: OnText<'_>) -> bool {
        let is_first = |choice: &Value| choice["index"].as_u64().unwrap_or(0) == 0;
        if let Some(choice) = objects(take(&mut event, "choices")).find(is_first) {
            self.choice(choice, "delta", on_text);
        }
        // Usage may follow the finish reason.
        false
    }

    fn whole(&mut self, mut body: Value) {
        if let Some(choice) = objects(take(&mut body, "choices")).next() {
            self.choice(choice, "message", &mut |_| {});
            self.done();
        }
    }

    fn done(&mut self) {
        // With no finish reason, nothing says that the text is whole.
        self.stop = self.stop.or(self.began.then_some(Stop::Other));
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ModelError> {
        let Self { mut message, calls, stop: Some(mut stop), .. } = *self else { return Ok(None) };
        let mut ids = HashSet::new();
        let mut calls: Vec<Value> = calls.into_iter().map(|(_, call)| call).collect();
        calls.retain(|call| !text(&call["function"], "name").is_empty());
        for call in &mut calls {
            if text(call, "id").is_empty() || !ids.insert(text(call, "id").to_owned()) {
                call["id"] = client::new_call_id().into();
            }
            let arguments = client::sendable_arguments(text(&call["function"], "arguments"));
            call["function"]["arguments"] = arguments.get().into();
        }
        if !text(&message, "refusal").is_empty() {
            stop = Stop::Refused;
            // Content may be null only beside calls.
            let refusal = message.as_object_mut().and_then(|fields| fields.remove("refusal"));
            append(&mut message["content"], refusal.as_ref().and_then(Value::as_str).unwrap_or(""));
        }
        if text(&message, "content").trim().is_empty() {
            if calls.is_empty() {
                return Ok(Some(Reply::new(Vec::new(), stop)));
            }
            message["content"] = Value::Null;
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        Ok(Some(Reply::new(vec![client::message(Format::Chat, &message)?], stop)))
    }
}

fn stop(finish_reason: &str) -> Option<Stop> {
    Some(match finish_reason.to_ascii_lowercase().as_str() {
        "" => return None,
        "stop" | "tool_calls" | "function_call" | "eos" | "end_turn" => Stop::Finished,
        "length" | "model_length" | "max_tokens" | "model_context_window_exceeded" => Stop::Length,
        "content_filter" | "sensitive" | "safety" | "refusal" => Stop::Refused,
        _ => Stop::Other,
    })
}

/// Adds the fields that `slot` lacks. Later pieces repeat earlier fields, or leave them blank.
fn merge(slot: &mut Value, piece: Value) {
    match (slot, piece) {
        (Value::Object(known), Value::Object(fields)) => {
            for (key, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(known.entry(key).or_insert(Value::Null), value);
            }
        }
        (slot, piece) if slot.is_null() || *slot == "" => *slot = piece,
        _ => {}
    }
}

/// Gateways stream a signed block in pieces, the signature last, and want it back whole.
fn add_block(list: &mut Value, mut piece: Value) {
    let Value::Array(blocks) = list else { return *list = json!([piece]) };
    let is_open = |block: &&mut Value| {
        ["type", "index"].iter().all(|key| block[key] == piece[key])
            && ["signature", "data"].iter().all(|key| text(block, key).is_empty())
    };
    let Some(block) = blocks.last_mut().filter(is_open) else { return blocks.push(piece) };
    for key in ["text", "summary", "thinking"] {
        if let Value::String(more) = take(&mut piece, key) {
            append(&mut block[key], &more);
        }
    }
    merge(block, piece);
}
