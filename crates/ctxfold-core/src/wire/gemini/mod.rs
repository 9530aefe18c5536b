//! Gemini's `generateContent`. A message is a `Content`: a role, and parts that have no `type`.

mod client;
mod parts;
mod reply;

use super::{Reading, Wire};
use crate::json::{Node, Object, array, object, quote};
use crate::text::shorten;
use crate::wire::part::Part;
use crate::wire::{Message, Role, Terms, ToolResult};

/// A call may have no id, so ours is the function's name, followed by this and its own id if it has one.
/// No function's name has this sign.
const ID_SIGN: char = '#';
/// The fields in which `countTokens` and Gemini Code Assist wrap a request.
const WRAPPERS: [&str; 2] = ["generateContentRequest", "request"];

pub(super) struct Gemini;

impl Wire for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn owns_message(&self, message: &Object, _block_kinds: &[&str]) -> bool {
        let Some(parts) = message.get("parts").filter(|_| message.get("content").is_none()) else {
            return false;
        };
        // Other formats have parts too, and name each one's kind.
        let names_kind = |key: &str| key == "type" || key.ends_with("kind");
        let is_untyped = |part: Node| {
            part.object().is_some_and(|part| !part.fields().any(|(key, _)| names_kind(key)))
        };
        one_or_many(parts).into_iter().all(is_untyped)
    }

    fn owns_body(&self, body: &Object) -> bool {
        body.get("contents").is_some()
    }

    fn owns_tool(&self, tool: &Object) -> bool {
        declarations(tool).is_some()
    }

    fn read<'a>(&self, _whole: Node<'a>, message: &Object<'a>) -> Result<Reading<'a>, String> {
        if message.get("content").is_some_and(|content| content.raw() != "[]") {
            return Err("a Gemini message has \"parts\", not \"content\"".into());
        }
        let parts = match message.get("parts") {
            Some(parts) if parts.is_array() || parts.is_object() => parts::read(one_or_many(parts)),
            Some(other) => {
                return Err(format!("\"parts\" must be a list, not {}", shorten(other.raw(), 40)));
            }
            None if message.get("role").is_some() => Vec::new(),
            None => return Err("the message has no \"parts\"".into()),
        };
        let has_results = parts.iter().any(|part| matches!(part, Part::Result(_)));
        let named = message.get("role").map(|role| role.text().trim().to_ascii_lowercase());
        let role = match named.as_deref().unwrap_or_default() {
            "model" | "assistant" => Role::Assistant,
            "system" => Role::System,
            "" | "user" | "function" | "tool" if has_results => Role::Tool,
            "" | "user" | "function" | "tool" => Role::User,
            other => {
                return Err(format!(
                    "unknown role {:?}: expected user or model",
                    shorten(other, 40)
                ));
            }
        };
        Ok(Reading { role, parts })
    }

    fn pairing_key<'a>(&self, id: &'a str) -> &'a str {
        name_and_id(id).0
    }

    fn unwrapped<'a>(&self, body: &Object<'a>) -> Option<Node<'a>> {
        let inner = WRAPPERS.into_iter().find_map(|key| field(body, key));
        inner.filter(|inner| inner.is_object())
    }

    fn terms(&self, body: &Object) -> Terms {
        let first =
            || Message::parse(super::Format::Gemini, body.items("contents").first()?.raw()).ok();
        Terms {
            // A cache is a fixed part that we cannot see, unless it ends in the middle of a turn.
            continues_held_history: field(body, "cachedContent").is_some()
                && first().is_some_and(|first| first.role() != Role::User),
            repeats_last: field(body, "continuationToken").is_some(),
            ..Terms::default()
        }
    }

    fn is_free_to_answer(&self, body: &Object) -> bool {
        let inner = |holder: &Object, key| Some(field(holder, key)?.compact());
        let config = field(body, "generationConfig").and_then(Node::object).unwrap_or_default();
        let is = |key, plain: &str| inner(&config, key).is_none_or(|value| value == plain);
        let calling = field(body, "toolConfig").map(Node::strings).unwrap_or_default();
        is("responseMimeType", "\"text/plain\"")
            && is("candidateCount", "1")
            && is("stopSequences", "[]")
            && is("responseModalities", "[\"TEXT\"]")
            && ["responseSchema", "responseJsonSchema"]
                .iter()
                .all(|key| field(&config, key).is_none())
            && !calling.iter().any(|mode| mode.raw().eq_ignore_ascii_case("\"ANY\""))
    }

    fn results(&self, results: &[ToolResult]) -> Vec<String> {
        let part = |result: &ToolResult| {
            let (name, id) = name_and_id(&result.call_id);
            let key = if result.failed { "error" } else { "output" };
            let (name, id) = (quote(name), id.map(quote));
            let response = object(&[(key, &quote(result.text()))]);
            let mut fields = Vec::from_iter(id.as_deref().map(|id| ("id", id)));
            fields.extend([("name", name.as_str()), ("response", &response)]);
            object(&[("functionResponse", &object(&fields))])
        };
        vec![content("user", &Vec::from_iter(results.iter().map(part)))]
    }

    fn messages_key(&self) -> &'static str {
        "contents"
    }

    fn content_key(&self) -> &'static str {
        "parts"
    }

    fn other_tools<'a>(&self, body: &Object<'a>) -> Option<Node<'a>> {
        body.object("config")?.get("tools")
    }

    fn system_prompt<'a>(&self, body: &Object<'a>) -> Option<Node<'a>> {
        // Google's SDKs take it under `config`.
        let of = |holder: &Object<'a>| field(holder, "systemInstruction");
        let instruction = of(body).or_else(|| of(&body.object("config")?))?;
        let parts =
            instruction.object().map_or(Some(instruction), |content| content.get("parts"))?;
        parts.object().map_or(Some(parts), |only| only.get("text"))
    }

    /// The window is for the prompt alone, so no cap has to make room.
    fn output_cap_keys(&self) -> &'static [&'static str] {
        &[]
    }

    fn text_block(&self, text: &str) -> String {
        object(&[("text", &quote(text))])
    }

    fn text_message(&self, role: &str, text: &str) -> String {
        content(role, &[self.text_block(text)])
    }

    fn assistant_text(&self, text: &str) -> String {
        self.text_message("model", text)
    }

    fn clipped_data(&self, text: &str) -> String {
        object(&[("output", &quote(text))])
    }

    fn may_clip(&self, message: &Message) -> bool {
        !parts::has_signature(&message.parts())
    }

    fn results_share_a_message(&self) -> bool {
        true
    }

    fn has_system_messages(&self) -> bool {
        false
    }
}

/// The functions that a tool declares.
pub(super) fn declarations<'a>(tool: &Object<'a>) -> Option<Node<'a>> {
    field(tool, "functionDeclarations")
}

/// The API takes each field under its name in camel case, and under that in snake case.
fn field<'a>(holder: &Object<'a>, camel: &str) -> Option<Node<'a>> {
    let letters = |key: &str| {
        key.bytes()
            .filter(|sign| *sign != b'_')
            .map(|sign| sign.to_ascii_lowercase())
            .eq(camel.bytes().map(|sign| sign.to_ascii_lowercase()))
    };
    holder.get(holder.fields().map(|(key, _)| key).find(|key| letters(key))?)
}

/// The API takes one value where it has a list.
fn one_or_many(list: Node) -> Vec<Node> {
    if list.is_array() { list.items() } else { vec![list] }
}

fn name_and_id(id: &str) -> (&str, Option<&str>) {
    id.split_once(ID_SIGN).map_or((id, None), |(name, id)| (name, Some(id)))
}

fn content(role: &str, parts: &[String]) -> String {
    object(&[("role", &quote(role)), ("parts", &array(parts))])
}
