//! What the ledger knows, built one message at a time in bounded space. It depends only on the
//! messages, so one kept up as they arrive equals one built afresh.

use std::collections::VecDeque;
use std::sync::Arc;

use super::infer::action::Action;
use super::infer::files::Files;
use super::infer::governing;
use super::infer::output::{Outcome, Output};
use super::infer::result::OpenCall;
use super::infer::running::Running;
use super::infer::speaker::{self, Origin};
use super::infer::todo::Todo;
use super::observe::inherited::Inherited;
use super::observe::oversized::bounded;
use super::observe::record::{Kind, Passage, Record, Source};
use super::observe::remarks::{RemarkKind, Remarks};
use super::observe::words::{Speaker, Word, Words};
use crate::conversation::answers::answered;
use crate::conversation::passages::plain_name;
use crate::conversation::standing::StandingMessages;
use crate::conversation::{OpeningNotes, fold_text, text_calls, without_excerpts};
use crate::text::tags::{is_agents_text, split_notes};
use crate::text::{fingerprint, one_line};
use crate::wire::part::{Part, plain_text};
use crate::wire::{Format, Message, Role};

/// The ledger looks back over this many calls and remarks, and this much of their text. Older
/// ones would not rank high enough to be shown.
const MAX_RECORDS: usize = 800;
const MAX_RECORD_BYTES: usize = 3 << 20;
const MAX_INSTRUCTIONS: usize = 24;
const MAX_OPEN_CALLS: usize = 256;
/// This many side effects outlast the other calls, if they are small.
const MAX_SIDE_EFFECTS: usize = 200;
const SIDE_EFFECT_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    len: usize,
    pub(crate) step: usize,
    opening_notes: OpeningNotes,
    last_role: Option<Role>,
    /// Whether the last message was the assistant's, with text and no call.
    replied: bool,
    /// Whether this agent was seen to call tools in its text.
    calls_in_text: bool,
    /// Whether the last reply has a call in its text that is marked as one, and has no answer yet.
    has_marked_call: bool,
    /// Whether the last reply to the assistant may have been output. Two in a row settle it.
    was_unsure: bool,
    /// Calls that wait for their results; one made in text has no id.
    open: Vec<Arc<OpenCall>>,
    pub(crate) words: Words,
    /// System messages after the fixed part, with their numbers and what they would repeat.
    instructions: Vec<(usize, u64, Message)>,
    pub(crate) standing: StandingMessages,
    pub(crate) todo: Todo,
    pub(crate) running: Running,
    pub(crate) remarks: Remarks,
    pub(crate) files: Files,
    pub(crate) records: VecDeque<Arc<Record>>,
    record_bytes: usize,
    pub(crate) inherited: Arc<Inherited>,
}

impl Index {
    pub(super) fn new(opening_notes: OpeningNotes) -> Self {
        Self { opening_notes, ..Self::default() }
    }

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
                self.words.add(Word::new(self.len, Speaker::Agent, &message.text()))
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
        let in_text = if has_calls { None } else { speaker::call_in(&text) };
        self.has_marked_call = in_text.as_ref().is_some_and(|call| call.is_marked);
        if let Some(call) = in_text {
            remark = if self.calls_in_text || !call.name.is_empty() { call.before } else { remark };
            self.open_call(None, call.name, &call.arguments, call.action);
        }
        if !remark.trim().is_empty() {
            self.remarks.add(self.len, RemarkKind::Aside, remark);
            let passages = vec![Passage::new(Source::Said, self.len, remark)];
            self.keep(Record { passages, ..Record::new(self.len, self.step, Kind::Remark) });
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
        let in_text =
            self.open.iter().position(|call| call.id.is_none()).map(|at| self.open.remove(at));
        let is_awaited = std::mem::take(&mut self.has_marked_call);
        if message.role() == Role::User {
            let text = plain_text(parts);
            // Each of a reply's calls may have its result in a message of its own.
            let is_further = self.calls_in_text && text_calls::is_wrapped_output(&text);
            let may_be_output = self.last_role == Some(Role::Assistant) || is_awaited || is_further;
            if may_be_output && self.absorb_output_in_text(&text, in_text, is_awaited) {
                return;
            }
        }
        if self.replied {
            self.remarks.close_turn(self.len - 1);
        }
        let name = message.fields().string("name").map(|name| plain_name(&name).into());
        let (number, follows) = (self.len, self.replied.then(|| self.len - 1));
        let word = |text: &str| Word {
            name: name.clone(),
            follows,
            ..Word::new(number, Speaker::User, text)
        };
        // After a reply, an image alone is a request; after a call, it is that call's output.
        if self.replied && parts.iter().all(|part| matches!(part, Part::Media(_))) {
            self.words.add(word(&plain_text(parts)));
        }
        let mut skills = 0;
        for part in parts {
            match part {
                Part::Result(result) => {
                    let call = self.take_open(message.format(), &result.id);
                    let is_skill =
                        call.as_ref().is_some_and(|call| governing::starts_skill(&call.name));
                    skills += usize::from(
                        is_skill && !result.failed && governing::is_receipt(&result.text()),
                    );
                    self.answer(call, &bounded(result.text()), result.failed);
                }
                Part::Text(text) => self.absorb_text(&text.text(), &mut skills, word),
                Part::Document(parts) => match plain_text(parts) {
                    text if is_agents_text(&text) => self.absorb_note(&text),
                    text => self.words.add(word(&text)),
                },
                Part::Media(media) => self.words.add_media(self.len, media),
                _ => {}
            }
        }
    }

    /// A text in the user's role. `skills` were just started, and their texts are yet to come.
    fn absorb_text(&mut self, text: &str, skills: &mut usize, users: impl Fn(&str) -> Word) {
        let text = without_excerpts(self.inherit(text).unwrap_or(text));
        let (own, notes) = match (self.words.is_opening(), self.opening_notes) {
            (true, OpeningNotes::Quoted) => (text, Vec::new()),
            (true, OpeningNotes::Repeated) => (split_notes(text).0, Vec::new()),
            _ => split_notes(text),
        };
        notes.into_iter().for_each(|note| self.absorb_note(note));
        if *skills > 0 && !own.trim().is_empty() && governing::typed_meanwhile(own).is_none() {
            *skills -= 1;
            self.words.add(Word::new(self.len, Speaker::Instructions, own));
        } else if is_agents_text(own) {
            self.absorb_note(own);
        } else {
            self.words.add(users(own));
        }
    }

    fn absorb_note(&mut self, note: &str) {
        self.running.follow(self.len, "", note, false);
        self.words.add(match governing::typed_meanwhile(note) {
            Some(words) => Word::new(self.len, Speaker::Answer, words),
            None if governing::loads_instructions(note) => {
                Word::new(self.len, Speaker::Instructions, note)
            }
            None => Word::new(self.len, Speaker::Note, note),
        });
    }

    /// Takes `text` as the result of a `call` that was made in text, unless it is the user's.
    /// A result that `is_awaited` is never taken for the user's words alone.
    fn absorb_output_in_text(
        &mut self,
        text: &str,
        call: Option<Arc<OpenCall>>,
        is_awaited: bool,
    ) -> bool {
        let was_unsure = std::mem::take(&mut self.was_unsure);
        let origin = match speaker::of(text, call.is_some(), self.calls_in_text) {
            Origin::Unsure if was_unsure || is_awaited => Origin::Output,
            Origin::User if is_awaited => Origin::Unmarked,
            origin => origin,
        };
        let may_be_typed = match origin {
            Origin::Unmarked => true,
            Origin::Output => speaker::may_be_typed(text) || call.is_none() && !self.calls_in_text,
            Origin::User | Origin::Unsure => false,
        };
        if may_be_typed {
            self.words.add(Word::new(self.len, Speaker::Unsure, text));
        }
        self.was_unsure = origin == Origin::Unsure || origin == Origin::Output && may_be_typed;
        match (origin, call) {
            (Origin::Output, call) => {
                self.calls_in_text |= was_unsure || !may_be_typed;
                let (own, notes) = split_notes(text);
                let is_framed = own.starts_with('[');
                self.answer(call, &bounded(if is_framed { own } else { text }.into()), false);
                notes.into_iter().filter(|_| is_framed).for_each(|note| self.absorb_note(note));
            }
            (Origin::Unmarked, Some(call)) => {
                let mut record = call.record(Outcome::Suspect);
                record.answer.push(one_line(text, 80));
                record.passages.push(Passage::new(Source::Output, self.len, text));
                self.keep(record);
            }
            _ => return false,
        }
        true
    }

    /// If `text` starts with an earlier compaction's note, takes that in and gives the rest.
    fn inherit<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (blocks, rest) = fold_text::read(text).filter(|_| self.step == 0)?;
        self.inherited = Arc::new(Inherited::read(&blocks, &mut self.words));
        Some(rest)
    }

    fn open_call(&mut self, id: Option<&str>, name: &str, arguments: &str, action: Action) {
        if let Some(said) = governing::said_in(name, arguments) {
            self.remarks.add(self.len, RemarkKind::Reply, &said);
        }
        let (id, name, arguments) = (id.map(Into::into), name.into(), arguments.into());
        self.open.push(Arc::new(OpenCall {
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
    fn take_open(&mut self, format: Format, id: &str) -> Option<Arc<OpenCall>> {
        let key = |id| format.wire().pairing_key(id);
        let latest = self.open.iter().rfind(|call| call.id.as_deref().map(key) == Some(key(id)))?;
        let of_step = self.open.iter().enumerate().filter(|(_, call)| call.step == latest.step);
        let mut ids = of_step.filter_map(|(at, call)| Some((at, call.id.as_deref()?)));
        let (at, _) = ids.nth(answered(format, id, ids.clone().map(|(_, id)| id))?)?;
        Some(self.open.remove(at))
    }

    /// Records the calls from before `step` as never answered.
    fn abandon(&mut self, step: usize) {
        let abandoned: Vec<_> =
            self.open.extract_if(.., |call| call.step < step || call.id.is_none()).collect();
        for call in abandoned.iter().filter(|call| call.id.is_some()) {
            self.keep(call.record(Outcome::Unanswered));
        }
    }

    fn answer(&mut self, call: Option<Arc<OpenCall>>, text: &str, flagged: bool) {
        let call = call.unwrap_or_else(|| {
            let label = String::from("a tool's output");
            let action = Action { brief: label.clone(), label, ..Action::default() };
            Arc::new(OpenCall { message: self.len, step: self.step, action, ..OpenCall::default() })
        });
        let OpenCall { name, arguments, action, message, .. } = &*call;
        let output = Output::read(text, flagged, action);
        let governing = governing::in_call(name, arguments, action, &output, text);
        let is_answer =
            !flagged && governing.iter().any(|(speaker, _)| *speaker == Speaker::Answer);
        for (speaker, text) in governing {
            let follows = (speaker == Speaker::Answer).then_some(*message);
            let number = if speaker == Speaker::Plan { *message } else { self.len };
            self.words.add(Word { follows, ..Word::new(number, speaker, &text) });
        }
        self.running.follow(
            *message,
            arguments,
            text,
            matches!(output.outcome, Outcome::Exited(_)),
        );
        let has_failed = output.outcome.may_be_failure();
        let is_detached = !has_failed
            && (action.is_detached || arguments.replace(' ', "").contains("background\":true"));
        if output.outcome == Outcome::Running && !action.looks_only || is_detached {
            self.running.start(*message, &action.brief, text);
        } else if governing::asks_an_agent(name) && !has_failed {
            self.remarks.add(self.len, RemarkKind::Report, &output.body);
        }
        let record = call.answered(&output, self.len, &mut self.files);
        let is_todo = !has_failed && self.todo.observe(name, arguments, text, *message);
        if !(is_todo || is_answer && action.is_outward) || !action.changes.is_empty() {
            self.keep(record);
        }
    }

    fn keep(&mut self, record: Record) {
        self.record_bytes += record.bytes();
        self.records.push_back(Arc::new(record));
        while self.records.len() > MAX_RECORDS || self.record_bytes > MAX_RECORD_BYTES {
            let may_go =
                |old: &Arc<Record>| old.kind != Kind::SideEffect || old.bytes() > SIDE_EFFECT_BYTES;
            let oldest = self.records.iter().take(MAX_SIDE_EFFECTS).position(may_go);
            self.record_bytes -=
                self.records.remove(oldest.unwrap_or(0)).map_or(0, |old| old.bytes());
        }
    }
}
