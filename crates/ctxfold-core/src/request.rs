//! A request body on its way to a provider. Agents resend their whole history on every step, so
//! what was learnt about each message is remembered, and a step reads only what is new.

use std::ops::Range;
use std::sync::Arc;

use crate::envelope::Envelope;
use crate::json::{Node, Object};
use crate::message::Shape;
use crate::{Budget, Format, History, Message, Role, ViewSize, tool};

/// Remembers [`Noted`]s by a hash of the bytes that they describe.
pub trait Memo {
    /// What was put under `key`, if it is still remembered.
    fn get(&self, key: &[u8; 32]) -> Option<Noted>;

    /// Remembers `noted`.
    fn put(&self, key: [u8; 32], noted: Noted);
}

/// What was learnt by reading a message or a list of tools.
#[derive(Clone, Debug)]
pub struct Noted(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Message(Arc<Shape>),
    Tools(Arc<(usize, Option<String>)>),
}

/// Why a request is passed on as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// It is not a request that we can read.
    Unreadable,
    /// Its provider holds or compacts part of its history.
    Vendors,
}

/// A request whose messages can be replaced by a view.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) source: Arc<String>,
    envelope: Envelope,
    model: String,
    /// Its messages, and the fold to send in their place.
    pub history: History,
}

/// What to send for a request.
#[derive(Debug)]
pub struct Outbound {
    /// The body; `None` if it is the one that came in.
    pub body: Option<String>,
    /// The view's estimate.
    pub size: ViewSize,
    /// The view's size as the provider counts.
    pub tokens: usize,
    /// The output cap that it has.
    pub cap: Option<usize>,
}

impl Request {
    /// Reads a body in this format.
    pub fn parse(format: Format, source: Arc<String>, memo: &dyn Memo) -> Result<Self, Passed> {
        let key = format.wire().messages_key();
        let (body, entries) = Object::around_items(&source, key).ok_or(Passed::Unreadable)?;
        let list =
            body.get(key).filter(|list| list.is_array() || list.is_string() && key == "input");
        if is_vendors(&body) {
            return Err(Passed::Vendors);
        }
        let envelope = Envelope::read(&source, &body, list.ok_or(Passed::Unreadable)?, format);
        let mut history = Envelope::history_without_tools(&body, format);
        (history.tool_tokens, history.recall_tool) = read_tools(Envelope::tools(&body), memo);

        let text = list.and_then(Node::string).map(|text| Ok(Message::user(format, &text)));
        for message in
            entries.into_iter().map(|entry| read_message(format, &source, entry, memo)).chain(text)
        {
            history.push(message?).map_err(|_| Passed::Unreadable)?;
        }
        let model = body.string("model").unwrap_or_default().into_owned();
        Ok(Self { source, envelope, model, history })
    }

    /// The model that it names, or nothing.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Keeps its folds from telling the model to use its recall tool.
    pub fn disown_recall(&mut self) {
        self.history.recall_tool = None;
    }

    /// The length of its body.
    pub fn bytes(&self) -> usize {
        self.source.len()
    }

    /// Its output cap.
    pub fn output_cap(&self) -> Option<usize> {
        self.envelope.output_cap()
    }

    /// The lengths at which an earlier request of this conversation can have ended, longest first.
    pub fn ends(&self) -> impl Iterator<Item = usize> {
        let messages = self.history.since(0);
        let is_end = |len: &usize| {
            messages.get(*len).is_none_or(|next| next.role() != Role::Tool)
                && messages[len - 1].role() != Role::Assistant
                || *len == messages.len()
        };
        (1..=messages.len()).rev().filter(is_end)
    }

    /// The size of all of it, with no fold.
    pub fn unfolded_tokens(&self, budget: &Budget) -> usize {
        budget.scaled(
            self.history.fixed_tokens() + crate::message::total_tokens(self.history.since(0)),
        )
    }

    /// The body to send: with the view if there is a fold, and with a lower cap if it needs one.
    pub fn outbound(&self, budget: &Budget) -> Outbound {
        let view = self.history.view();
        let size = self.history.size_of(&view);
        let tokens = budget.count_estimate(size.estimate);
        let lowered = self.envelope.lowered_cap(budget, tokens);
        let messages = self.history.fold().map(|_| list_of(&view));
        let body = (messages.is_some() || lowered.is_some())
            .then(|| self.envelope.write(&self.source, messages, lowered));
        Outbound { body, size, tokens, cap: lowered.or(self.output_cap()) }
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

fn memo_key(kind: &str, text: &str) -> [u8; 32] {
    let mut key = [0; 32];
    key[..kind.len()].copy_from_slice(kind.as_bytes());
    blake3::keyed_hash(&key, text.as_bytes()).into()
}

pub(crate) fn read_tools(json: &str, memo: &dyn Memo) -> (usize, Option<String>) {
    let key = memo_key("tools", json);
    if let Some(Noted(Kind::Tools(known))) = memo.get(&key) {
        return (*known).clone();
    }
    let tools = tool::read_definitions(json);
    memo.put(key, Noted(Kind::Tools(Arc::new(tools.clone()))));
    tools
}

fn read_message(
    format: Format,
    source: &Arc<String>,
    entry: Node,
    memo: &dyn Memo,
) -> Result<Message, Passed> {
    let message = remembered(format, source, entry.span_in(source), memo);
    let message = message.map_err(|_| Passed::Unreadable)?;
    if message.shape.is_vendors { Err(Passed::Vendors) } else { Ok(message) }
}

/// The message at `span`, which is read only if `memo` does not know its bytes.
pub(crate) fn remembered(
    format: Format,
    source: &Arc<String>,
    span: Range<usize>,
    memo: &dyn Memo,
) -> Result<Message, String> {
    let key = memo_key(format.wire().name(), &source[span.clone()]);
    Ok(match memo.get(&key) {
        Some(Noted(Kind::Message(shape))) => Message::known(source, span, shape),
        _ => {
            let message = Message::within(format, source, span)?;
            memo.put(key, Noted(Kind::Message(Arc::clone(&message.shape))));
            message
        }
    })
}
