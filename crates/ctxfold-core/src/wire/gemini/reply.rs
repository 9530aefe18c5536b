//! Gemini's replies. Each chunk of a stream has the shape of a whole reply.

use serde_json::{Value, json};

use crate::wire::client::{self, ReplyBuilder, append, objects, take, text};
use crate::wire::{Format, ModelError, OnText, Reply, Stop};

const REFUSALS: [&str; 6] =
    ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"];

#[derive(Default)]
pub(super) struct PartialReply {
    parts: Vec<Value>,
    stop: Option<Stop>,
}

impl PartialReply {
    /// Pieces of text are joined, but a signature must go back on the very part that it came on.
    fn add(&mut self, part: Value, on_text: OnText<'_>) {
        let (piece, is_thought) = (text(&part, "text"), part["thought"] == true);
        if !is_thought {
            on_text(piece);
        }
        let goes_on = |last: &&mut Value| is_only_text(last) && last["thought"] == part["thought"];
        match self.parts.last_mut().filter(goes_on) {
            Some(last) if is_only_text(&part) => append(&mut last["text"], piece),
            _ if is_only_text(&part) && piece.is_empty() => {}
            _ => self.parts.push(part),
        }
    }
}

impl ReplyBuilder for PartialReply {
    /// Usage may follow the chunk that gives the reason to stop, so only the stream's end is the end.
    fn event(&mut self, mut chunk: Value, on_text: OnText<'_>) -> bool {
        if chunk["response"].is_object() {
            chunk = take(&mut chunk, "response");
        }
        if chunk["promptFeedback"]["blockReason"].is_string() {
            self.stop = Some(Stop::Refused);
        }
        let mut candidate = objects(take(&mut chunk, "candidates")).next().unwrap_or_default();
        for part in objects(take(&mut take(&mut candidate, "content"), "parts")) {
            self.add(part, on_text);
        }
        self.stop = match text(&candidate, "finishReason") {
            "" | "FINISH_REASON_UNSPECIFIED" => self.stop,
            "STOP" => Some(Stop::Finished),
            "MAX_TOKENS" => Some(Stop::Length),
            reason if REFUSALS.contains(&reason) => Some(Stop::Refused),
            _ => Some(Stop::Other),
        };
        false
    }

    /// A stream that was not asked for as events comes as one list.
    fn whole(&mut self, body: Value) {
        let chunks = if body.is_array() { Vec::from_iter(objects(body)) } else { vec![body] };
        chunks.into_iter().for_each(|chunk| _ = self.event(chunk, &mut |_| {}));
    }

    fn finish(self: Box<Self>) -> Result<Option<Reply>, ModelError> {
        let Some(stop) = self.stop else { return Ok(None) };
        let says_something = |part: &Value| {
            part["thought"] != true
                && part["text"].as_str().is_none_or(|own| !own.trim().is_empty())
        };
        if !self.parts.iter().any(says_something) {
            return Ok(Some(Reply::new(Vec::new(), stop)));
        }
        let message = json!({ "role": "model", "parts": self.parts });
        Ok(Some(Reply::new(vec![client::message(Format::Gemini, &message)?], stop)))
    }
}

fn is_only_text(part: &Value) -> bool {
    let mut keys = part.as_object().into_iter().flat_map(|fields| fields.keys());
    part["text"].is_string() && keys.all(|key| key == "text" || key == "thought")
}
