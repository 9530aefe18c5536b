//! A script as Gemini's contents. Its calls have ids only if it is signed, as only newer models give them.

use serde_json::{Value, json};

use super::{Role, Script, Thinking, Turn};
use crate::Api;
use crate::signature::sign_gemini_parts;

impl Script {
    /// Gemini has no later system messages, so those are the user's.
    pub(super) fn gemini(&self, body: &mut Value) -> Vec<Value> {
        let is_system = |turn: &&Turn| matches!(turn.role, Role::System | Role::Developer);
        let (head, turns) = self.turns.split_at(self.turns.iter().take_while(is_system).count());
        if !head.is_empty() {
            let parts = head.iter().flat_map(|turn| turn.parts(Api::Gemini));
            body["systemInstruction"] = json!({"parts": Vec::from_iter(parts)});
        }
        if self.thinking == Thinking::Enabled {
            body["generationConfig"]["thinkingConfig"] = json!({"includeThoughts": true});
        }
        let joined = |a: &Turn, b: &Turn| a.role == Role::Tool && b.role == Role::Tool;
        let mut calls = &[][..];
        let mut contents = Vec::new();
        for group in turns.chunk_by(joined) {
            let turn = &group[0];
            let (role, parts) = match turn.role {
                Role::Assistant => {
                    calls = &turn.calls;
                    ("model", self.model_parts(turn))
                }
                Role::Tool => {
                    ("user", group.iter().map(|turn| self.response(turn, calls)).collect())
                }
                _ => ("user", turn.parts(Api::Gemini)),
            };
            contents.push(turn.with_extra(json!({"role": role, "parts": parts})));
        }
        contents
    }

    fn model_parts(&self, turn: &Turn) -> Vec<Value> {
        let thought = turn.reasoning.iter().map(|text| json!({"text": text, "thought": true}));
        let calls = turn.calls.iter().map(|call| {
            json!({"functionCall": self.with_id(json!({"name": call.name, "args": call.arguments}), &call.id)})
        });
        let mut parts = Vec::from_iter(thought.chain(turn.parts(Api::Gemini)).chain(calls));
        if turn.reasoning.is_some() && self.thinking != Thinking::Unsigned {
            sign_gemini_parts(&mut parts);
        }
        parts
    }

    fn response(&self, turn: &Turn, calls: &[super::Call]) -> Value {
        let name =
            calls.iter().find(|call| call.id == turn.call_id).map_or("shell", |call| &call.name);
        let output = match turn.blocks {
            true => json!({"stdout": turn.text, "truncated": false}),
            false => json!({"output": turn.text}),
        };
        let mut response = json!({"name": name, "response": output});
        if turn.image {
            response["parts"] = Vec::from_iter(turn.parts(Api::Gemini).pop()).into();
        }
        json!({"functionResponse": self.with_id(response, &turn.call_id)})
    }

    fn with_id(&self, mut function: Value, id: &str) -> Value {
        if self.thinking != Thinking::Unsigned {
            function["id"] = id.into();
        }
        function
    }
}
