//! The messages that a plugin hands over, and what it must do to them to get the view.
//!
//! Claude Code and pi keep a fold in place of what it stands for. The whole history is put together again
//! from the store, so that each fold is made from the original messages and their numbers never change.

use serde::{Deserialize, Serialize};

use super::builder::{Builder, Built};
use super::requests::{Calibration, LoggedRequest};
use super::{opencode, pi};
use crate::conversation::{Excerpts, Fold, History, OpeningNotes, TailForm, excerpts, fold_text};
use crate::error::Error;
use crate::json::{Node, Object};
use crate::text::tags::without_reminders;
use crate::wire::part::Part;
use crate::wire::{Format, Message, Role};

/// An agent that ctxfold has a plugin for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Host {
    Claude,
    Opencode,
    Pi,
}

impl Host {
    /// The name of its command.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Opencode => "opencode",
            Self::Pi => "pi",
        }
    }
}

/// A plugin's messages as a history.
pub struct Handed {
    /// The conversation.
    pub history: History,
    /// For each message of the history, its position in the plugin's list, if it is from there.
    positions: Vec<Option<usize>>,
    /// The length of that list.
    len: usize,
    requests: Vec<LoggedRequest>,
}

/// What turns a plugin's messages into the view.
#[derive(Debug, Default, Serialize)]
pub struct Changes {
    /// What takes the place of the first messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold: Option<Replacement>,
    /// What goes beside the user's messages.
    pub excerpts: Vec<Insertion>,
}

/// A fold, for a plugin.
#[derive(Debug, Serialize)]
pub struct Replacement {
    text: String,
    /// The images and files that go with the text.
    media: Vec<Media>,
    /// The position of the first message that stays.
    keep_from: usize,
}

#[derive(Debug, Serialize)]
struct Media {
    mime: String,
    url: String,
}

/// Excerpts, for a plugin.
#[derive(Debug, Serialize)]
pub struct Insertion {
    /// The position of the message that they belong to.
    at: usize,
    text: String,
}

impl Handed {
    /// Reads a JSON list of `host`'s messages.
    pub fn read(host: Host, json: &str) -> Result<Self, Error> {
        let list = Node::if_shallow(json).filter(|list| list.is_array());
        let records = list.ok_or(Error::Message("\"messages\" must be a list".into()))?.items();
        let Built { messages, records: positions, mut requests } = match host {
            Host::Claude => as_they_are(&records)?,
            Host::Opencode => converted(&records, opencode::message::add)?,
            Host::Pi => converted(&records, pi::message::add)?,
        };
        // Replies that the agent's own compaction kept were measured with all that it dropped.
        let summary = requests.iter().find(|request| request.len == 1 && request.tokens.is_none());
        let compacted = summary.and_then(|summary| summary.time);
        requests.retain(|request| request.time >= compacted);

        let mut history = History::new(Format::Anthropic);
        history.tail_form = match host {
            Host::Claude => TailForm::Text,
            Host::Opencode | Host::Pi => TailForm::Unclipped,
        };
        if host == Host::Claude {
            history.opening_notes = OpeningNotes::Repeated;
        }
        let mut handed = Self { history, positions: Vec::new(), len: records.len(), requests };
        for (message, position) in messages.into_iter().zip(positions) {
            handed.push(message, Some(position))?;
        }
        Ok(handed)
    }

    /// Adds what the user is about to send.
    pub fn add_prompt(&mut self, text: &str) -> Result<(), Error> {
        self.push(Message::user(Format::Anthropic, text), Some(self.len))
    }

    /// How the provider counts, and the size of the system prompt and tools, as the replies' usage shows.
    pub fn calibration(&self) -> Option<Calibration> {
        Calibration::of(&self.history, &self.requests)
    }

    /// When the last request was sent.
    pub fn last_sent(&self) -> Option<std::time::SystemTime> {
        self.requests.last()?.time
    }

    /// The handle of the fold that the messages start with, if they do.
    pub fn earlier_handle(&self) -> Option<String> {
        let opening = self.history.message(1)?.parts();
        opening.iter().find_map(|part| match part {
            Part::Text(text) => fold_text::handle_in(&text.text()).map(Into::into),
            _ => None,
        })
    }

    /// Puts `originals`, which are the messages up to the cut of `fold`, back in the place of its text.
    /// Nothing changes unless the first message has that very text.
    pub fn restore(&mut self, mut fold: Fold, originals: Vec<Message>) -> Result<(), Error> {
        let opening = self.history.message(1).and_then(|first| without(first, &fold.text()));
        let Some(opening) = opening.filter(|_| originals.len() == fold.cut) else { return Ok(()) };
        let empty = self.history.without_messages();
        let given = std::mem::replace(&mut self.history, empty);
        let positions = std::mem::take(&mut self.positions);
        originals.into_iter().try_for_each(|message| self.push(message, None))?;
        fold.made_at = fold.cut;
        self.history.apply(fold)?;

        let is_new =
            |block: &String| given.opening_notes != OpeningNotes::Repeated || !is_reminder(block);
        let rest = Vec::from_iter(opening.blocks().into_iter().filter(is_new));
        let opening = (!rest.is_empty()).then(|| opening.with_blocks(&rest));
        let opening = opening.iter().zip(&positions[..1]);
        for (message, position) in opening.chain(given.since(1).iter().zip(&positions[1..])) {
            // Excerpts are no part of the history, or they would be found and quoted in their turn.
            let (rest, shown) = without_shown_excerpts(message);
            rest.into_iter().try_for_each(|rest| self.push(rest, *position))?;
            if let Some(shown) = shown {
                self.history.show_excerpts(self.history.len() - 1, shown);
            }
        }
        Ok(())
    }

    /// The fold in force as a plugin applies it. `None` if it replaces none of the plugin's messages.
    pub fn replacement(&self) -> Option<Replacement> {
        let fold = self.history.fold()?;
        let keep_from = self.positions.get(fold.cut).map_or(Some(self.len), |at| *at)?;
        let media = |part: &Part| {
            let Part::Media(media) = part else { return None };
            let source = media.block.object()?.object("source")?;
            let mime = source.string("media_type")?.into_owned();
            Some(Media { url: format!("data:{mime};base64,{}", source.string("data")?), mime })
        };
        let media = fold.note.as_ref()?.parts().iter().filter_map(media).collect();
        let text = fold.text();
        (keep_from > 0).then_some(Replacement { text, media, keep_from })
    }

    /// The excerpts beside the plugin's messages from the position `from` on.
    pub fn insertions(&self, from: usize) -> Vec<Insertion> {
        let insertion = |(index, at): (usize, &Option<usize>)| {
            let text = self.history.excerpts_at(index)?.text();
            let at = at.filter(|at| *at >= from && !text.is_empty())?;
            Some(Insertion { at, text: text.into() })
        };
        self.positions.iter().enumerate().filter_map(insertion).collect()
    }

    /// The position that a message after all of the plugin's would have.
    pub fn end(&self) -> usize {
        self.len
    }

    fn push(&mut self, message: Message, position: Option<usize>) -> Result<(), Error> {
        self.positions.extend((!self.history.would_fix(&message)).then_some(position));
        self.history.push(message)
    }
}

fn as_they_are(records: &[Node]) -> Result<Built, Error> {
    let read = |(at, record): (usize, &Node)| {
        Message::parse(Format::Anthropic, record.raw()).map_err(|why| at_message(at, why))
    };
    let messages = records.iter().enumerate().map(read).collect::<Result<_, _>>()?;
    Ok(Built { messages, records: (0..records.len()).collect(), requests: Vec::new() })
}

fn converted(
    records: &[Node],
    add: fn(&mut Builder, &Object) -> Result<(), String>,
) -> Result<Built, Error> {
    let mut builder = Builder::default();
    for (at, record) in records.iter().enumerate() {
        builder.record = at;
        add(&mut builder, &record.object().unwrap_or_default())
            .map_err(|why| at_message(at, why))?;
    }
    builder.finish()
}

fn at_message(at: usize, why: impl std::fmt::Display) -> Error {
    Error::Message(format!("messages[{at}]: {why}"))
}

/// `message` without `text`, if it has that. An agent may have joined other messages to it.
fn without(message: &Message, text: &str) -> Option<Message> {
    let mut blocks = message.blocks();
    let rest = |block: &String| {
        let own = Node::trusted(block).object()?.string("text")?;
        own.split_once(text).map(|(before, after)| [before, after].concat())
    };
    let (at, rest) = blocks.iter().enumerate().find_map(|(at, block)| Some((at, rest(block)?)))?;
    let rest = (!rest.trim().is_empty()).then(|| message.format().wire().text_block(&rest));
    blocks.splice(at..=at, rest);
    (!text.is_empty()).then(|| message.with_blocks(&blocks))
}

/// Whether a block is only a reminder of the agent's, and not our excerpts.
fn is_reminder(block: &str) -> bool {
    let text = Node::trusted(block).object().and_then(|block| block.string("text"));
    text.is_some_and(|text| {
        without_reminders(&text).is_empty() && excerpts::in_note(&text).is_none()
    })
}

/// What is left of `message` without the excerpts that a plugin added to it, and those.
fn without_shown_excerpts(message: &Message) -> (Option<Message>, Option<Excerpts>) {
    let shown = |block: &String| excerpts::in_note(&Node::trusted(block).object()?.string("text")?);
    let mut blocks = if message.role() == Role::Assistant { Vec::new() } else { message.blocks() };
    let found = blocks.iter().enumerate().find_map(|(at, block)| Some((at, shown(block)?)));
    let Some((at, shown)) = found else { return (Some(message.clone()), None) };
    blocks.remove(at);
    ((!blocks.is_empty()).then(|| message.with_blocks(&blocks)), Some(shown))
}
