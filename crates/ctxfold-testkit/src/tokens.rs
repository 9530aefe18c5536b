//! What a model sees of a request, and what that costs.

use serde_json::Value;

use crate::Api;
use crate::json::{list, string};

/// The price of one image or other attachment, whatever its size.
pub const IMAGE_TOKENS: usize = 800;
const MESSAGE_TOKENS: usize = 4;

/// All the text that a model would see, in order: tool definitions, system prompt, then each
/// message's reasoning, content, tool names and arguments.
pub fn texts(api: Api, body: &Value) -> Vec<String> {
    sections(api, body).flat_map(|section| Seen::of(section).texts).collect()
}

/// The size of a request's prompt.
pub fn count_tokens(api: Api, body: &Value) -> usize {
    sections(api, body).map(count_section).sum()
}

/// The size of a text, on about the scale of o200k.
pub fn count_text(text: &str) -> usize {
    let mut tokens = 0;
    let mut runs = text.as_bytes().chunk_by(|a, b| joins(*a, *b)).peekable();
    while let Some(run) = runs.next() {
        let next = runs.peek().map(|run| class(run[0]));
        tokens += match class(run[0]) {
            Class::Letter => 1 + run.len().saturating_sub(5) / 5,
            Class::Digit => run.len().div_ceil(3),
            Class::Space if run == b" " => usize::from(next == Some(Class::Digit)),
            Class::Space => run.len().div_ceil(16),
            Class::Symbol if matches!(run, b"_" | b".") && next == Some(Class::Letter) => 0,
            Class::Symbol => run.len().div_ceil(3),
            Class::Wide => run.len().div_ceil(3),
        };
    }
    tokens
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Space,
    Symbol,
    Wide,
}

fn class(byte: u8) -> Class {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' => Class::Letter,
        b'0'..=b'9' => Class::Digit,
        b' ' | b'\t' | b'\r' | b'\n' => Class::Space,
        0x80.. => Class::Wide,
        _ => Class::Symbol,
    }
}

/// Breaking at each capital makes base64 dense, as it is for real tokenizers.
fn joins(a: u8, b: u8) -> bool {
    class(a) == class(b) && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
}

#[derive(Clone, Copy)]
pub(crate) enum Section<'a> {
    Tool(&'a Value),
    Message(&'a Value),
}

/// A prompt's pieces, in the order in which they are cached.
pub(crate) fn sections(api: Api, body: &Value) -> impl Iterator<Item = Section<'_>> {
    let system = match api {
        Api::Chat => None,
        Api::Anthropic => body.get("system"),
        Api::Responses => body.get("instructions"),
        Api::Gemini => body.get("systemInstruction"),
    };
    let bare_input = body.get(api.messages_key()).filter(|input| input.is_string());
    let messages = system.into_iter().chain(bare_input).chain(api.messages(body));
    list(&body["tools"]).iter().map(Section::Tool).chain(messages.map(Section::Message))
}

pub(crate) fn count_section(section: Section) -> usize {
    let seen = Seen::of(section);
    let text: usize = seen.texts.iter().map(|text| count_text(text)).sum();
    MESSAGE_TOKENS + text + seen.images * IMAGE_TOKENS
}

#[derive(Default)]
struct Seen {
    texts: Vec<String>,
    images: usize,
}

impl Seen {
    fn of(section: Section) -> Self {
        let mut seen = Seen::default();
        match section {
            Section::Tool(tool) => seen.texts.push(crate::json::normal_form(tool)),
            Section::Message(message) => seen.visit(message),
        }
        seen
    }

    fn visit(&mut self, value: &Value) {
        const MEDIA: &str = "image image_url input_image input_audio input_file file document";
        const VISIBLE: &str = "reasoning_content thinking summary text refusal content \
                               tool_calls function name arguments output parts functionCall \
                               functionResponse";
        match value {
            Value::String(text) if !text.is_empty() => self.texts.push(text.clone()),
            Value::Array(items) => items.iter().for_each(|item| self.visit(item)),
            Value::Object(fields) if fields.contains_key("inlineData") => self.images += 1,
            Value::Object(_) if MEDIA.split(' ').any(|kind| kind == string(&value["type"])) => {
                self.images += 1;
            }
            Value::Object(fields) => {
                // Responses can define tools in an item.
                self.texts.extend(list(&value["tools"]).iter().map(crate::json::normal_form));
                VISIBLE.split(' ').for_each(|key| self.visit(&value[key]));
                let response = value["response"].as_object().into_iter().flatten();
                response.for_each(|(_, output)| self.visit(output));
                match ["input", "action", "args"].iter().find_map(|key| fields.get(*key)) {
                    Some(input @ Value::Object(_)) => self.texts.push(input.to_string()),
                    Some(input) => self.visit(input),
                    None => {}
                }
            }
            _ => {}
        }
    }
}
