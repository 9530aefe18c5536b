//! A new session that looks as one does after pi has compacted: a compaction, then messages.

use std::path::PathBuf;

use super::{Pi, sessions_folder, tree};
use crate::conversation::History;
use crate::error::Error;
use crate::json::{Node, Object, object, quote};
use crate::transcript::Host;
use crate::transcript::file::{File, objects, says};
use crate::transcript::resume::{NewSession, Resume, SessionStart};
use crate::transcript::sessions::Machine;

/// The entries that hold the user's choices and extensions' state.
const CARRIED: [&str; 3] = ["model_change", "thinking_level_change", "custom"];
const NO_USAGE: &str = concat!(
    r#"{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"totalTokens":0,"#,
    r#""cost":{"input":0,"output":0,"cacheRead":0,"cacheWrite":0,"total":0}}"#,
);

impl Resume for Pi {
    fn host(&self) -> Host {
        Host::Pi
    }

    fn folder(&self, file: &File) -> Option<PathBuf> {
        Some(file.head.string("cwd")?.as_ref().into())
    }

    /// pi declares its prompt and tools afresh in a session that has no system message.
    fn messages(&self, file: &File, _live: &History) -> Vec<String> {
        let entries = objects(&file.records);
        let context = tree::context(&entries, &tree::branch(&entries));
        let messages = context.into_iter().map(|(_, message)| message);
        messages.filter(|message| !says(&fields(message), "role", "system")).collect()
    }

    fn write(
        &self,
        file: &File,
        start: &SessionStart,
        kept: &[String],
        machine: &dyn Machine,
    ) -> Result<NewSession, Error> {
        let old = objects(&file.records);
        let is_carried = |at: &usize| CARRIED.iter().any(|kind| says(&old[*at], "type", kind));
        let carried = tree::branch(&old).into_iter().filter(is_carried);
        let mut entries = Vec::from_iter(carried.map(|at| file.records[at].raw().to_owned()));

        let id_of = |at: usize| quote(&format!("{:08x}", at + 1));
        entries.push(object(&[
            ("type", "\"compaction\""),
            ("summary", &quote(start.fold)),
            // Its own id says that it keeps no earlier entry.
            ("firstKeptEntryId", &id_of(entries.len())),
            ("tokensBefore", &start.tokens_before.to_string()),
            ("fromHook", "true"),
        ]));
        entries.extend(kept.iter().map(|message| kept_entry(message)));

        let (id, time) = (start.uuid(0), start.timestamp());
        let header = object(&[
            ("type", "\"session\""),
            ("version", "3"),
            ("id", &quote(&id)),
            ("timestamp", &quote(&time)),
            ("cwd", &start.folder_as_json()),
        ]);
        let line = |(at, entry): (usize, String)| {
            let parent = at.checked_sub(1).map_or("null".into(), id_of);
            let place = [("id", id_of(at)), ("parentId", parent), ("timestamp", quote(&time))];
            let set =
                |entry: String, (key, value): (_, String)| fields(&entry).with(key, Some(&value));
            Node::trusted(&place.into_iter().fold(entry, set)).compact() + "\n"
        };
        let text = header + "\n" + &String::from_iter(entries.into_iter().enumerate().map(line));
        let name = format!("{}_{id}.jsonl", time.replace([':', '.'], "-"));
        let path = sessions_folder(start.folder, machine).join(name);
        // pi finds a session by its id only if its settings have not moved the folder.
        let command = vec!["pi".into(), "--session".into(), path.to_string_lossy().into()];
        Ok(NewSession { path, text, command })
    }
}

/// A reply's usage is of the old context, and would make pi compact again at once.
fn kept_entry(message: &str) -> String {
    let own = fields(message);
    let message = own.with("usage", own.get("usage").and(Some(NO_USAGE)));
    object(&[("type", "\"message\""), ("message", &message)])
}

fn fields(json: &str) -> Object<'_> {
    Node::trusted(json).object().unwrap_or_default()
}
