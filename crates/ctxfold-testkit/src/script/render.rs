use serde_json::{Value, json};

use super::{Role, Script, Thinking, Turn, samples};
use crate::json::blocks;
use crate::signature::Signer;
use crate::{Api, Provider};

/// A PNG of one pixel.
const IMAGE: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

impl Script {
    /// The request body. Only Anthropic's has an output cap, of 2,048 tokens.
    pub fn body(&self, api: Api) -> Value {
        let mut body =
            if api == Api::Gemini { json!({}) } else { json!({"model": Provider::MODEL}) };
        if self.tools {
            body["tools"] = samples::tool_definitions(api);
        }
        if api == Api::Anthropic {
            body["max_tokens"] = 2048.into();
            match self.thinking {
                Thinking::Unsigned => {}
                Thinking::Adaptive => body["thinking"] = json!({"type": "adaptive"}),
                Thinking::Enabled => {
                    body["thinking"] = json!({"type": "enabled", "budget_tokens": 1024})
                }
            }
        }
        // Before the messages, because signatures cover `tools`.
        self.extra.iter().for_each(|(key, value)| body[key] = value.clone());
        let messages = match api {
            Api::Chat => self.chat(),
            Api::Anthropic => self.anthropic(&mut body),
            Api::Responses => self.responses(&mut body),
            Api::Gemini => self.gemini(&mut body),
        };
        body[api.messages_key()] = messages.into();
        body
    }

    fn chat(&self) -> Vec<Value> {
        let joined =
            |a: &Turn, b: &Turn| self.join_user_turns && [a.role, b.role] == [Role::User; 2];
        let render = |group: &[Turn]| {
            let turn = &group[0];
            let content = match group {
                [_] if turn.text.is_empty() && !turn.calls.is_empty() => Value::Null,
                [_] => turn.content(Api::Chat),
                _ => group.iter().flat_map(|turn| turn.parts(Api::Chat)).collect(),
            };
            let mut message = json!({"role": turn.role_name(), "content": content});
            if let Some(reasoning) = &turn.reasoning {
                message["reasoning_content"] = json!(reasoning);
            }
            if turn.role == Role::Tool {
                message["tool_call_id"] = json!(turn.call_id);
            }
            if !turn.calls.is_empty() {
                let calls = turn.calls.iter().map(|call| {
                    let function =
                        json!({"name": call.name, "arguments": call.arguments.to_string()});
                    json!({"id": call.id, "type": "function", "function": function})
                });
                message["tool_calls"] = calls.collect();
            }
            turn.with_extra(message)
        };
        self.turns.chunk_by(joined).map(render).collect()
    }

    fn anthropic(&self, body: &mut Value) -> Vec<Value> {
        let is_system = |turn: &Turn| matches!(turn.role, Role::System | Role::Developer);
        let (head, turns) =
            self.turns.split_at(self.turns.iter().take_while(|t| is_system(t)).count());
        if !head.is_empty() {
            body["system"] = self.anthropic_content(head, &Signer::new(body));
        }
        let mut signer = Signer::new(body);
        // Results, and the user text that comes straight after them, share a message.
        let joined =
            |a: &Turn, b: &Turn| a.role == Role::Tool && matches!(b.role, Role::Tool | Role::User);
        let render = |group: &[Turn]| {
            let role = match group[0].role {
                Role::System | Role::Developer => "system",
                Role::User | Role::Tool => "user",
                Role::Assistant => "assistant",
            };
            let content = self.anthropic_content(group, &signer);
            if self.thinking != Thinking::Unsigned {
                blocks(&content).iter().for_each(|block| signer.add(role, block));
            }
            group[0].with_extra(json!({"role": role, "content": content}))
        };
        turns.chunk_by(joined).map(render).collect()
    }

    fn anthropic_content(&self, group: &[Turn], signer: &Signer) -> Value {
        let mut content = Vec::new();
        for turn in group {
            if let Some(text) = &turn.reasoning {
                let signed = self.thinking != Thinking::Unsigned;
                let signature = if signed { signer.sign(text) } else { String::new() };
                content.push(json!({"type": "thinking", "thinking": text, "signature": signature}));
            }
            if turn.role == Role::Tool {
                let output = turn.content(Api::Anthropic);
                content.push(
                    json!({"type": "tool_result", "tool_use_id": turn.call_id, "content": output}),
                );
            } else {
                content.extend(turn.parts(Api::Anthropic));
            }
            content.extend(turn.calls.iter().map(|call| {
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
            }));
            if let (Some(ttl), Some(last)) = (turn.cache_ttl, content.last_mut()) {
                last["cache_control"] = json!({"type": "ephemeral", "ttl": ttl});
            }
        }
        match &content[..] {
            [only]
                if only["type"] == "text"
                    && only["cache_control"].is_null()
                    && !group[0].blocks =>
            {
                only["text"].clone()
            }
            _ => content.into(),
        }
    }

    fn responses(&self, body: &mut Value) -> Vec<Value> {
        let mut items = Vec::new();
        for (index, turn) in self.turns.iter().enumerate() {
            if index == 0 && turn.role == Role::System && !turn.blocks {
                body["instructions"] = json!(turn.text);
                continue;
            }
            let signed = turn.reasoning.is_some() && self.thinking != Thinking::Unsigned;
            let mut push = |mut item: Value, id_prefix: &str| {
                if signed {
                    item["id"] = format!("{id_prefix}rs_turn{index}").into();
                }
                items.push(turn.with_extra(item));
            };
            if let Some(text) = &turn.reasoning {
                let mut item = json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]});
                if signed {
                    item["encrypted_content"] = blake3::hash(text.as_bytes()).to_string().into();
                }
                push(item, "");
            }
            let content = turn.content(Api::Responses);
            if turn.role == Role::Tool {
                push(
                    json!({"type": "function_call_output", "call_id": turn.call_id, "output": content}),
                    "",
                );
            } else if !turn.text.is_empty() || turn.calls.is_empty() {
                let mut message = json!({"role": turn.role_name(), "content": content});
                if turn.blocks || signed {
                    message["type"] = "message".into();
                }
                push(message, "msg_");
            }
            for (n, call) in turn.calls.iter().enumerate() {
                let item = json!({
                    "type": "function_call", "call_id": call.id, "name": call.name,
                    "arguments": call.arguments.to_string(),
                });
                push(item, &format!("fc_{n}_"));
            }
        }
        items
    }
}

impl Turn {
    fn role_name(&self) -> String {
        format!("{:?}", self.role).to_lowercase()
    }

    pub(super) fn with_extra(&self, mut message: Value) -> Value {
        self.extra.iter().for_each(|(key, value)| message[key] = value.clone());
        message
    }

    fn content(&self, api: Api) -> Value {
        let parts = self.parts(api);
        if parts.is_empty() || !(self.blocks || self.image) {
            json!(self.text)
        } else {
            parts.into()
        }
    }

    pub(super) fn parts(&self, api: Api) -> Vec<Value> {
        let kind = match (api, self.role) {
            (Api::Responses, Role::Assistant) => "output_text",
            (Api::Responses, _) => "input_text",
            _ => "text",
        };
        let text = (!self.text.is_empty()).then(|| match api {
            Api::Gemini => json!({"text": self.text}),
            _ => json!({"type": kind, "text": self.text}),
        });
        let url = format!("data:image/png;base64,{IMAGE}");
        let image = (self.image && (api, self.role) != (Api::Chat, Role::Tool)).then(|| match api {
            Api::Chat => json!({"type": "image_url", "image_url": {"url": url}}),
            Api::Anthropic => {
                json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}})
            }
            Api::Responses => json!({"type": "input_image", "image_url": url}),
            Api::Gemini => json!({"inlineData": {"mimeType": "image/png", "data": IMAGE}}),
        });
        text.into_iter().chain(image).collect()
    }
}
