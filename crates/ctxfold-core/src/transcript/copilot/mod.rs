//! Copilot CLI's `events.jsonl`: `{type, data}` on each line.

mod event;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::event::Reader;
use super::file::{File, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::sessions::{Found, Machine, names};
use crate::error::Error;
use crate::json::{Node, Object};

#[derive(Debug)]
pub(super) struct Copilot;

impl LogFormat for Copilot {
    fn name(&self) -> &'static str {
        "copilot-cli"
    }

    fn title(&self) -> &'static str {
        "Copilot CLI"
    }

    fn owns(&self, file: &File) -> bool {
        file.has_event(|kind, event| {
            ["session.start", "user.message", "assistant.message"].contains(&kind)
                && event.object("data").is_some()
        })
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let events = objects(&file.records);
        let own = Vec::from_iter((0..events.len()).filter(|at| !is_sub_agents(&events[*at])));
        let build = |order: Vec<usize>| {
            let mut reader = Reader::new(&events);
            file.build(&file.records, order, |builder, event| reader.add(builder, event))
        };
        let compactions = own.iter().copied().filter(|at| is_compaction(&events[*at]));
        let mut contents = Contents::of(
            build(own.clone())?,
            build(context(&events, &own))?,
            &Vec::from_iter(compactions),
            settings(own.iter().map(|at| &events[*at])),
        );
        let since = own.iter().rev().map(|at| &events[*at]).take_while(|e| !is_compaction(e));
        if since.into_iter().any(|event| says(event, "type", "session.truncation")) {
            contents.warnings.push(
                "Copilot CLI left some messages out of its requests, and its log does not say \
                 which, so all of them are read"
                    .into(),
            );
        }
        Ok(contents)
    }

    /// Older versions have a file for each session, and newer ones a folder.
    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        let started_here = |start: &Object| {
            data(start).object("context").is_some_and(|context| names(&context, "cwd", folder))
        };
        let is_its = |log: &PathBuf| machine.starts_with(log, started_here);
        let root = machine.folder("COPILOT_HOME", ".copilot").join("session-state");
        machine.logs(&root, 2).into_iter().filter(is_its).map(Found::File).collect()
    }
}

/// The events that are in the context at the end.
fn context(events: &[Object], own: &[usize]) -> Vec<usize> {
    let (mut live, mut started) = (Vec::new(), None);
    for at in without_rewound(events, own) {
        match events[at].string("type").as_deref() {
            Some("session.context_cleared") => (live, started) = (Vec::new(), None),
            Some("session.compaction_start") => started = Some(live.len()),
            // The agent works on while its summary is written, and what it did meanwhile is kept.
            _ if is_compaction(&events[at]) => {
                let meanwhile = live.split_off(started.take().unwrap_or(live.len()));
                live.retain(|at: &usize| event::is_prompt(&events[*at]));
                live.push(at);
                live.extend(meanwhile);
            }
            _ => live.push(at),
        }
    }
    live
}

fn without_rewound(events: &[Object], own: &[usize]) -> Vec<usize> {
    let mut kept: Vec<usize> = Vec::new();
    for at in own.iter().copied() {
        if !says(&events[at], "type", "session.snapshot_rewind") {
            kept.push(at);
            continue;
        }
        let rewind = data(&events[at]);
        let id_of = |at: &usize| events[*at].string("id").unwrap_or_default();
        match (rewind.get("eventIds"), rewind.string("upToEventId")) {
            (Some(ids), _) => {
                let ids: HashSet<_> = ids.items().into_iter().filter_map(Node::string).collect();
                kept.retain(|at| !ids.contains(&id_of(at)));
            }
            (None, Some(first)) => {
                kept.truncate(kept.iter().position(|at| id_of(at) == first).unwrap_or(kept.len()));
            }
            (None, None) => {}
        }
    }
    kept
}

fn settings<'a>(events: impl Iterator<Item = &'a Object<'a>>) -> Settings {
    let mut settings = Settings::default();
    for event in events {
        let data = data(event);
        match event.string("type").as_deref() {
            Some("session.start") => settings.set_model(data.get("selectedModel")),
            Some("session.model_change") => settings.set_model(data.get("newModel")),
            Some("assistant.message") => settings.set_model(data.get("model")),
            // Each run logs the whole prompt again.
            Some("system.message") if !says(&data, "role", "developer") => {
                settings.instructions = None;
                settings.add_instructions(&data.string("content").unwrap_or_default());
            }
            _ => {}
        }
    }
    settings
}

fn is_sub_agents(event: &Object) -> bool {
    event.get("agentId").is_some() || data(event).get("parentToolCallId").is_some()
}

fn is_compaction(event: &Object) -> bool {
    says(event, "type", "session.compaction_complete") && {
        let data = data(event);
        data.is_true("success") && data.get("summaryContent").is_some()
    }
}

fn data<'a>(event: &Object<'a>) -> Object<'a> {
    event.object("data").unwrap_or_default()
}
