//! A new log that looks as one does after Claude Code has compacted: a boundary, then a summary.

use std::path::PathBuf;

use super::{ClaudeCode, projects};
use crate::conversation::History;
use crate::error::Error;
use crate::json::{Node, object, quote};
use crate::transcript::Host;
use crate::transcript::file::File;
use crate::transcript::resume::{NewSession, Resume, SessionStart};
use crate::transcript::sessions::Machine;
use crate::wire::{Format, Message};

/// A log that ends in the user's role is taken for a request that got no reply, and Claude Code makes
/// one up, unless it ends as a command's lines do.
const COMMAND: [&str; 2] = [
    "<local-command-caveat>The user ran a command here. It needs no reply.</local-command-caveat>",
    "<local-command-stdout>Compacted by ctxfold</local-command-stdout>",
];

impl Resume for ClaudeCode {
    fn host(&self) -> Host {
        Host::Claude
    }

    /// Later lines follow the agent's `cd`.
    fn folder(&self, file: &File) -> Option<PathBuf> {
        file.records.iter().find_map(|line| Some(line.object()?.string("cwd")?.as_ref().into()))
    }

    fn messages(&self, _file: &File, live: &History) -> Vec<String> {
        live.since(0).iter().map(|message| message.json().into()).collect()
    }

    /// For Claude Code a fold takes the tail in as text, so only the user's last words are in `kept`.
    fn write(
        &self,
        _file: &File,
        start: &SessionStart,
        kept: &[String],
        machine: &dyn Machine,
    ) -> Result<NewSession, Error> {
        let project = projects::for_new_log(start.folder, machine).ok_or_else(|| {
            Error::Message(format!(
                "cannot tell where Claude Code keeps the sessions of {}, whose path is very long",
                start.folder.display()
            ))
        })?;
        let id = start.uuid(0);
        let metadata =
            object(&[("trigger", "\"manual\""), ("preTokens", &start.tokens_before.to_string())]);
        let fold = Message::user(Format::Anthropic, start.fold);
        // Claude Code knows these only as plain strings.
        let ending = COMMAND.map(|text| object(&[("role", "\"user\""), ("content", &quote(text))]));
        let user = ("type", "\"user\"");
        let mut lines = vec![
            vec![
                ("type", "\"system\""),
                ("subtype", "\"compact_boundary\""),
                ("content", "\"Compacted by ctxfold\""),
                ("compactMetadata", &metadata),
            ],
            vec![user, ("message", fold.json()), ("isCompactSummary", "true")],
        ];
        lines.extend(kept.iter().map(|message| vec![user, ("message", message)]));
        if kept.is_empty() {
            lines.push(vec![user, ("message", &ending[0]), ("isMeta", "true")]);
            lines.extend(ending[1..].iter().map(|message| vec![user, ("message", message)]));
        }

        let (session, folder, time) =
            (quote(&id), start.folder_as_json(), quote(&start.timestamp()));
        let line = |(at, own): (usize, &Vec<(&str, &str)>)| {
            let parent = if at == 0 { "null".into() } else { quote(&start.uuid(at)) };
            let uuid = quote(&start.uuid(at + 1));
            let before = [("parentUuid", &*parent), ("isSidechain", "false")];
            let after =
                [("uuid", &*uuid), ("timestamp", &time), ("cwd", &folder), ("sessionId", &session)];
            Node::trusted(&object(&[&before[..], own, &after].concat())).compact() + "\n"
        };
        Ok(NewSession {
            path: project.join(format!("{id}.jsonl")),
            text: lines.iter().enumerate().map(line).collect(),
            command: vec!["claude".into(), "--resume".into(), id],
        })
    }
}
