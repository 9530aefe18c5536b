//! Requests and replies of OpenAI Responses, which we use without state on the server.

use serde_json::{Value, json};

use super::Responses;
use crate::wire::client::{self, Body, Client, Purpose, Quirks, ReplyBuilder, objects, take, text};
use crate::wire::{Format, Message, ModelError, OnText, Prompt, Reply, Stop, ToolSpec, UsageMeter};

impl Client for Responses {
    fn path(&self, _model: &str) -> String {
        "responses".into()
    }

    fn suffixes(&self) -> &'static [(&'static str, Purpose)] {
        &[
            ("/input_tokens", Purpose::Count),
            ("/compact", Purpose::Compaction),
            ("", Purpose::Reply),
        ]
    }

    fn request(&self, model: &str, prompt: &Prompt, quirks: Quirks) -> String {
        let mut body = Body::new(model);
        body.set("input", &prompt.messages);
        body.set("store", &false);
        body.set_list("tools", prompt.tools.iter().map(|tool| self.tool(tool)));
        if let Some(system) = client::system_text(prompt) {
            body.set("instructions", system);
        }
        if let Some(cap) = prompt.max_output_tokens {
            body.set("max_output_tokens", &cap);
        }
        if !quirks.refuses_encrypted_reasoning {
            body.set("include", &["reasoning.encrypted_content"]);
        }
        body.finish()
    }

    /// This API's default is strict mode, which makes every optional argument required.
    fn tool(&self, ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
        json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": parameters,
            "strict": false,
        })
    }

    fn read_usage(&self, usage: &Value, meter: &mut UsageMeter) {
        meter.read_totals(usage, "input_tokens", "output_tokens");
    }

    /// The provider's own tools add what they read to the count. Their calls have no `call_id`.
    fn read_rounds(&self, reply: &Value, meter: &mut UsageMeter) {
        let response = if reply["response"].is_object() { &reply["response"] } else { reply };
        let is_providers = |item: &Value| match text(item, "type") {
            "program" | "program_output" | "compaction" => true,
            kind => kind.ends_with("_call") && item["call_id"].is_null(),
        };
        meter.is_summed |= response["output"].as_array().into_iter().flatten().any(is_providers);
    }

    fn adapt(&self, sent: Quirks, refusal: &str) -> Option<Quirks> {
        let refusal = refusal.to_lowercase();
        let signs = ["encrypted content is not supported", "reasoning.encrypted_content"];
        let refused = signs.iter().any(|sign| refusal.contains(sign));
        refused.then_some(Quirks { refuses_encrypted_reasoning: true, ..sent })
    }

    fn reply_builder(&self) -> Box<dyn ReplyBuilder> {
        Box::<PartialReply>::default()
    }

    /// llama.cpp calls a reply completed even when the cap cut it off.
    fn review(&self, request: &str, reply: &mut Reply) {
        #[derive(serde::Deserialize)]
        struct Capped {
            max_output_tokens: usize,
        }
        if let (Stop::Finished, Some(usage)) = (reply.stop, reply.usage)
            && let Ok(Capped { max_output_tokens }) = serde_json::from_str(request)
            && usage.output >= max_output_tokens
        {
            reply.stop = Stop::Length;
        }
    }
}

#[derive(Default)]
struct PartialReply {
    items: Vec<Value>,
    /// Text whose item has not been closed.
    open_text: String,
    stop: Option<Stop>,
}

impl PartialReply {
    fn end(&mut self, mut response: Value, status: &str) {
        self.stop = Some(match (status, text(&response["incomplete_details"], "reason")) {
            (_, "max_output_tokens" | "max_tokens") => Stop::Length,
            (_, "content_filter") => Stop::Refused,
            ("completed", _) => Stop::Finished,
            _ => Stop::Other,
        });
        // Some servers leave the last event's output empty, having sent each item before.
        let output: Vec<_> = objects(take(&mut response, "output")).collect();
        if !output.is_empty() && output.len() >= self.items.len() {
            self.items = output;
            self.open_text.clear();
        }
    }
}

impl ReplyBuilder for PartialReply {
    fn event(&mut self, mut event: Value, on_text: OnText<'_>) -> bool {
        let response = take(&mut event, "response");
        match text(&event, "type") {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.open_text.push_str(text(&event, "delta"));
                on_text(text(&event, "delta"));
            }
            "response.output_item.done" if event["item"].is_object() => {
                if event["item"]["type"] == "message" {
                    self.open_text.clear();
                }
                self.items.push(take(&mut event, "item"));
            }
            "response.completed" if response["status"] != "incomplete" => {
                self.end(response, "completed");
            }
            "response.completed" | "response.incomplete" => self.end(response, "incomplete"),
            _ => {}
        }
        self.stop.is_some()
    }

    fn whole(&mut self, body: Value) {
        if body["output"].is_array() {
            let status = body["status"].as_str().unwrap_or("completed").to_owned();
            self.end(body, &status);
        }
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ModelError> {
        let Self { mut items, open_text, stop: Some(mut stop) } = *self else { return Ok(None) };
        if items.iter().flat_map(parts).any(|part| part["type"] == "refusal") {
            stop = Stop::Refused;
        }
        items.retain(|item| item["type"] != "message" || !parts(item).iter().all(is_blank));
        // Nothing is stored, so reasoning that is only an id cannot be sent back, and neither can
        // the ids of the items that depend on it.
        if items.iter().any(is_bare_reasoning) {
            items.retain(|item| !is_bare_reasoning(item));
            for item in items.iter_mut().filter(|item| item["type"] != "reasoning") {
                item.as_object_mut().map(|fields| fields.remove("id"));
            }
        }
        // Reasoning is refused without the item that followed it.
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        if !open_text.trim().is_empty() {
            let part = json!({ "type": "output_text", "text": open_text, "annotations": [] });
            items.push(json!({ "type": "message", "role": "assistant", "content": [part] }));
        }
        let messages = items.into_iter().map(sendable).collect::<Result<_, _>>()?;
        Ok(Some(Reply::new(messages, stop)))
    }
}

fn parts(item: &Value) -> &[Value] {
    item["content"].as_array().map_or(&[], Vec::as_slice)
}

fn is_blank(part: &Value) -> bool {
    part["type"] == "output_text" && text(part, "text").trim().is_empty()
}

fn is_bare_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
        && text(item, "encrypted_content").is_empty()
        && parts(item).is_empty()
}

fn sendable(mut item: Value) -> Result<Message, ModelError> {
    match text(&item, "type") {
        "function_call" => {
            if text(&item, "call_id").is_empty() {
                item["call_id"] = client::new_call_id().into();
            }
            let arguments = match take(&mut item, "arguments") {
                Value::Null => String::new(),
                Value::String(text) => text,
                parsed => parsed.to_string(),
            };
            item["arguments"] = client::sendable_arguments(&arguments).get().into();
        }
        "reasoning" if item["summary"].is_null() => item["summary"] = json!([]),
        _ => {}
    }
    client::message(Format::Responses, &item)
}
