//! A conversation with its newest fold.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Excerpts, Fold, ViewSize, fold_text, pairing, tool_mentions, view};
use crate::error::Error;
use crate::text::estimate_tokens;
use crate::wire::{Format, Message, Role, ToolCall, tool, total_tokens};

/// Every message of a conversation, in one format, with the fold that is in force.
///
/// System messages at the head are the fixed part. The others are numbered from 1.
#[derive(Clone, Debug)]
pub struct History {
    format: Format,
    fixed: Vec<Message>,
    /// A system prompt that the format keeps outside the messages.
    pub(crate) system_tokens: usize,
    pub(crate) tool_tokens: usize,
    pub(crate) recall_tool: Option<String>,
    pinned: Vec<String>,
    pub(crate) tail_form: TailForm,
    pub(crate) opening_notes: OpeningNotes,
    /// How many messages came before `messages` and are no longer held.
    released: usize,
    messages: Vec<Message>,
    /// The positions of the held messages that have a cache marker, so that no view has to search.
    marked: Vec<usize>,
    /// The calls that a program at the provider has made, and that wait for their results.
    program_calls: Vec<u64>,
    /// What the ledger has worked out from the first messages. Only the ledger knows its type.
    pub(crate) index: Option<Arc<dyn Any + Send + Sync>>,
    fold: Option<Arc<Fold>>,
    /// By the position of the message that they are shown beside. They last as long as the fold.
    pub(super) excerpts: BTreeMap<usize, Excerpts>,
}

/// What a fold does with the agent's notes around the opening.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum OpeningNotes {
    /// It quotes them as a part of the opening.
    #[default]
    Quoted,
    /// It treats them as any other notes.
    Apart,
    /// It leaves them out, since the agent sends them again.
    Repeated,
}

/// How the owner of a history can keep the tail. What it cannot keep goes into the fold as text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum TailForm {
    /// As messages, which may be clipped.
    #[default]
    Messages,
    /// As messages that are not changed.
    Unclipped,
    /// Only what the user has said since the last step stays a message, and is not changed.
    Text,
}

impl History {
    /// An empty conversation.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            fixed: Vec::new(),
            system_tokens: 0,
            tool_tokens: 0,
            recall_tool: None,
            pinned: Vec::new(),
            tail_form: TailForm::default(),
            opening_notes: OpeningNotes::default(),
            released: 0,
            messages: Vec::new(),
            marked: Vec::new(),
            program_calls: Vec::new(),
            index: None,
            fold: None,
            excerpts: BTreeMap::new(),
        }
    }

    /// A conversation of these messages, which must share one format.
    pub fn from_messages(messages: impl IntoIterator<Item = Message>) -> Result<Self, Error> {
        let mut messages = messages.into_iter().peekable();
        let mut history = Self::new(messages.peek().map_or(Format::Chat, Message::format));
        messages.try_for_each(|message| history.push(message))?;
        Ok(history)
    }

    /// Adds a message, which must be in this conversation's format.
    pub fn push(&mut self, message: Message) -> Result<(), Error> {
        if message.format() != self.format {
            let (given, own) = (message.format(), self.format);
            return Err(Error::Message(format!(
                "a message in the {given} format cannot join a conversation in the {own} format"
            )));
        }
        if self.would_fix(&message) {
            self.fixed.push(message);
            return Ok(());
        }
        self.marked.extend(message.shape.cache_marker.as_ref().map(|_| self.len()));
        let is_answered = |id: &mut u64| message.shape.results.contains(id);
        let answered = Vec::from_iter(self.program_calls.extract_if(.., is_answered));
        self.program_calls.extend(&message.ties().of_program);
        self.messages.push(if answered.is_empty() {
            message
        } else {
            message.read_by_program(&answered)
        });
        Ok(())
    }

    /// Counts these tool definitions, as JSON, in the fixed part. If one of them is `recall`,
    /// folds tell the model of it.
    pub fn set_tools(&mut self, json: &str) {
        (self.tool_tokens, self.recall_tool) = tool::read_definitions(json);
        let tool = self.recall_tool();
        self.fold = self.fold.take().map(|fold| tool_mentions::naming(fold, tool.as_deref()));
    }

    /// Has every later fold carry `text` word for word.
    pub fn pin(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !text.trim().is_empty() && !self.pinned.contains(&text) {
            self.pinned.push(text);
        }
    }

    /// Puts a fold of this conversation in force.
    pub fn apply(&mut self, fold: impl Into<Arc<Fold>>) -> Result<(), Error> {
        let fold = tool_mentions::naming(fold.into(), self.recall_tool().as_deref());
        let foreign = fold.note.iter().any(|note| note.format() != self.format);
        if foreign || fold.made_at > self.len() || fold.folded < self.released {
            return Err(Error::Message("the fold was made for another conversation".into()));
        }
        if self.fold().is_none_or(|old| !old.shows_the_same(&fold)) {
            self.excerpts.clear();
        }
        self.fold = Some(fold);
        Ok(())
    }

    /// What to send to the model: the fixed part, then the fold applied to the rest.
    pub fn view(&self) -> Vec<Message> {
        view::project(self, self.fold(), &self.excerpts)
    }

    /// What the view would be with `fold` in force.
    #[doc(hidden)]
    pub fn view_with(&self, fold: &Fold) -> Vec<Message> {
        view::project(self, Some(fold), &BTreeMap::new())
    }

    /// The estimated size of a request with [`History::view`], tools included.
    pub fn tokens(&self) -> usize {
        self.tokens_of(&self.view())
    }

    /// The estimated size of what no fold can remove: system prompt and tools.
    pub fn fixed_tokens(&self) -> usize {
        self.tokens_of(&self.fixed)
    }

    /// Its wire format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The system messages at the head.
    pub fn fixed(&self) -> &[Message] {
        &self.fixed
    }

    /// The message with this number.
    pub fn message(&self, number: usize) -> Option<&Message> {
        self.messages.get(number.checked_sub(self.released + 1)?)
    }

    /// How many messages follow the fixed part.
    pub fn len(&self) -> usize {
        self.released + self.messages.len()
    }

    /// Whether no message follows the fixed part.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The pinned texts.
    pub fn pinned(&self) -> &[String] {
        &self.pinned
    }

    /// The fold in force.
    pub fn fold(&self) -> Option<&Fold> {
        self.fold.as_deref()
    }

    pub(crate) fn tokens_of(&self, view: &[Message]) -> usize {
        self.system_tokens + self.tool_tokens + total_tokens(view)
    }

    /// The size of the view, as a meter needs to know it.
    #[doc(hidden)]
    pub fn view_size(&self) -> ViewSize {
        let view = &self.view();
        // A provider may skip what comes before its own compaction.
        let read = &view[view.iter().rposition(Message::is_vendors_compaction).unwrap_or(0)..];
        let firm = self.system_tokens + read.iter().map(Message::firm_tokens).sum::<usize>();
        let estimate = self.tokens_of(view);
        ViewSize { estimate, firm, is_all_firm: firm + self.tool_tokens == estimate }
    }

    pub(crate) fn pinned_tokens(&self) -> usize {
        self.pinned.iter().map(|text| estimate_tokens(text) + fold_text::BLOCK_TOKENS).sum()
    }

    pub(crate) fn recall_tool(&self) -> Option<String> {
        let in_item = |message: &Message| tool::recall_in_item(message.json());
        self.recall_tool.clone().or_else(|| self.fixed.iter().find_map(in_item))
    }

    /// The messages from `position` on, as far as they are held.
    pub(crate) fn since(&self, position: usize) -> &[Message] {
        &self.messages[position.saturating_sub(self.released).min(self.messages.len())..]
    }

    /// The held messages before `position`.
    pub(crate) fn before(&self, position: usize) -> &[Message] {
        &self.messages[..self.messages.len() - self.since(position).len()]
    }

    /// The last held message before `position` that has a cache marker.
    pub(crate) fn last_marked_before(&self, position: usize) -> Option<&Message> {
        let earlier = &self.marked[..self.marked.partition_point(|at| *at < position)];
        self.message(earlier.last()? + 1)
    }
}

/// For ctxfold's store, which holds in memory only the end of a long history.
#[doc(hidden)]
impl History {
    /// Takes the place of `count` messages that are not held. Before the next fold, each must be
    /// given to [`History::index_released`].
    pub fn skip(&mut self, count: usize) {
        self.released += count;
    }

    /// This conversation as it was before its first message.
    #[must_use]
    pub fn without_messages(&self) -> Self {
        Self {
            fixed: self.fixed.clone(),
            system_tokens: self.system_tokens,
            tool_tokens: self.tool_tokens,
            recall_tool: self.recall_tool.clone(),
            pinned: self.pinned.clone(),
            tail_form: self.tail_form,
            opening_notes: self.opening_notes,
            ..Self::new(self.format)
        }
    }

    /// The estimated size of a request with all of its messages.
    pub fn unfolded_tokens(&self) -> usize {
        self.fixed_tokens() + total_tokens(&self.messages)
    }

    /// Counts this much more in the fixed part, for what a log has left out of it.
    pub fn add_unlogged(&mut self, tokens: usize) {
        self.tool_tokens += tokens;
    }

    /// Has folds name this recall tool, for a caller that knows of it and not of its definition.
    pub fn offer_recall(&mut self, name: Option<&str>) {
        self.recall_tool = name.filter(|name| tool::is_nameable_recall(name)).map(Into::into);
    }

    /// Replaces the fixed messages.
    pub fn set_fixed(&mut self, fixed: Vec<Message>) {
        self.fixed = fixed;
    }

    /// Replaces the pinned texts.
    pub fn set_pinned(&mut self, pinned: Vec<String>) {
        self.pinned = pinned;
    }

    /// The calls of the last turn that have no result yet.
    pub fn pending_calls(&self) -> Vec<ToolCall> {
        pairing::pending_calls(&self.messages)
    }

    /// Shows the kept messages whole again, if they were clipped for a window well below this one.
    pub fn unclip_for(&mut self, window: Option<usize>) {
        let is_outgrown = |was: usize| window.is_none_or(|window| window > was + was / 4);
        if let Some(fold) =
            self.fold.as_mut().filter(|fold| fold.clipped_for.is_some_and(is_outgrown))
        {
            Arc::make_mut(fold).clipped.clear();
        }
    }

    /// Whether [`History::push`] would add `message` to the fixed part.
    pub fn would_fix(&self, message: &Message) -> bool {
        self.is_empty() && belongs_to_fixed_part(message)
    }

    /// Lets go of the messages before `position`, which a fold must stand for and the index
    /// must have read.
    pub fn release(&mut self, position: usize) {
        let count = self.before(position).len();
        self.messages.drain(..count);
        self.released += count;
        self.marked.retain(|at| *at >= self.released);
    }

    /// Takes back the last of the released messages.
    pub fn restore(&mut self, messages: Vec<Message>) {
        self.released -= messages.len();
        let marked =
            (self.released..).zip(&messages).filter(|(_, m)| m.shape.cache_marker.is_some());
        self.marked.splice(..0, marked.map(|(position, _)| position));
        self.messages.splice(..0, messages);
    }

    /// How many messages are no longer held.
    pub fn released(&self) -> usize {
        self.released
    }
}

/// An earlier compaction's summary is not, or it would pile up at the head.
fn belongs_to_fixed_part(message: &Message) -> bool {
    message.role() == Role::System && !fold_text::opens(message)
}
