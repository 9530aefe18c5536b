//! pi's sessions: a header, then a tree of entries. OpenClaw writes the same.

pub(super) mod message;
mod resume;
mod tree;

use std::path::{Path, PathBuf};

use super::builder::Builder;
use super::file::{File, keyword, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::resume::Resume;
use super::sessions::{Found, Machine, names};
use super::unknown;
use crate::error::Error;
use crate::json::{Node, Object};

#[derive(Debug)]
pub(super) struct Pi;

impl LogFormat for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn title(&self) -> &'static str {
        "pi"
    }

    fn owns(&self, file: &File) -> bool {
        file.has_event(|kind, entry| match kind {
            "session" => entry.get("id").is_some() && entry.get("cwd").is_some(),
            "message" => {
                entry.object("message").is_some()
                    && entry.fields().any(|(key, _)| key == "parentId")
            }
            _ => false,
        })
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let entries = objects(&file.records);
        let add = |builder: &mut Builder, json: Option<&str>| match json.map(Node::trusted) {
            Some(sent) => message::add(builder, &sent.object().unwrap_or_default()),
            None => Ok(()),
        };
        let all = file.build(&file.records, 0..entries.len(), |builder, entry| {
            unknown::check_record(&entry.string("type").unwrap_or_default())?;
            let message = tree::message_of(entry);
            if message.is_none() && entry.object("message").is_some_and(|m| m.get("role").is_some())
            {
                return Err(unknown::not_known("pi", "entry", &keyword(entry, "type")));
            }
            add(builder, message.as_deref())
        })?;
        let branch = tree::branch(&entries);
        let (positions, messages): (Vec<_>, Vec<_>) =
            tree::context(&entries, &branch).into_iter().unzip();
        let mut messages = messages.iter().map(String::as_str);
        let live =
            file.build(&file.records, positions, |builder, _| add(builder, messages.next()))?;

        let compactions = (0..entries.len()).filter(|at| says(&entries[*at], "type", "compaction"));
        let settings = settings(branch.iter().map(|at| &entries[*at]));
        Ok(Contents::of(all, live, &Vec::from_iter(compactions), settings))
    }

    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        // Two folders can share a name there.
        let is_its = |log: &PathBuf| machine.starts_with(log, |head| names(head, "cwd", folder));
        let logs = machine.logs(&sessions_folder(folder, machine), 1);
        logs.into_iter().filter(is_its).map(Found::File).collect()
    }

    fn resume(&self) -> Option<&dyn Resume> {
        Some(self)
    }
}

fn sessions_folder(folder: &Path, machine: &dyn Machine) -> PathBuf {
    machine.variable("PI_CODING_AGENT_SESSION_DIR").unwrap_or_else(|| {
        let path = folder.to_string_lossy();
        let name = path.strip_prefix(['/', '\\']).unwrap_or(&path).replace(['/', '\\', ':'], "-");
        let root = machine.folder("PI_CODING_AGENT_DIR", ".pi/agent");
        root.join("sessions").join(format!("--{name}--"))
    })
}

/// Each system message changes some sections of the prompt, and some of the tools.
fn settings<'a>(branch: impl Iterator<Item = &'a Object<'a>>) -> Settings {
    let mut settings = Settings::default();
    let (mut sections, mut tools): (Vec<(String, Node)>, Vec<Node>) = Default::default();
    let name_of = |tool: &Node| Some(tool.object()?.string("name")?.into_owned());
    for entry in branch {
        let message = entry.object("message").unwrap_or_default();
        settings.set_model(entry.get("modelId").or(message.get("model")));
        if !says(&message, "role", "system") {
            continue;
        }
        settings.add_instructions(&message.string("content").unwrap_or_default());
        for (name, text) in message.object("sections").unwrap_or_default().fields() {
            match sections.iter_mut().find(|(own, _)| own == name) {
                Some((_, own)) => *own = text,
                None => sections.push((name.into(), text)),
            }
        }
        let added = message.items("toolsAdded");
        let gone = Vec::from_iter(message.items("toolsRemoved").iter().chain(&added).map(name_of));
        tools.retain(|tool| !gone.contains(&name_of(tool)));
        tools.extend(added);
    }
    for (_, text) in sections {
        settings.add_instructions(&text.string().unwrap_or_default());
    }
    tools.into_iter().for_each(|tool| settings.add_function(tool));
    settings
}
