//! A request body on its way to a provider.

use std::sync::Arc;

use super::{History, ReadCache};
use crate::json::{Node, Object, splice};
use crate::wire::envelope::Envelope;
use crate::wire::{Format, Message, OutputCap, Terms};

/// A request whose messages can be replaced by a view.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) source: Arc<String>,
    envelope: Envelope,
    has_addition: bool,
    /// The model that it names, or nothing.
    pub model: String,
    /// What else it asks of the provider.
    pub terms: Terms,
    /// Its messages, and the fold to send in their place.
    pub history: History,
}

impl Request {
    /// Reads a body in this format. `None` means that it must be passed on as it is: we cannot read
    /// it, or its provider holds part of its history.
    pub fn parse(format: Format, source: Arc<String>, cache: &ReadCache) -> Option<Self> {
        let key = format.wire().messages_key();
        let (mut body, mut entries) = Object::around_items(&source, key)?;
        let model = body.string("model").unwrap_or_default().into_owned();
        if let Some(inner) = format.wire().unwrapped(&body) {
            (body, entries) = Object::around_items(inner.raw(), key)?;
        }
        let terms =
            Some(format.wire().terms(&body)).filter(|terms| !terms.continues_held_history)?;
        let list =
            body.get(key).filter(|list| list.is_array() || list.is_string() && key == "input")?;
        let mut history = History::new(format);
        history.system_tokens = Envelope::system_tokens(&body, format);
        (history.tool_tokens, history.recall_tool) = cache.tools(Envelope::tools(&body, format));

        let read = |entry: Node| cache.message(format, &source, entry.span_in(&source));
        let text = list.string().map(|text| Ok(Message::user(format, &text)));
        for message in entries.into_iter().map(read).chain(text) {
            history.push(message.ok()?).ok()?;
        }
        let envelope = Envelope::read(&source, &body, list, format);
        Some(Self { source, envelope, has_addition: false, model, terms, history })
    }

    /// Keeps its folds from telling the model to use its recall tool.
    pub fn hide_recall(&mut self) {
        self.history.recall_tool = None;
    }

    /// Adds a block of text to its first message. Call it before a fold is put in force.
    pub fn add_to_opening(&mut self, text: &str) {
        let (mut history, messages) = (self.history.without_messages(), self.history.since(0));
        let Some((first, rest)) = messages.split_first() else { return };
        let first = first
            .with_blocks(&[first.blocks(), vec![first.format().wire().text_block(text)]].concat());
        if [first].iter().chain(rest).try_for_each(|message| history.push(message.clone())).is_ok()
        {
            (self.history, self.has_addition) = (history, true);
        }
    }

    /// Its output cap.
    pub fn output_cap(&self) -> OutputCap {
        self.envelope.output_cap()
    }

    /// The body to send, with the view and with this output cap. `None` if that is the body that came.
    pub fn body(&self, cap: Option<usize>) -> Option<String> {
        let is_changed = self.history.fold().is_some() || self.has_addition;
        let view = is_changed.then(|| self.history.view());
        let lowered = cap.filter(|_| cap != self.output_cap().asked);
        (view.is_some() || lowered.is_some())
            .then(|| self.envelope.write(&self.source, view.as_deref().map(list_of), lowered))
    }

    /// [`Request::body`] for a stream that [lacks usage](Terms::lacks_usage), asking for that.
    pub fn body_asking_for_usage(&self, cap: Option<usize>) -> Option<String> {
        let changed = self.body(cap);
        self.asking_for_usage(changed.as_ref().unwrap_or(&self.source))
    }

    /// `text`, which is a body made from this request, if it is a stream that must ask for its usage.
    pub fn asking_for_usage(&self, text: &str) -> Option<String> {
        let lacks_usage = |body: &Object| self.history.format().wire().terms(body).lacks_usage;
        let body = Node::trusted(text.trim()).object().filter(lacks_usage)?;
        let edit = match body.fields().filter(|(key, _)| *key == "stream_options").last() {
            Some((_, own)) => (
                own.span_in(text),
                own.object().unwrap_or_default().with("include_usage", Some("true")),
            ),
            None => {
                let end = text.rfind('}')?;
                (end..end, r#","stream_options":{"include_usage":true}"#.into())
            }
        };
        Some(splice(text, vec![edit]))
    }

    pub(crate) fn with_messages(&self, messages: &[Message]) -> String {
        self.envelope.write(&self.source, Some(list_of(messages)), None)
    }
}

/// A JSON list, in pieces, so that the messages are copied only once.
fn list_of(messages: &[Message]) -> Vec<&str> {
    let items = messages.iter().flat_map(|message| [",", message.json()]).skip(1);
    ["["].into_iter().chain(items).chain(["]"]).collect()
}
