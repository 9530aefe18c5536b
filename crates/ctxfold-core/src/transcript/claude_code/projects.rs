//! Where Claude Code keeps the logs of a folder.

use std::path::{Path, PathBuf};

use crate::transcript::sessions::{Found, Machine, name_of};

/// Claude Code shortens a longer name for a project's folder, and adds a hash.
const NAME_CHARS: usize = 200;

/// Sub-agents have logs of their own, which are left out.
pub(super) fn sessions(folder: &Path, machine: &dyn Machine) -> Vec<Found> {
    let logs = existing(folder, machine).into_iter().flat_map(|project| machine.logs(&project, 1));
    logs.filter(|log| !name_of(log).starts_with("agent-")).map(Found::File).collect()
}

/// Where a new log of `folder` goes. `None` if that needs a hash, which only Claude Code can make.
pub(super) fn for_new_log(folder: &Path, machine: &dyn Machine) -> Option<PathBuf> {
    match name(folder) {
        name if name.len() <= NAME_CHARS => Some(root(machine).join(name)),
        _ => <[PathBuf; 1]>::try_from(existing(folder, machine)).ok().map(|[only]| only),
    }
}

fn existing(folder: &Path, machine: &dyn Machine) -> Vec<PathBuf> {
    let name = name(folder);
    let is_its = |project: &PathBuf| {
        let own = name_of(project);
        own == name || name.len() > NAME_CHARS && own.starts_with(&name[..NAME_CHARS])
    };
    machine.within(&root(machine), 1).into_iter().filter(is_its).collect()
}

fn root(machine: &dyn Machine) -> PathBuf {
    machine.folder("CLAUDE_CONFIG_DIR", ".claude").join("projects")
}

fn name(folder: &Path) -> String {
    let plain = |unit: u16| {
        u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from)
    };
    folder.to_string_lossy().encode_utf16().map(plain).collect()
}
