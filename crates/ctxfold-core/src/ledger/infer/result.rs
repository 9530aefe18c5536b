//! The record of one call and its result: what it did to files, and which text came from where.

use std::sync::Arc;

use super::action::{Action, ChangeKind};
use super::files::Files;
use super::output::{Outcome, Output};
use crate::ledger::observe::record::{Kind, Numbering, Passage, Record, Source, split_number};

const MAX_MATCHED_FILES: usize = 40;

/// A call that waits for its result. One that was made in text has no id.
#[derive(Debug, Default)]
pub(crate) struct OpenCall {
    pub(crate) id: Option<String>,
    pub(crate) message: usize,
    pub(crate) step: usize,
    pub(crate) name: String,
    pub(crate) arguments: String,
    pub(crate) action: Action,
}

impl OpenCall {
    /// Its record with what was typed, and nothing of a result.
    pub(crate) fn record(&self, outcome: Outcome) -> Record {
        let action = &self.action;
        let kind = match (action.looks_only, action.is_outward) {
            (true, _) => Kind::Look,
            (false, true) if !outcome.may_be_failure() => Kind::SideEffect,
            (false, _) => Kind::Work,
        };
        Record {
            label: action.label.clone(),
            // Who was paid, or what was sent, is the point of a side effect.
            brief: if kind == Kind::SideEffect { &action.label } else { &action.brief }.clone(),
            key: action.key,
            outcome,
            passages: vec![Passage::new(Source::Typed, self.message, &action.typed)],
            ..Record::new(self.message, self.step, kind)
        }
    }

    /// Its record with the `output` in message `message`, which `files` take note of.
    pub(crate) fn answered(&self, output: &Output, message: usize, files: &mut Files) -> Record {
        let mut record = self.record(output.outcome);
        record.errors = output.errors(&self.action);
        record.answer = output.answer(&self.action, &record.errors);
        self.note_changes(output, files, &mut record);
        self.note_output(output, message, files, &mut record.passages);
        record.passages.retain(|passage| !passage.text.trim().is_empty());
        record
    }

    fn note_changes(&self, output: &Output, files: &mut Files, record: &mut Record) {
        let (action, message) = (&self.action, self.message);
        if let Some(directory) = &action.directory {
            files.work_in(directory);
        }
        // A command that failed or was cut short may have got part of the way.
        record.reach = action.reach.clone();
        files.may_restore(|path| action.reach.cover(path), message);
        for change in &action.changes {
            let is_proven = change.proof.shows_change(&change.path, output);
            if output.outcome.may_be_failure() && !is_proven {
                record.reach.add(action.is_command.then(|| change.path.clone()));
                record.passages.push(Passage::new(Source::Typed, message, &change.added));
                continue;
            }
            let path =
                files.change(change, message, is_proven && change.kind != ChangeKind::Touched);
            let lookalikes = files.lookalikes(&path);
            if !lookalikes.is_empty() {
                record.reach.add(lookalikes);
                record.reach.settle();
            }
            record.changed.push(Arc::clone(&path));
            record.passages.extend([
                Passage::new(Source::Removed(Arc::clone(&path)), message, &change.removed),
                Passage::new(Source::Written(path), message, &change.added),
            ]);
        }
        if !output.outcome.may_be_failure() {
            record.changed.extend(action.ran.iter().flat_map(|script| files.run(script, message)));
        }
    }

    fn note_output(
        &self,
        output: &Output,
        message: usize,
        files: &mut Files,
        out: &mut Vec<Passage>,
    ) {
        let action = &self.action;
        let passage = |source, text: &str| Passage::new(source, message, text);
        let is_read = action.read.iter().all(|(_, proof)| proof.shows_read(output));
        match action.shown.as_ref().filter(|_| is_read && !output.outcome.may_be_failure()) {
            Some(shown) => {
                let path = files.resolve(&shown.path);
                let source =
                    if action.read.is_empty() { Source::Matched(path) } else { Source::Read(path) };
                let numbering = match shown.numbering {
                    Numbering::From(_) if output.is_shortened => Numbering::Absent,
                    numbering => numbering,
                };
                out.push(passage(source, &output.body).numbered(numbering));
            }
            None if output.is_records => out.push(passage(Source::Records, &output.body)),
            None if action.looks_only && (action.numbers_lines || !action.is_command) => {
                let (matches, rest) = split_matches(&output.body);
                out.extend(matches.into_iter().map(|(path, text)| {
                    passage(Source::Matched(files.resolve(path)), &text)
                        .numbered(Numbering::Printed)
                }));
                out.push(passage(Source::Output, &rest));
            }
            None => out.push(passage(Source::Output, &output.body)),
        }
        let read = action.read.iter().filter(|(_, proof)| proof.shows_read(output));
        read.for_each(|(path, _)| files.read(path, message));
    }
}

/// A search's `path:12:text` lines under their files, and its other lines.
fn split_matches(output: &str) -> (Vec<(&str, String)>, String) {
    let (mut files, mut rest): (Vec<(&str, String)>, String) = Default::default();
    for line in output.lines() {
        let found = line.match_indices([':', '-']).take(12).find(|(at, mark)| {
            let (path, after) = (&line[..*at], &line[at + 1..]);
            let has_extension = || path.rsplit('/').next().is_some_and(|name| name.contains('.'));
            split_number(after).is_some()
                && after.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(mark)
                && has_extension()
                && super::action::is_path(path)
        });
        let Some((at, _)) = found.filter(|_| files.len() < MAX_MATCHED_FILES) else {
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
