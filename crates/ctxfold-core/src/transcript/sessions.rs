//! Where agents keep the sessions that were held in a folder. Each format says where to look, and
//! the caller's [`Machine`] does the looking.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::formats::FORMATS;
use super::kimi;
use crate::json::{Node, Object};

/// What a format may ask of the computer that the agent ran on. None of it changes a file.
pub trait Machine {
    /// The user's home folder.
    fn home(&self) -> PathBuf;

    /// The path in a variable of the environment, unless that is unset or empty.
    fn variable(&self, name: &str) -> Option<PathBuf>;

    /// What is in `folder`, down to this depth. A missing folder has nothing.
    fn within(&self, folder: &Path, depth: usize) -> Vec<PathBuf>;

    /// The JSON value that a file starts with: its first line, or all of a small document.
    fn first_value(&self, file: &Path) -> Option<String>;

    /// What an agent's own command prints when it is run in `folder`, if it is installed and works.
    fn output(&self, command: &Export, folder: &Path) -> Option<String>;
}

/// One session.
#[derive(Debug)]
pub enum Found {
    /// Its log, which may be missing or empty.
    File(PathBuf),
    /// One that the agent prints on request.
    Exported {
        /// For [`export_of`].
        name: String,
        /// When it was last used.
        updated: SystemTime,
    },
}

/// A command of an agent's own that prints what it keeps in a private store.
#[derive(Debug)]
pub struct Export {
    /// Its name on the `PATH`.
    pub program: &'static str,
    /// What follows that.
    pub arguments: Vec<String>,
    /// The variables to set for it.
    pub variables: &'static [(&'static str, &'static str)],
}

/// Every agent's sessions in `folder`, which is an absolute path with no links in it.
pub fn sessions_in(folder: &Path, machine: &dyn Machine) -> Vec<Found> {
    let logs = FORMATS.iter().flat_map(|format| format.sessions(folder, machine));
    logs.chain(kimi::sessions(folder, machine)).collect()
}

/// The command that prints the session called `name`, if that names one in an agent's own store.
pub fn export_of(name: &str) -> Option<Export> {
    FORMATS.iter().find_map(|format| format.export(name))
}

impl dyn Machine + '_ {
    /// The folder that `variable` names, or else `usual` in the home folder.
    pub(super) fn folder(&self, variable: &str, usual: &str) -> PathBuf {
        self.variable(variable).unwrap_or_else(|| self.home().join(usual))
    }

    /// The `.jsonl` files in `folder`, down to this depth.
    pub(super) fn logs(&self, folder: &Path, depth: usize) -> Vec<PathBuf> {
        let mut files = self.within(folder, depth);
        files.retain(|file| file.extension().is_some_and(|end| end == "jsonl"));
        files
    }

    /// Whether `test` holds for the object that `file` starts with.
    pub(super) fn starts_with(&self, file: &Path, test: impl Fn(&Object) -> bool) -> bool {
        let json = self.first_value(file);
        json.as_deref().and_then(|json| Node::if_shallow(json)?.object()).is_some_and(|o| test(&o))
    }
}

/// Whether the field `key` is the path of `folder`.
pub(super) fn names(fields: &Object, key: &str, folder: &Path) -> bool {
    fields.string(key).is_some_and(|path| Path::new(&*path) == folder)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
