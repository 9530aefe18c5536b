//! A request body on its way to a provider.

use std::sync::Arc;

use super::{History, ReadCache};
use crate::json::{Node, Object};
use crate::wire::envelope::Envelope;
use crate::wire::{Format, Message, OutputCap};

/// A request whose messages can be replaced by a view.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) source: Arc<String>,
    envelope: Envelope,
    /// The model that it names, or nothing.
    pub model: String,
    /// Its messages, and the fold to send in their place.
    pub history: History,
}

impl Request {
    /// Reads a body in this format. `None` means that it must be passed on as it is: we cannot read
    /// it, or its provider holds or compacts part of its history.
    pub fn parse(format: Format, source: Arc<String>, cache: &ReadCache) -> Option<Self> {
        let key = format.wire().messages_key();
        let (body, entries) = Object::around_items(&source, key).filter(|(b, _)| !is_vendors(b))?;
        let list =
            body.get(key).filter(|list| list.is_array() || list.is_string() && key == "input")?;
        let mut history = History::new(format);
        history.system_tokens = Envelope::system_tokens(&body, format);
        (history.tool_tokens, history.recall_tool) = cache.tools(Envelope::tools(&body));

        let read = |entry: Node| cache.message(format, &source, entry.span_in(&source));
        let text = list.string().map(|text| Ok(Message::user(format, &text)));
        for message in entries.into_iter().map(read).chain(text) {
            history.push(message.ok()?).ok()?;
        }
        let envelope = Envelope::read(&source, &body, list, format);
        let model = body.string("model").unwrap_or_default().into_owned();
        Some(Self { source, envelope, model, history })
    }

    /// Keeps its folds from telling the model to use its recall tool.
    pub fn hide_recall(&mut self) {
        self.history.recall_tool = None;
    }

    /// Its output cap.
    pub fn output_cap(&self) -> OutputCap {
        self.envelope.output_cap()
    }

    /// The body to send, with the view and with this output cap. `None` if that is the body that came.
    pub fn body(&self, cap: Option<usize>) -> Option<String> {
        let view = self.history.fold().map(|_| self.history.view());
        let lowered = cap.filter(|_| cap != self.output_cap().asked);
        (view.is_some() || lowered.is_some())
            .then(|| self.envelope.write(&self.source, view.as_deref().map(list_of), lowered))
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

fn is_vendors(body: &Object) -> bool {
    let manages =
        body.get("context_management").is_some_and(|edits| edits.raw().contains("\"compact"));
    manages
        || ["previous_response_id", "conversation", "compaction"]
            .iter()
            .any(|key| body.get(key).is_some())
}
