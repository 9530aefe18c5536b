//! The sessions that were held in a folder: ours in the store, and those in the agents' own logs.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ctxfold::Store;
use ctxfold::internal::overview;
use md5::{Digest, Md5};
use serde_json::Value;
use walkdir::WalkDir;

use crate::agents::folder as agent_folder;
use crate::failure::Failure;

/// Codex's first line holds its instructions too.
const FIRST_LINE_BYTES: u64 = 1 << 20;
/// Claude Code shortens a longer name for a project's folder, and adds a hash.
const CLAUDE_NAME_CHARS: usize = 200;

/// Where a session is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Session {
    Stored { handle: String },
    Log(PathBuf),
}

/// Those of `folder`, the one that was used last first.
pub(crate) async fn held_in(
    folder: &Path,
    store: Option<&dyn Store>,
) -> Result<Vec<Session>, Failure> {
    let folder = folder.canonicalize().map_err(|why| Failure::at(folder, why))?;
    let logs =
        claude_logs(&folder).into_iter().chain(codex_logs(&folder)).chain(kimi_logs(&folder));
    let mut all = Vec::from_iter(logs.filter_map(|log| Some((changed(&log)?, Session::Log(log)))));
    if let Some(store) = store {
        let here = overview(store)
            .await?
            .into_iter()
            .filter(|one| one.origin.folder.as_deref() == folder.to_str());
        all.extend(
            here.map(|one| (one.listing.updated, Session::Stored { handle: one.listing.name })),
        );
    }
    all.sort();
    Ok(all.into_iter().rev().map(|(_, session)| session).collect())
}

/// When a file was last written to, unless it is empty.
pub(crate) fn changed(file: &Path) -> Option<SystemTime> {
    file.metadata().ok().filter(|found| found.len() > 0)?.modified().ok()
}

/// Sub-agents have logs of their own, which are left out.
fn claude_logs(folder: &Path) -> Vec<PathBuf> {
    let text = folder.to_string_lossy();
    let plain = |unit: u16| {
        u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
    };
    let name = String::from_iter(text.encode_utf16().map(plain));
    let is_its = |project: &PathBuf| {
        let own = project.file_name().unwrap_or_default().to_string_lossy();
        own == name || name.len() > CLAUDE_NAME_CHARS && own.starts_with(&name[..CLAUDE_NAME_CHARS])
    };
    let projects =
        within(&agent_folder("CLAUDE_CONFIG_DIR", ".claude").join("projects"), 1).filter(is_its);
    let is_main = |log: &PathBuf| {
        is_lines(log)
            && !log.file_name().unwrap_or_default().to_string_lossy().starts_with("agent-")
    };
    projects.flat_map(|project| within(&project, 1)).filter(is_main).collect()
}

fn codex_logs(folder: &Path) -> Vec<PathBuf> {
    let is_its = |log: &PathBuf| {
        let line = File::open(log)
            .ok()
            .and_then(|file| BufReader::new(file.take(FIRST_LINE_BYTES)).lines().next()?.ok());
        let record: Value =
            line.and_then(|line| serde_json::from_str(&line).ok()).unwrap_or_default();
        record["payload"]["cwd"].as_str().map(Path::new) == Some(folder)
            && record["payload"]["source"].get("subagent").is_none()
    };
    within(&agent_folder("CODEX_HOME", ".codex").join("sessions"), 4)
        .filter(|log| is_lines(log))
        .filter(is_its)
        .collect()
}

fn kimi_logs(folder: &Path) -> Vec<PathBuf> {
    let name = String::from_iter(
        Md5::digest(folder.to_string_lossy().as_bytes()).iter().map(|byte| format!("{byte:02x}")),
    );
    let sessions = within(&agent_folder("KIMI_SHARE_DIR", ".kimi").join("sessions").join(name), 1);
    sessions.map(|session| session.join("context.jsonl")).collect()
}

fn within(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    WalkDir::new(folder)
        .min_depth(1)
        .max_depth(depth)
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path())
}

fn is_lines(file: &Path) -> bool {
    file.extension().is_some_and(|end| end == "jsonl")
}
