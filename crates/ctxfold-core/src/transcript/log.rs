//! A file in a shape of an agent's or a library's own. It can hold more than a conversation, and is
//! read but never written back.

use super::builder::Built;
use super::file::File;
use super::formats::LogFormat;
use super::recorded::Measured;
use super::requests::LoggedSession;
use crate::conversation::{History, OpeningNotes, pairing};
use crate::error::Error;
use crate::json::{Node, Object, array, object, quote};
use crate::text::tags::split_notes;
use crate::wire::{Message, Role};

const NO_OPENING: &str = "[The log does not have the start of this conversation.]";

/// What a log holds.
#[derive(Debug, Default)]
pub(super) struct Contents {
    /// The context at the end.
    pub(super) live: Vec<Message>,
    /// Every message, once, in the order of the file.
    pub(super) all: Vec<Message>,
    /// The last size that the provider gave for a start of `live`.
    pub(super) measured: Option<Measured>,
    /// Its positions count all of `all`, the system messages at the head too.
    pub(super) session: LoggedSession,
    pub(super) settings: Settings,
    pub(super) warnings: Vec<String>,
    /// The notes around the user's first words are part of the opening only where a note is the
    /// task, or the agent's summary of it.
    pub(super) opening_notes: OpeningNotes,
}

impl Contents {
    /// Of a log that never drops a message from its context.
    pub(super) fn of_all(all: Built, settings: Settings) -> Self {
        Self::of(all.clone(), all, &[], settings)
    }

    /// `compactions` has the positions of the records at which the agent compacted, in order.
    pub(super) fn of(all: Built, live: Built, compactions: &[usize], settings: Settings) -> Self {
        // A reply that a compaction kept was measured with all that it dropped.
        let since = compactions.last().copied().unwrap_or(0);
        let measured = live.requests.iter().rev().find_map(|request| {
            let tokens = request.tokens.filter(|_| live.records[request.len] >= since)?;
            Some(Measured { tokens, messages: request.len })
        });
        let before = |at: &usize| all.records.partition_point(|record| record < at);
        let session = LoggedSession {
            compactions: compactions.iter().map(before).collect(),
            requests: all.requests,
            ..LoggedSession::default()
        };
        let (live, all) = (live.messages, all.messages);
        let mut opening = live.iter().take_while(|message| message.role() == Role::User);
        let has_words = opening.any(|message| !split_notes(&message.text()).0.is_empty());
        let opening_notes = match has_words && compactions.is_empty() {
            true => OpeningNotes::Apart,
            false => OpeningNotes::Quoted,
        };
        Self { live, all, measured, session, settings, warnings: Vec::new(), opening_notes }
    }
}

/// What a log says of its requests, apart from their messages.
#[derive(Debug, Default)]
pub(super) struct Settings {
    /// As JSON.
    pub(super) model: Option<String>,
    /// The system prompt, as JSON.
    pub(super) instructions: Option<String>,
    /// Their definitions, in Anthropic's shape.
    pub(super) tools: Vec<String>,
    pub(super) window: Option<usize>,
}

impl Settings {
    /// Sets the model's name, if `name` is one.
    pub(super) fn set_model(&mut self, name: Option<Node>) {
        let name = name.filter(|name| name.is_string()).map(|name| name.raw().into());
        self.model = name.or(self.model.take());
    }

    /// Adds a paragraph to the system prompt.
    pub(super) fn add_instructions(&mut self, text: &str) {
        if !text.trim().is_empty() {
            let before = self.instructions.as_deref().map(|json| Node::trusted(json).text());
            let before = before.map(|before| before + "\n\n").unwrap_or_default();
            self.instructions = Some(quote(&format!("{before}{text}")));
        }
    }

    /// Adds a tool from its `name`, `description` and `parameters`, which may be under `function`.
    pub(super) fn add_function(&mut self, tool: Node) {
        let tool = tool.object().unwrap_or_default();
        let tool = tool.object("function").unwrap_or(tool);
        self.add_tool(&tool, tool.get("parameters").or(tool.get("input_schema")));
    }

    pub(super) fn add_tool(&mut self, tool: &Object, schema: Option<Node>) {
        let text = |key| Some((key, tool.get(key).filter(|text| text.is_string())?.raw()));
        let Some(name) = text("name") else { return };
        // The API wants the type said, even of a tool that takes nothing.
        let schema = schema.and_then(Node::object).unwrap_or_default();
        let schema = schema.with("type", Some("\"object\""));
        let fields = [Some(name), text("description"), Some(("input_schema", &*schema))];
        self.tools.push(object(&Vec::from_iter(fields.into_iter().flatten())));
    }

    pub(super) fn tools_as_json(&self) -> Option<String> {
        (!self.tools.is_empty()).then(|| Node::trusted(&array(&self.tools)).compact())
    }
}

/// A log, apart from its live context.
#[derive(Debug)]
pub(super) struct Log {
    pub(super) format: &'static dyn LogFormat,
    pub(super) settings: Settings,
    pub(super) full: History,
    pub(super) session: LoggedSession,
}

/// The log, its live context, and the last size recorded for that.
pub(super) fn read(
    format: &'static dyn LogFormat,
    file: &File,
    warnings: &mut Vec<String>,
) -> Result<(Log, History, Option<Measured>), Error> {
    let Contents {
        mut live,
        all,
        mut measured,
        mut session,
        settings,
        warnings: own,
        opening_notes,
    } = format.read(file)?;
    warnings.extend(own);
    if all.is_empty() {
        let cause = format!("this {} log has no messages", format.name());
        return Err(Error::Unreadable { line: 1, cause });
    }
    let first = live.iter().position(|message| message.role() != Role::System);
    if let Some(at) = first.filter(|at| live[*at].role() == Role::Assistant) {
        live.insert(at, Message::user(format.format(), NO_OPENING));
        measured.iter_mut().for_each(|measured| measured.messages += 1);
    }
    // No result will come for the calls that a log ends on, and an API refuses them without one.
    pairing::close_pending(&mut live);

    let history = |messages: Vec<Message>| {
        let mut history = History::new(format.format());
        // Newer versions of Codex send the prompt as a message, and log it in both places.
        let is_apart = |prompt: &Node| {
            !messages
                .iter()
                .take_while(|message| message.role() != Role::Assistant)
                .any(|message| message.role() == Role::System && message.text() == prompt.text())
        };
        let instructions = settings.instructions.as_deref().map(Node::trusted).filter(is_apart);
        history.system_tokens = instructions.map_or(0, crate::wire::envelope::prompt_tokens);
        history.opening_notes = opening_notes;
        if let Some(tools) = settings.tools_as_json() {
            history.set_tools(&tools);
        }
        messages.into_iter().try_for_each(|message| history.push(message)).map(|()| history)
    };
    let (live, full) = (history(live)?, history(all)?);
    let positions =
        session.requests.iter_mut().map(|request| &mut request.len).chain(&mut session.compactions);
    positions.for_each(|position| *position = position.saturating_sub(full.fixed().len()));
    session.model = settings.model.as_deref().map(|name| Node::trusted(name).text().into());
    Ok((Log { format, settings, full, session }, live, measured))
}

/// Whether a block is text with nothing in it, which APIs refuse.
pub(super) fn is_blank(block: &Object) -> bool {
    block.string("type").is_some_and(|kind| kind.ends_with("text"))
        && block.string("text").is_none_or(|text| text.trim().is_empty())
}
