//! Kimi CLI's `context.jsonl`: Chat messages among records whose roles start with `_`.

mod entries;

use std::path::Path;

pub use entries::KimiEntry;
use md5::{Digest, Md5};

use super::Record;
use super::sessions::{Found, Machine, hex};
use crate::json::Object;
use crate::wire::envelope::prompt_tokens;

pub(super) const CHECKPOINT: &str = "_checkpoint";
pub(super) const USAGE: &str = "_usage";
pub(super) const SYSTEM_PROMPT: &str = "_system_prompt";

pub(super) fn owns(record: &Record) -> bool {
    [CHECKPOINT, USAGE, SYSTEM_PROMPT].contains(&record.role.as_str())
}

pub(super) fn sessions(folder: &Path, machine: &dyn Machine) -> Vec<Found> {
    let name = hex(&Md5::digest(folder.to_string_lossy().as_bytes()));
    let project = machine.folder("KIMI_SHARE_DIR", ".kimi").join("sessions").join(name);
    machine.within(&project, 1).iter().map(|one| Found::File(one.join("context.jsonl"))).collect()
}

/// Checkpoints and sizes describe a context that compaction has replaced.
pub(super) fn is_outdated_by_fold(record: &Record) -> bool {
    [CHECKPOINT, USAGE].contains(&record.role.as_str())
}

pub(super) fn system_tokens(records: &[Record]) -> usize {
    let prompt = records.iter().rfind(|record| record.role == SYSTEM_PROMPT);
    prompt
        .and_then(|record| Object::parse(&record.json).ok()?.get("content"))
        .map_or(0, prompt_tokens)
}

pub(super) fn checkpoint(id: usize) -> String {
    format!(r#"{{"role":"{CHECKPOINT}","id":{id}}}"#)
}

pub(super) fn usage(tokens: usize) -> String {
    format!(r#"{{"role":"{USAGE}","token_count":{tokens}}}"#)
}
