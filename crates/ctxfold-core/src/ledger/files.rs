//! The files that the agent changed and read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::action::{Change, ChangeKind};
use super::command::script_targets;

const MAX_FILES: usize = 400;
const MAX_CHANGES: usize = 12;
const MAX_DIRECTORIES: usize = 8;

pub(super) type Path = Arc<str>;

#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    files: BTreeMap<Path, File>,
    /// Where commands were run lately.
    directories: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct File {
    /// The messages that changed it, latest last.
    pub(super) changed: Vec<usize>,
    pub(super) read: Option<usize>,
    /// The last message after which nothing of its earlier content was left.
    pub(super) replaced: usize,
    pub(super) deleted: bool,
    /// Whether it was there before the agent first wrote to it.
    was_there: bool,
    /// The files that it writes when run, if it is a script.
    writes: Vec<String>,
    /// Where commands were being run when it was first named.
    directory: Option<String>,
}

impl File {
    pub(super) fn last_use(&self) -> usize {
        self.changed.last().copied().max(self.read).unwrap_or(0)
    }

    /// A file that the agent read and then edited is its work. One that it wrote from nothing is
    /// often scratch.
    pub(super) fn is_work(&self) -> bool {
        !self.changed.is_empty() && self.was_there
    }

    /// The first change after `message`.
    pub(super) fn changed_after(&self, message: usize) -> Option<usize> {
        self.changed.iter().copied().find(|change| *change > message)
    }
}

impl Files {
    pub(super) fn get(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, &File)> {
        self.files.iter()
    }

    /// The name under which `path` is known: agents give one file both relative and absolute.
    pub(super) fn resolve(&self, path: &str) -> Path {
        let path = path.trim_start_matches("./");
        if let Some((known, _)) = self.files.get_key_value(path) {
            return Arc::clone(known);
        }
        let mut same =
            self.namesakes(path).filter(|(_, is_apart)| !is_apart).map(|(known, _)| known);
        match (same.next(), same.next()) {
            (Some(known), None) => Arc::clone(known),
            _ => path.into(),
        }
    }

    /// The known files that `path` is the relative or absolute form of, and for each whether the
    /// relative form was used in an unrelated directory.
    fn namesakes<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a Path, bool)> {
        let compare = move |long: &str, short: &str, used_in: Option<&String>| {
            let directory = long.strip_suffix(short)?.strip_suffix('/')?;
            let is_known = || self.directories.iter().any(|known| known == directory);
            let is_apart = used_in.is_some_and(|used_in| {
                let (one, other) = (format!("{used_in}/"), format!("{directory}/"));
                one.starts_with('/') && !one.starts_with(&other) && !other.starts_with(&one)
            });
            (long.starts_with('/') && (short.contains('/') || is_known())).then_some(is_apart)
        };
        self.files.iter().filter_map(move |(known, file)| {
            let is_apart = compare(known, path, self.directories.first())
                .or_else(|| compare(path, known, file.directory.as_ref()))?;
            Some((known, is_apart))
        })
    }

    /// The files that may be `path` after all, since not every shell stays where `cd` left it.
    pub(super) fn lookalikes(&self, path: &str) -> Vec<String> {
        self.namesakes(path).map(|(known, _)| known.to_string()).collect()
    }

    pub(super) fn work_in(&mut self, directory: &str) {
        self.directories.retain(|known| known != directory.trim_end_matches('/'));
        self.directories.insert(0, directory.trim_end_matches('/').into());
        self.directories.truncate(MAX_DIRECTORIES);
    }

    pub(super) fn read(&mut self, path: &str, message: usize) {
        let file = self.entry(self.resolve(path));
        file.was_there |= file.changed.is_empty();
        (file.read, file.deleted) = (Some(message), false);
    }

    pub(super) fn change(&mut self, change: &Change, message: usize) -> Path {
        let path = self.resolve(&change.path);
        let file = self.entry(Arc::clone(&path));
        file.was_there |= file.changed.is_empty() && change.kind == ChangeKind::Edited;
        if file.changed.last() != Some(&message) {
            file.changed.push(message);
        }
        if file.changed.len() > MAX_CHANGES {
            file.changed.remove(0);
        }
        file.deleted = change.kind == ChangeKind::Deleted;
        if change.kind != ChangeKind::Edited {
            file.replaced = message;
            file.writes = script_targets(&change.added);
            file.writes.truncate(MAX_CHANGES);
        }
        path
    }

    /// Running a script that the agent wrote changes the known files that it writes.
    pub(super) fn run(&mut self, path: &str, message: usize) -> Vec<Path> {
        let script = self.get(&self.resolve(path));
        let mut targets = script.map(|script| script.writes.clone()).unwrap_or_default();
        targets.retain(|target| self.get(&self.resolve(target)).is_some());
        let edits = targets.into_iter().map(|target| Change::of(target, ChangeKind::Edited));
        edits.map(|edit| self.change(&edit, message)).collect()
    }

    fn entry(&mut self, path: Path) -> &mut File {
        if self.files.len() >= MAX_FILES && !self.files.contains_key(&path) {
            let worth = |file: &File| (!file.changed.is_empty(), file.last_use());
            let least = self
                .files
                .iter()
                .min_by_key(|(_, file)| worth(file))
                .map(|(path, _)| Arc::clone(path));
            least.map(|least| self.files.remove(&least));
        }
        let directory = self.directories.first();
        self.files
            .entry(path)
            .or_insert_with(|| File { directory: directory.cloned(), ..File::default() })
    }
}
