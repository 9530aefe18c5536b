//! An agent's own log. It holds more than a conversation, and is read but never written.

use std::fmt::Debug;
use std::sync::Arc;

use super::claude_code::ClaudeCode;
use super::codex::Codex;
use super::recorded::Measured;
use super::requests::LoggedSession;
use crate::conversation::{History, pairing};
use crate::count::Budget;
use crate::error::Error;
use crate::json::{Node, Object};
use crate::wire::{Format, Message, Role, ToolResult};

const AGENTS: [&dyn Agent; 2] = [&ClaudeCode, &Codex];
const NO_OPENING: &str = "[The log does not have the start of this conversation.]";

/// All that is known about one agent's logs.
pub(super) trait Agent: Debug + Sync + std::panic::RefUnwindSafe {
    fn name(&self) -> &'static str;

    /// The API that it talks to.
    fn format(&self) -> Format;

    /// Whether a record of this kind could be in no other file.
    fn owns(&self, kind: &str, record: &Object) -> bool;

    fn read(&self, source: &Arc<String>, records: &[Node]) -> Result<Contents, Error>;

    /// A request that its API accepts without the tools and prompts that the log lacks.
    fn request(&self, settings: &Settings, history: &History, budget: &Budget) -> String;
}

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
}

/// What a log says of its requests, apart from their messages.
#[derive(Debug, Default)]
pub(super) struct Settings {
    /// As JSON.
    pub(super) model: Option<String>,
    /// The system prompt, as JSON.
    pub(super) instructions: Option<String>,
    pub(super) window: Option<usize>,
}

/// A log, apart from its live context.
#[derive(Debug)]
pub(super) struct Log {
    pub(super) agent: &'static dyn Agent,
    pub(super) settings: Settings,
    pub(super) full: History,
    pub(super) session: LoggedSession,
}

/// The agent that wrote these records. A message among them means that none did.
pub(super) fn detect(records: &[Node]) -> Option<&'static dyn Agent> {
    let objects = records.iter().filter_map(|record| record.object());
    let mut others =
        objects.take_while(|record| record.get("role").is_none() && !super::holds_messages(record));
    others.find_map(|record| {
        let kind = record.string("type")?;
        AGENTS.into_iter().find(|agent| agent.owns(&kind, &record))
    })
}

/// The log, its live context, and the last size recorded for that.
pub(super) fn read(
    agent: &'static dyn Agent,
    source: &Arc<String>,
    records: &[Node],
) -> Result<(Log, History, Option<Measured>), Error> {
    let Contents { mut live, all, mut measured, mut session, settings } =
        agent.read(source, records)?;
    if all.is_empty() {
        let cause = format!("this {} log has no messages", agent.name());
        return Err(Error::Unreadable { line: 1, cause });
    }
    let first = live.iter().position(|message| message.role() != Role::System);
    if let Some(at) = first.filter(|at| live[*at].role() == Role::Assistant) {
        live.insert(at, Message::user(agent.format(), NO_OPENING));
        measured.iter_mut().for_each(|measured| measured.messages += 1);
    }
    close_last_calls(agent.format(), &mut live);

    let history = |messages: Vec<Message>| {
        let mut history = History::new(agent.format());
        // Newer versions of Codex send the prompt as a message, and log it in both places.
        let is_apart = |prompt: &Node| {
            !messages
                .iter()
                .take_while(|message| message.role() != Role::Assistant)
                .any(|message| message.role() == Role::System && message.text() == prompt.text())
        };
        let instructions = settings.instructions.as_deref().map(Node::trusted).filter(is_apart);
        history.system_tokens = instructions.map_or(0, crate::wire::envelope::prompt_tokens);
        messages.into_iter().try_for_each(|message| history.push(message)).map(|()| history)
    };
    let (live, full) = (history(live)?, history(all)?);
    let positions =
        session.requests.iter_mut().map(|request| &mut request.len).chain(&mut session.compactions);
    positions.for_each(|position| *position = position.saturating_sub(full.fixed().len()));
    session.model = settings.model.as_deref().map(|name| Node::trusted(name).text().into());
    Ok((Log { agent, settings, full, session }, live, measured))
}

/// No result will come for the calls that a log ends on, and an API refuses them without one.
fn close_last_calls(format: Format, live: &mut Vec<Message>) {
    let wire = format.wire();
    let (mut plain, mut closers) = (Vec::new(), Vec::new());
    for call in pairing::pending_calls(live) {
        let id = format.call_key(&call.id);
        let caller = live.iter().rfind(|message| message.shape.calls.contains(&id));
        let result = ToolResult::interrupted(call.id);
        match caller.and_then(|caller| wire.special_result(&caller.fields(), &result)) {
            Some(json) => closers.push(Message::built(format, json)),
            None => plain.push(result),
        }
    }
    closers.extend(Message::tool_results(format, &plain));
    match (live.last_mut(), closers.first()) {
        (Some(last), Some(closer))
            if wire.results_share_a_message() && last.role() == Role::Tool =>
        {
            *last = last.after(closer);
        }
        _ => live.extend(closers),
    }
}

/// Whether a block is text with nothing in it, which APIs refuse.
pub(super) fn is_blank(block: &Object) -> bool {
    block.string("type").is_some_and(|kind| kind.ends_with("text"))
        && block.string("text").is_none_or(|text| text.trim().is_empty())
}
