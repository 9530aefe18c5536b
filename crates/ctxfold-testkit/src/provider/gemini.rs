//! Gemini's replies, and the routes that only it has.

use serde_json::{Value, json};

use super::answer::Kind;
use super::events::pieces;
use super::{Answer, ProviderBuilder};
use crate::json::list;
use crate::signature::sign_gemini_parts;
use crate::{Api, count_tokens};

pub(super) fn reply(answer: &Answer) -> Value {
    let thought = answer.reasoning.iter().map(|text| json!({"text": text, "thought": true}));
    let text = answer.text.iter().map(|text| json!({"text": text}));
    let calls = answer
        .calls
        .iter()
        .map(|(name, args)| json!({"functionCall": {"name": name, "args": args}}));
    let mut parts = Vec::from_iter(thought.chain(text).chain(calls));
    if answer.calls.is_empty() && answer.reasoning.is_some() {
        parts.push(json!({"text": ""}));
    }
    if answer.reasoning.is_some() || !answer.calls.is_empty() {
        sign_gemini_parts(&mut parts);
    }
    let reason = match answer.kind {
        Kind::CutOff => "MAX_TOKENS",
        Kind::Refusal => "SAFETY",
        _ => "STOP",
    };
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason, "index": 0}]})
}

/// A chunk for each piece of each part. All have the prompt's size, and the last the whole usage.
pub(super) fn chunks(reply: &Value) -> Vec<Value> {
    let split = |part: &Value| match pieces(&part["text"]) {
        pieces if pieces.is_empty() => vec![part.clone()],
        pieces => Vec::from_iter(pieces.into_iter().map(|piece| {
            let mut part = part.clone();
            part["text"] = piece.into();
            part
        })),
    };
    let mut parts =
        Vec::from_iter(list(&reply["candidates"][0]["content"]["parts"]).iter().flat_map(split));
    let mut last = reply.clone();
    last["candidates"][0]["content"]["parts"] = Vec::from_iter(parts.pop()).into();
    let chunk = |part| {
        let mut chunk =
            json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]});
        if let Some(usage) = reply.get("usageMetadata") {
            chunk["usageMetadata"] = json!({"promptTokenCount": usage["promptTokenCount"]});
        }
        chunk
    };
    parts.into_iter().map(chunk).chain([last]).collect()
}

impl ProviderBuilder {
    pub(super) fn gemini_route(&self, path: &str, body: &Value) -> Option<Value> {
        let mut model = json!({"name": format!("models/{}", self.model)});
        if self.list_window {
            model["inputTokenLimit"] = self.window.into();
        }
        match path.strip_prefix("/v1beta/models")? {
            "" => Some(json!({"models": [model]})),
            rest if rest.ends_with(":countTokens") => {
                let request = body.get("generateContentRequest").unwrap_or(body);
                Some(json!({"totalTokens": count_tokens(Api::Gemini, request)}))
            }
            rest => (rest.strip_prefix('/') == Some(&self.model)).then_some(model),
        }
    }
}
