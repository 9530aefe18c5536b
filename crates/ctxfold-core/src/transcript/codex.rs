//! Codex's rollouts: Responses items, among events for the screen and settings.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::file::File;
use super::formats::LogFormat;
use super::log::{Contents, Settings, is_blank};
use super::recorded::Measured;
use super::requests::{LoggedRequest, time_of};
use super::sessions::{Found, Machine, names};
use super::unknown;
use crate::conversation::History;
use crate::count::Budget;
use crate::error::Error;
use crate::json::{Node, Object, array, object};
use crate::text::fingerprint;
use crate::wire::part::{Part, Reasoning, Seal};
use crate::wire::{Format, Message, Role};

/// What Codex keeps of the user's messages beside a summary that lists no replacement.
const KEPT_PROMPT_TOKENS: usize = 20_000;

#[derive(Debug)]
pub(super) struct Codex;

impl LogFormat for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn format(&self) -> Format {
        Format::Responses
    }

    fn owns(&self, file: &File) -> bool {
        const KINDS: [&str; 5] =
            ["session_meta", "turn_context", "response_item", "event_msg", "compacted"];
        file.mentions("\"payload\"")
            && file
                .has_event(|kind, record| KINDS.contains(&kind) && record.get("payload").is_some())
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let mut rollout = Rollout::default();
        for record in &file.records {
            rollout.add(file.source, *record).map_err(|cause| file.error(*record, cause))?;
        }
        Ok(rollout.contents)
    }

    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        let is_its = |record: &Object| {
            let session = record.object("payload").unwrap_or_default();
            names(&session, "cwd", folder)
                && session.object("source").is_none_or(|by| by.get("subagent").is_none())
        };
        let logs = machine.logs(&machine.folder("CODEX_HOME", ".codex").join("sessions"), 4);
        logs.into_iter().filter(|log| machine.starts_with(log, is_its)).map(Found::File).collect()
    }

    /// Codex has the provider store nothing, so no id means anything to it.
    fn request(&self, settings: &Settings, history: &History, _budget: &Budget) -> String {
        let mut input = Vec::new();
        let mut leads_to_reply = false;
        for message in history.view().iter().rev() {
            if !message.shape.reasons {
                leads_to_reply = message.role() == Role::Assistant;
            } else if !leads_to_reply || message.fields().get("encrypted_content").is_none() {
                continue;
            }
            input.push(message.fields().with("id", None));
        }
        input.reverse();
        let input = array(&input);
        let mut fields = Vec::new();
        fields.extend(settings.model.as_deref().map(|model| ("model", model)));
        fields.extend(settings.instructions.as_deref().map(|text| ("instructions", text)));
        fields.extend([("store", "false"), ("input", &input)]);
        object(&fields)
    }
}

/// A rollout, as far as it has been read.
#[derive(Default)]
struct Rollout {
    contents: Contents,
    /// Where the user's prompts are in the live context.
    prompts: Vec<usize>,
    /// Where its last reply starts.
    reply: Option<usize>,
    /// Fingerprints of the texts so far, which a compaction repeats.
    said: HashSet<u64>,
    /// The last running total, which tells a new count from a repeated one.
    spent: Option<String>,
    /// When the last item was logged.
    time: Option<SystemTime>,
}

impl Rollout {
    fn add(&mut self, source: &Arc<String>, record: Node) -> Result<(), String> {
        let fields = record.object().unwrap_or_default();
        let Some((kind, payload)) = fields.string("type").zip(fields.get("payload")) else {
            return Ok(());
        };
        let text = |node: Node| node.is_string().then(|| node.raw().to_owned());
        let details = || payload.object().unwrap_or_default();
        let settings = &mut self.contents.settings;
        match kind.as_ref() {
            // A fork's own record comes before its parent's.
            "session_meta" if settings.instructions.is_none() => {
                let base = details().object("base_instructions");
                settings.instructions = base.and_then(|base| text(base.get("text")?));
            }
            "turn_context" => {
                settings.model = details().get("model").and_then(text).or(settings.model.take());
            }
            "response_item" => {
                if let Some(message) = read_item(source, payload)? {
                    self.said.extend(said(&message));
                    self.note_request(&message, time_of(&fields));
                    self.contents.all.push(message.clone());
                    self.push_live(message);
                }
            }
            "compacted" => self.compacted(source, &details())?,
            "event_msg" => self.event(&details()),
            _ => {}
        }
        Ok(())
    }

    /// A reply's first item shows that a request was sent after the item before it.
    fn note_request(&mut self, message: &Message, time: Option<SystemTime>) {
        let (all, time) = (&self.contents.all, std::mem::replace(&mut self.time, time));
        if message.role() == Role::Assistant
            && all.last().is_some_and(|last| last.role() != Role::Assistant)
        {
            self.contents.session.requests.push(LoggedRequest {
                len: all.len(),
                time,
                tokens: None,
            });
        }
    }

    fn push_live(&mut self, message: Message) {
        let live = &mut self.contents.live;
        let is_reply = |message: &Message| message.role() == Role::Assistant;
        if is_reply(&message) && !live.last().is_some_and(is_reply) {
            self.reply = Some(live.len());
        }
        self.prompts.extend(is_prompt(&message).then_some(live.len()));
        // Codex notes an approval between a call and its result, where strict servers allow nothing.
        let is_note = |earlier: &&Message| earlier.role() == Role::System;
        let notes = match message.role() {
            Role::Tool => live.iter().rev().take_while(is_note).count(),
            _ => 0,
        };
        live.insert(live.len() - notes, message);
    }

    fn truncate_live(&mut self, len: usize) {
        self.contents.live.truncate(len);
        self.prompts.truncate(self.prompts.partition_point(|at| *at < len));
        (self.reply, self.contents.measured) = (None, None);
    }

    fn compacted(&mut self, source: &Arc<String>, payload: &Object) -> Result<(), String> {
        let replacement: Vec<Message> = match payload.get("replacement_history") {
            Some(items) => {
                let items = items.items().into_iter().map(|item| read_item(source, item));
                items.filter_map(Result::transpose).collect::<Result<_, _>>()?
            }
            None => self.prompts_and(&payload.string("message").unwrap_or_default()),
        };
        self.contents.session.compactions.push(self.contents.all.len());
        self.truncate_live(0);
        for message in replacement {
            if said(&message).is_some_and(|said| self.said.insert(said)) {
                self.contents.all.push(message.clone());
            }
            self.push_live(message);
        }
        self.reply = None;
        Ok(())
    }

    /// The context after a compaction by the versions that logged only its summary.
    fn prompts_and(&self, summary: &str) -> Vec<Message> {
        let mut tokens = 0;
        let newest = self.prompts.iter().rev().map(|at| &self.contents.live[*at]);
        let fitting = newest.take_while(|prompt| {
            tokens += prompt.tokens();
            tokens <= KEPT_PROMPT_TOKENS
        });
        let mut kept: Vec<Message> = fitting.cloned().collect();
        kept.reverse();
        kept.extend(
            (!summary.trim().is_empty()).then(|| Message::user(Format::Responses, summary)),
        );
        kept
    }

    fn event(&mut self, event: &Object) {
        match event.string("type").as_deref() {
            Some("token_count") => self.count(&event.object("info").unwrap_or_default()),
            Some("thread_rolled_back") => {
                let turns = event.get("num_turns").and_then(Node::number).unwrap_or(0);
                if let Some(at) = self.prompts.get(self.prompts.len().saturating_sub(turns)) {
                    self.truncate_live(*at);
                }
            }
            _ => {}
        }
    }

    fn count(&mut self, info: &Object) {
        let window = &mut self.contents.settings.window;
        let named = info.get("model_context_window").and_then(Node::number);
        *window = named.filter(|window| *window > 0).or(*window);
        let usage = info.object("last_token_usage");
        let tokens = usage.and_then(|usage| usage.get("input_tokens")?.number());
        let Some(tokens) = tokens.filter(|tokens| *tokens > 0) else { return };
        let spent = info.get("total_token_usage").map(Node::compact);
        if spent.is_none() || spent != self.spent {
            self.contents.measured = self.reply.map(|messages| Measured { tokens, messages });
            if let Some(last) = self.contents.session.requests.last_mut() {
                last.tokens.get_or_insert(tokens);
            }
        }
        self.spent = spent;
    }
}

/// `None` for an item that no model is sent, or that has nothing in it.
fn read_item(source: &Arc<String>, item: Node) -> Result<Option<Message>, String> {
    let fields = item.object().unwrap_or_default();
    if matches!(fields.string("type").as_deref(), Some("ghost_snapshot" | "other")) {
        return Ok(None);
    }
    let mut message = Message::within(Format::Responses, source, item.span_in(source))?;
    unknown::check_message(&message)?;
    let blocks = fields.items("content");
    let filled = blocks.iter().filter(|block| !block.object().is_some_and(|b| is_blank(&b)));
    let filled: Vec<String> = filled.map(|block| block.raw().into()).collect();
    if filled.len() < blocks.len() {
        message = message.with_blocks(&filled);
    }
    let is_empty = match &message.parts()[..] {
        [Part::Reasoning(Reasoning { text, seal: Seal::None })] => text.is_empty(),
        parts => parts.is_empty(),
    };
    Ok((!is_empty).then_some(message))
}

/// A fingerprint of a text and its speaker.
fn said(message: &Message) -> Option<u64> {
    let role = message.fields().string("role")?;
    Some(fingerprint(&format!("{role} {}", message.text())))
}

/// Whether the user typed it: Codex sends context of its own in the user's role, too.
fn is_prompt(message: &Message) -> bool {
    message.role() == Role::User && {
        let text = message.text();
        let text = text.trim();
        let tag = text.strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next());
        let is_tagged = tag.is_some_and(|tag| text.ends_with(&format!("</{tag}>")));
        !is_tagged && !text.starts_with("# AGENTS.md instructions")
    }
}
