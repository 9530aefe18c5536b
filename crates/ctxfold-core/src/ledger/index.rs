//! What the ledger knows, built one message at a time in bounded space. It depends only on the
//! messages, so one kept up as they arrive equals one built afresh.

use std::collections::VecDeque;
use std::sync::Arc;

use super::action::Action;
use super::doubt::Doubts;
use super::files::{Files, Path};
use super::inherited::Inherited;
use super::output::Output;
use super::oversized::bounded;
use super::record::{Kind, Passage, Record, Source, split_number};
use super::todo::Todo;
use super::voice::{self, Voice};
use super::words::Words;
use crate::conversation::fold_text;
use crate::conversation::standing::StandingMessages;
use crate::text::notable_lines::has_rule;
use crate::text::{fingerprint, one_line};
use crate::wire::part::{Part, plain_text};
use crate::wire::{Message, Role};

/// The ledger looks back over this many calls and remarks, and this much of their text. Older
/// ones would not rank high enough to be shown.
const MAX_RECORDS: usize = 800;
const MAX_RECORD_BYTES: usize = 3 << 20;
const MAX_INSTRUCTIONS: usize = 24;
const MAX_OPEN_CALLS: usize = 256;
const REMARK_BYTES: usize = 900;

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    len: usize,
    pub(super) step: usize,
    last_role: Option<Role>,
    /// Whether the last message was the assistant's, with text and no call.
    replied: bool,
    /// Whether this agent was seen to call tools in its text.
    calls_in_text: bool,
    /// Whether the last reply to the assistant may have been output. Two in a row settle it.
    was_unsure: bool,
    /// Calls that wait for their results; one made in text has no id.
    open: Vec<Arc<Open>>,
    pub(crate) words: Words,
    /// System messages after the fixed part, with their numbers and what they would repeat.
    instructions: Vec<(usize, u64, Message)>,
    pub(crate) standing: StandingMessages,
    pub(super) todo: Todo,
    pub(super) files: Files,
    pub(super) records: VecDeque<Arc<Record>>,
    record_bytes: usize,
    pub(crate) inherited: Arc<Inherited>,
}

#[derive(Debug)]
struct Open {
    id: Option<String>,
    message: usize,
    step: usize,
    name: String,
    arguments: String,
    action: Action,
}

impl Index {
    /// How many messages it has read.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Whether the agent uses tools, as opposed to only talking.
    pub(crate) fn has_calls(&self) -> bool {
        self.records.iter().any(|record| record.kind != Kind::Remark)
    }

    /// The system messages among the first `count`, the latest of any repeats.
    pub(crate) fn instructions(&self, count: usize) -> impl Iterator<Item = (usize, &Message)> {
        let all = self.instructions.iter().map(|(number, _, message)| (*number, message));
        all.filter(move |(number, _)| *number <= count)
    }

    pub(crate) fn absorb(&mut self, message: &Message) {
        self.len += 1;
        if message.is_absent() {
            return;
        }
        self.standing.absorb(self.len, message);
        let (role, parts, ties) = (message.role(), message.parts(), message.ties());
        match role {
            Role::System if ties.standing.is_some() || ties.is_passing => {}
            Role::User if ties.is_from_agent => {
                self.words.add_from_agent(self.len, &message.text())
            }
            Role::System => self.absorb_system(message),
            Role::Assistant => self.absorb_assistant(&parts),
            Role::User | Role::Tool => self.absorb_user(message, &parts),
        }
        self.replied = role == Role::Assistant && message.shape.calls.is_empty();
        self.last_role = Some(role);
    }

    fn absorb_system(&mut self, message: &Message) {
        let text = message.text();
        if self.inherit(&text).is_some() {
            return;
        }
        // A block that opens with the same tag is a newer version of the same settings.
        let tag = text
            .split_once('>')
            .map(|(tag, _)| tag)
            .filter(|tag| tag.starts_with('<') && tag.len() < 60);
        let subject = match tag.filter(|tag| !tag.contains("reminder") && *tag != "<system") {
            Some(tag) => fingerprint(tag),
            None => fingerprint(if text.is_empty() { message.json() } else { &text }),
        };
        self.instructions.retain(|(_, known, _)| *known != subject);
        self.instructions.push((self.len, subject, message.unmarked()));
        if self.instructions.len() > MAX_INSTRUCTIONS {
            self.instructions.remove(MAX_INSTRUCTIONS / 4);
        }
    }

    fn absorb_assistant(&mut self, parts: &[Part]) {
        if self.last_role != Some(Role::Assistant) {
            self.step += 1;
            self.words.close_opening();
            self.abandon(self.step - 1);
        }
        let text = bounded(plain_text(parts));
        let has_calls = parts.iter().any(|part| matches!(part, Part::Call(_)));
        let mut remark = text.as_ref();
        if let Some((action, before)) = voice::action_in(&text).filter(|_| !has_calls) {
            remark = if self.calls_in_text { before } else { remark };
            self.open_call(None, "", "", action);
        }
        if !remark.trim().is_empty() {
            let passages = vec![Passage::new(Source::Said, self.len, remark, None)];
            let (label, outcome, errors) =
                (one_line(remark, REMARK_BYTES), String::new(), Vec::new());
            self.keep(Record {
                message: self.len,
                step: self.step,
                kind: Kind::Remark,
                label,
                key: None,
                outcome,
                succeeded: false,
                errors,
                changed: Vec::new(),
                doubts: Doubts::default(),
                passages,
            });
        }
        for part in parts {
            if let Part::Call(call) = part {
                let arguments = bounded(call.arguments_text());
                self.open_call(
                    Some(&call.id),
                    &call.name,
                    &arguments,
                    Action::of_call(&call.name, &arguments),
                );
            }
        }
    }

    fn absorb_user(&mut self, message: &Message, parts: &[Part]) {
        let in_text = self.take_open(None);
        if message.role() == Role::User && self.last_role == Some(Role::Assistant) {
            let text = plain_text(parts);
            let was_unsure = std::mem::take(&mut self.was_unsure);
            let voice = match voice::of(&text, in_text.is_some(), self.calls_in_text) {
                Voice::Unsure if was_unsure => Voice::Output,
                voice => voice,
            };
            let may_be_rule = matches!(voice, Voice::Output | Voice::Unmarked)
                && !voice::is_wrapped(&text)
                && has_rule(&text);
            if may_be_rule {
                self.words.add_unsure(self.len, &text);
            }
            self.was_unsure = voice == Voice::Unsure || voice == Voice::Output && may_be_rule;
            match (voice, in_text) {
                (Voice::Output, call) => {
                    self.calls_in_text |= was_unsure || !may_be_rule;
                    return self.answer(call, &bounded(text), false);
                }
                (Voice::Unmarked, Some(call)) => {
                    let outcome = format!("may not have run: {}", one_line(&text, 80));
                    let passages = vec![Passage::new(Source::Output, self.len, &text, None)];
                    return self.keep(call.record(Kind::Deed, outcome, Vec::new(), passages));
                }
                _ => {}
            }
        }
        // After a reply, an image alone is a request; after a call, it is that call's output.
        if self.replied && parts.iter().all(|part| matches!(part, Part::Media(_))) {
            self.words.add(self.len, &plain_text(parts), Some(self.len - 1));
        }
        for part in parts {
            match part {
                Part::Result(result) => {
                    let call = self.take_open(Some(&result.id));
                    self.answer(call, &bounded(result.text()), result.failed);
                }
                Part::Text(text) => {
                    let text = text.text();
                    let text = self.inherit(&text).unwrap_or(&text);
                    self.words.add(self.len, text, self.replied.then(|| self.len - 1));
                }
                Part::Document(parts) => self.words.add(self.len, &plain_text(parts), None),
                Part::Media(media) => self.words.add_media(self.len, media),
                _ => {}
            }
        }
    }

    /// If `text` starts with an earlier compaction's note, takes that in and gives the rest.
    fn inherit<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (blocks, rest) = fold_text::read(text).filter(|_| self.step == 0)?;
        self.inherited = Arc::new(Inherited::read(&blocks, &mut self.words));
        Some(rest)
    }

    fn open_call(&mut self, id: Option<&str>, name: &str, arguments: &str, action: Action) {
        let (id, name, arguments) = (id.map(Into::into), name.into(), arguments.into());
        self.open.push(Arc::new(Open {
            id,
            message: self.len,
            step: self.step,
            name,
            arguments,
            action,
        }));
        if self.open.len() > MAX_OPEN_CALLS {
            self.open.remove(0);
        }
    }

    /// Ids get reused, so a result answers the nearest call that has its id.
    fn take_open(&mut self, id: Option<&str>) -> Option<Arc<Open>> {
        let latest =
            self.open.iter().filter(|call| call.id.as_deref() == id).map(|call| call.step).max()?;
        let at =
            self.open.iter().position(|call| call.id.as_deref() == id && call.step == latest)?;
        Some(self.open.remove(at))
    }

    /// Records the calls from before `step` as never answered.
    fn abandon(&mut self, step: usize) {
        let abandoned: Vec<_> =
            self.open.extract_if(.., |call| call.step < step || call.id.is_none()).collect();
        for call in abandoned.iter().filter(|call| call.id.is_some()) {
            let passages =
                vec![Passage::new(Source::Typed, call.message, &call.action.typed, None)];
            self.keep(call.record(Kind::Deed, "no result".into(), Vec::new(), passages));
        }
    }

    fn answer(&mut self, call: Option<Arc<Open>>, text: &str, flagged: bool) {
        let call = call.unwrap_or_else(|| {
            let action = Action { label: "a tool's output".into(), ..Action::default() };
            let (name, arguments) = (String::new(), String::new());
            Arc::new(Open { id: None, message: self.len, step: self.step, name, arguments, action })
        });
        let action = &call.action;
        let output = Output::read(text, flagged, action);
        let errors = output.errors(action);
        let mut passages = vec![Passage::new(Source::Typed, call.message, &action.typed, None)];
        let (changed, doubts) = self.note_changes(&call, &output, &mut passages);
        self.note_output(action, &output, text, &mut passages);
        passages.retain(|passage| !passage.text.trim().is_empty());

        if !output.failed
            && self.todo.observe(&call.name, &call.arguments, text, call.message)
            && action.changes.is_empty()
        {
            return;
        }
        let kind = if action.looks_only { Kind::Look } else { Kind::Deed };
        let record = call.record(kind, output.outcome(action, &errors), errors, passages);
        let succeeded = !output.failed && !output.is_running;
        self.keep(Record { changed, doubts, succeeded, ..record });
    }

    fn note_changes(
        &mut self,
        call: &Open,
        output: &Output,
        passages: &mut Vec<Passage>,
    ) -> (Vec<Path>, Doubts) {
        let mut changed = Vec::new();
        let (action, message) = (&call.action, call.message);
        if let Some(directory) = &action.directory {
            self.files.work_in(directory);
        }
        let is_undone = output.refused || output.failed && (action.is_atomic || action.is_alone);
        // A command that failed or was cut short may have got part of the way.
        let may_have_run = action.is_command && !(output.refused && action.is_alone);
        let mut doubts = if may_have_run { action.doubts.clone() } else { Doubts::default() };
        for change in &action.changes {
            if is_undone {
                doubts.add((may_have_run && !action.is_atomic).then(|| change.path.clone()));
                passages.push(Passage::new(Source::Typed, message, &change.added, None));
                continue;
            }
            let path = self.files.change(change, message);
            let lookalikes = self.files.lookalikes(&path);
            if !lookalikes.is_empty() {
                doubts.add(lookalikes);
                doubts.settle();
            }
            changed.push(Arc::clone(&path));
            passages.push(Passage::new(
                Source::Removed(Arc::clone(&path)),
                message,
                &change.removed,
                None,
            ));
            passages.push(Passage::new(Source::Written(path), message, &change.added, None));
        }
        if !output.failed {
            changed.extend(action.ran.iter().flat_map(|script| self.files.run(script, message)));
        }
        (changed, doubts)
    }

    fn note_output(
        &mut self,
        action: &Action,
        output: &Output,
        whole: &str,
        passages: &mut Vec<Passage>,
    ) {
        let passage =
            |source, text: &str, first_line| Passage::new(source, self.len, text, first_line);
        match action.shown.as_ref().filter(|_| !output.failed) {
            Some(shown) => {
                let path = self.files.resolve(&shown.path);
                let source =
                    if action.read.is_empty() { Source::Matched(path) } else { Source::Read(path) };
                let first_line = shown.first_line.filter(|_| !Output::is_shortened(whole));
                passages.push(passage(source, &output.body, first_line));
            }
            None if output.is_records => {
                passages.push(passage(Source::Records, &output.body, None))
            }
            None if action.looks_only || action.changes.is_empty() && !action.is_command => {
                let (matches, rest) = split_matches(&output.body);
                let matched = |(path, text): (&str, String)| {
                    passage(Source::Matched(self.files.resolve(path)), &text, None)
                };
                passages.extend(matches.into_iter().map(matched));
                passages.push(passage(Source::Output, &rest, None));
            }
            None => passages.push(passage(Source::Output, &output.body, None)),
        }
        if !output.failed {
            action.read.iter().for_each(|path| self.files.read(path, self.len));
        }
    }

    fn keep(&mut self, record: Record) {
        self.record_bytes += record.bytes();
        self.records.push_back(Arc::new(record));
        while self.records.len() > MAX_RECORDS || self.record_bytes > MAX_RECORD_BYTES {
            self.record_bytes -= self.records.pop_front().map_or(0, |oldest| oldest.bytes());
        }
    }
}

impl Open {
    fn record(
        &self,
        kind: Kind,
        outcome: String,
        errors: Vec<String>,
        passages: Vec<Passage>,
    ) -> Record {
        let label = self.action.label.clone();
        Record {
            message: self.message,
            step: self.step,
            kind,
            label,
            key: self.action.key,
            outcome,
            succeeded: false,
            errors,
            changed: Vec::new(),
            doubts: Doubts::default(),
            passages,
        }
    }
}

/// A search's `path:12:text` lines under their files, and its other lines.
fn split_matches(output: &str) -> (Vec<(&str, String)>, String) {
    const MAX_FILES: usize = 40;
    let (mut files, mut rest): (Vec<(&str, String)>, String) = Default::default();
    for line in output.lines() {
        let found = line.match_indices([':', '-']).take(12).find(|(at, _)| {
            let has_extension =
                || line[..*at].rsplit('/').next().is_some_and(|name| name.contains('.'));
            split_number(&line[at + 1..]).is_some()
                && has_extension()
                && super::action::is_path(&line[..*at])
        });
        let Some((at, _)) = found.filter(|_| files.len() < MAX_FILES) else {
            rest.extend([line, "\n"]);
            continue;
        };
        if files.last().is_none_or(|(path, _)| *path != &line[..at]) {
            files.push((&line[..at], String::new()));
        }
        if let Some((_, text)) = files.last_mut() {
            text.extend([&line[at + 1..], "\n"]);
        }
    }
    (files, rest)
}
