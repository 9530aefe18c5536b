//! Kimi Code's `wire.jsonl`: the operations that it has applied to one agent's context.

mod context;
mod record;

use std::path::Path;

use sha2::{Digest, Sha256};

use super::file::{File, objects, says};
use super::formats::LogFormat;
use super::log::{Contents, Settings};
use super::sessions::{Found, Machine, hex, name_of};
use crate::error::Error;
use crate::json::Object;

/// A folder's sessions are under its name and this many bytes of its path's hash.
const HASH_BYTES: usize = 6;

#[derive(Debug)]
pub(super) struct KimiCode;

impl LogFormat for KimiCode {
    fn name(&self) -> &'static str {
        "kimi-code"
    }

    fn title(&self) -> &'static str {
        "Kimi Code"
    }

    fn owns(&self, file: &File) -> bool {
        says(&file.head, "type", "metadata") && file.head.get("protocol_version").is_some()
            || file.mentions("\"context.append_message\"")
                && file.has_event(|kind, _| kind == "context.append_message")
    }

    fn read(&self, file: &File) -> Result<Contents, Error> {
        let records = objects(&file.records);
        let all = file.build(&file.records, 0..records.len(), record::add)?;
        let live = file.build(&file.records, context::at_end(&records), record::add)?;
        let compactions = (0..records.len()).filter(|at| context::is_compaction(&records[*at]));
        Ok(Contents::of(all, live, &Vec::from_iter(compactions), settings(&records)))
    }

    fn sessions(&self, folder: &Path, machine: &dyn Machine) -> Vec<Found> {
        let path = folder.to_string_lossy().replace('\\', "/");
        let end = format!("_{}", hex(&Sha256::digest(path.trim_end_matches('/'))[..HASH_BYTES]));
        let root = machine.folder("KIMI_CODE_HOME", ".kimi-code").join("sessions");
        let projects = machine.within(&root, 1).into_iter().filter(|p| name_of(p).ends_with(&end));
        let sessions = projects.flat_map(|project| machine.within(&project, 1));
        sessions.map(|session| Found::File(session.join("agents/main/wire.jsonl"))).collect()
    }
}

fn settings(records: &[Object]) -> Settings {
    let mut settings = Settings::default();
    let last = |kind| records.iter().rfind(|record| says(record, "type", kind));
    settings.set_model(last("llm.request").and_then(|request| request.get("model")));
    let prompt = records.iter().rev().find_map(|record| record.string("systemPrompt"));
    settings.add_instructions(&prompt.unwrap_or_default());
    let tools = last("llm.tools_snapshot").map(|snapshot| snapshot.items("tools"));
    tools.into_iter().flatten().for_each(|tool| settings.add_function(tool));
    settings
}
