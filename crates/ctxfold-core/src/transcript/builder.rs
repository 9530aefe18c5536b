//! Makes Anthropic messages of a conversation that an agent keeps in a shape of its own. That format
//! can say all that those shapes do: a failed call, an image in a result, signed thinking.

use std::collections::HashMap;
use std::time::SystemTime;

use super::requests::LoggedRequest;
use crate::error::Error;
use crate::json::{Node, array, object, quote};
use crate::wire::part::readable_json;
use crate::wire::{Format, Message};

/// One block of a message's content.
pub(super) struct Block {
    json: String,
    /// Its id, if it is a call.
    call: Option<String>,
}

impl Block {
    /// `None` for blank text, which providers refuse.
    pub(super) fn text(text: &str) -> Option<Self> {
        (!text.trim().is_empty()).then(|| Self::of(Format::Anthropic.wire().text_block(text)))
    }

    /// Text that the agent sends in the user's role. The tag keeps it from passing for the user's words.
    pub(super) fn note(text: &str) -> Option<Self> {
        Self::text(&as_note(text)?)
    }

    pub(super) fn thinking(text: &str, signature: Option<&str>) -> Option<Self> {
        let (quoted, signed) = (quote(text), signature.map(quote));
        let mut fields = vec![("type", "\"thinking\""), ("thinking", &*quoted)];
        fields.extend(signed.as_deref().map(|signed| ("signature", signed)));
        (signature.is_some() || !text.trim().is_empty()).then(|| Self::of(object(&fields)))
    }

    /// `arguments` are an object, or a string that holds one. Anything else goes under the key `input`.
    pub(super) fn call(id: &str, name: &str, arguments: Option<Node>) -> Self {
        let held = arguments.and_then(Node::string);
        let held = held.as_deref().and_then(Node::if_shallow).filter(|held| held.is_object());
        let input = match held.or(arguments) {
            Some(fields) if fields.is_object() => fields.raw().into(),
            Some(other) => object(&[("input", other.raw())]),
            None => "{}".into(),
        };
        let (quoted, name) = (quote(id), quote(name));
        let fields =
            [("type", "\"tool_use\""), ("id", &quoted), ("name", &name), ("input", &input)];
        Self { json: object(&fields), call: Some(id.into()) }
    }

    /// An image or a file. `data` is in base64.
    pub(super) fn media(media_type: &str, data: &str) -> Self {
        let (quoted, data) = (quote(media_type), quote(data));
        let source = object(&[("type", "\"base64\""), ("media_type", &quoted), ("data", &data)]);
        Self::of_source(media_type, &source)
    }

    /// An image or a file at a URL, which may be a `data:` URL. That can give the rest of a type such
    /// as `image/*`.
    pub(super) fn media_at(media_type: &str, url: &str) -> Self {
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((own, data)) if media_type.ends_with("/*") => Self::media(own, data),
            Some((_, data)) => Self::media(media_type, data),
            None => {
                Self::of_source(media_type, &object(&[("type", "\"url\""), ("url", &quote(url))]))
            }
        }
    }

    /// The same, for a place that may be a path or a name in the agent's own store. No provider
    /// could fetch that, so it is only mentioned.
    pub(super) fn attachment(media_type: &str, place: &str) -> Option<Self> {
        match ["data:", "http://", "https://"].iter().any(|start| place.starts_with(start)) {
            true => Some(Self::media_at(media_type, place)),
            false => Self::note(&format!("A file ({media_type}) that the log lacks: {place}")),
        }
    }

    /// A call's result that is text, or any other JSON.
    pub(super) fn output(value: Node) -> Option<Self> {
        Self::text(&value.string().unwrap_or_else(|| readable_json(value).into()))
    }

    fn of_source(media_type: &str, source: &str) -> Self {
        let kind = if media_type.starts_with("image/") { "\"image\"" } else { "\"document\"" };
        Self::of(object(&[("type", kind), ("source", source)]))
    }

    fn of(json: String) -> Self {
        Self { json, call: None }
    }
}

#[derive(Default)]
pub(super) struct Builder {
    /// The position of the agent's record that is being read.
    pub(super) record: usize,
    entries: Vec<Entry>,
    /// The entry that made each call.
    callers: HashMap<String, usize>,
    /// The entry of the last reply.
    reply: Option<usize>,
}

/// A message, and the results of its calls.
struct Entry {
    record: usize,
    role: &'static str,
    content: Vec<String>,
    results: Vec<String>,
    time: Option<SystemTime>,
    prompt_tokens: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Built {
    pub(super) messages: Vec<Message>,
    /// For each message, the position of the record that it is from.
    pub(super) records: Vec<usize>,
    pub(super) requests: Vec<LoggedRequest>,
}

impl Builder {
    pub(super) fn user(&mut self, blocks: impl IntoIterator<Item = Block>) {
        let entry = self.begin("user");
        self.extend(entry, blocks);
    }

    /// `time` and `prompt_tokens` are those of the request that it answers.
    pub(super) fn reply(
        &mut self,
        blocks: impl IntoIterator<Item = Block>,
        time: Option<SystemTime>,
        prompt_tokens: Option<usize>,
    ) {
        let entry = self.begin("assistant");
        (self.reply, self.entries[entry].time) = (Some(entry), time);
        self.continue_reply(blocks, prompt_tokens);
    }

    /// Adds to the last reply, for an agent that logs one in pieces.
    pub(super) fn continue_reply(
        &mut self,
        blocks: impl IntoIterator<Item = Block>,
        prompt_tokens: Option<usize>,
    ) {
        let Some(entry) = self.reply else { return self.reply(blocks, None, prompt_tokens) };
        self.extend(entry, blocks);
        let known = &mut self.entries[entry].prompt_tokens;
        *known = prompt_tokens.filter(|tokens| *tokens > 0).or(*known);
    }

    /// It goes straight after its call, wherever the agent keeps it.
    pub(super) fn result(
        &mut self,
        id: &str,
        blocks: impl IntoIterator<Item = Block>,
        failed: bool,
    ) {
        let content = array(&Vec::from_iter(blocks.into_iter().map(|block| block.json)));
        let quoted = quote(id);
        let mut fields = vec![("type", "\"tool_result\""), ("tool_use_id", &*quoted)];
        fields.push(("content", &content));
        fields.extend(failed.then_some(("is_error", "true")));
        match self.callers.get(id) {
            Some(caller) => self.entries[*caller].results.push(object(&fields)),
            None => self.user([Block::of(object(&fields))]),
        }
    }

    /// The result of a call whose output the log does not tell from that of the step's other calls.
    pub(super) fn shared_result(&mut self, id: &str) {
        const SEE_BELOW: &str = "[The log has one output for this step's calls, which follows.]";
        self.result(id, Block::text(SEE_BELOW), false);
    }

    /// A message with no blocks is left out.
    pub(super) fn finish(self) -> Result<Built, Error> {
        let mut built = Built::default();
        for Entry { record, role, content, results, time, prompt_tokens } in self.entries {
            let request = LoggedRequest { len: built.messages.len(), time, tokens: prompt_tokens };
            built.requests.extend((role == "assistant" && !content.is_empty()).then_some(request));
            for (role, blocks) in [(role, content), ("user", results)] {
                if !blocks.is_empty() {
                    let json = object(&[("role", &quote(role)), ("content", &array(&blocks))]);
                    built.messages.push(Message::from_string(Format::Anthropic, json)?);
                    built.records.push(record);
                }
            }
        }
        Ok(built)
    }

    fn begin(&mut self, role: &'static str) -> usize {
        let (record, (content, results, time, prompt_tokens)) = (self.record, Default::default());
        self.entries.push(Entry { record, role, content, results, time, prompt_tokens });
        self.entries.len() - 1
    }

    fn extend(&mut self, entry: usize, blocks: impl IntoIterator<Item = Block>) {
        for Block { json, call } in blocks {
            self.callers.extend(call.map(|id| (id, entry)));
            self.entries[entry].content.push(json);
        }
    }
}

/// `text` in the tag of an agent's note, unless it is blank.
pub(super) fn as_note(text: &str) -> Option<String> {
    const END: &str = "</system-reminder>";
    let text = text.trim();
    let inner = text.strip_prefix("<system-reminder>").and_then(|rest| rest.strip_suffix(END));
    let inner = inner.unwrap_or(text).trim().replace(END, r"<\/system-reminder>");
    (!inner.is_empty()).then(|| format!("<system-reminder>\n{inner}\n{END}"))
}
