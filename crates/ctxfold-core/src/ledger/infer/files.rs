//! The files that the agent changed and read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::action::{Change, ChangeKind};
use super::script::written_files;

const MAX_FILES: usize = 400;
const MAX_CHANGES: usize = 12;
const MAX_DIRECTORIES: usize = 8;

pub(crate) type Path = Arc<str>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Files {
    files: BTreeMap<Path, File>,
    /// Where commands were run lately.
    directories: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct File {
    /// Its path as the latest call gave it, since two spellings are only likely to be one file.
    pub(crate) spelling: String,
    /// Latest last.
    pub(crate) changed: Vec<Changed>,
    read: Option<usize>,
    /// The last message after which nothing of its earlier content was likely left.
    pub(crate) replaced: usize,
    deleted: bool,
    /// Whether it was there before the agent first wrote to it.
    was_there: bool,
    /// The files that it writes when run, if it is a script.
    writes: Vec<String>,
    /// Where commands were being run when it was first named.
    directory: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Changed {
    pub(crate) message: usize,
    pub(crate) is_certain: bool,
}

impl File {
    pub(crate) fn is_deleted(&self) -> bool {
        self.deleted
    }

    /// A deletion proves only that the file was gone afterwards, so it is no certain change once it is over.
    fn undelete(&mut self) {
        if let Some(last) = self.changed.last_mut().filter(|_| self.deleted) {
            (last.is_certain, self.deleted) = (false, false);
        }
    }

    pub(crate) fn last_use(&self) -> usize {
        self.changed.last().map(|change| change.message).max(self.read).unwrap_or(0)
    }

    /// A file that the agent read and then edited is its work. One that it wrote from nothing is
    /// often scratch.
    pub(crate) fn is_work(&self) -> bool {
        !self.changed.is_empty() && self.was_there
    }

    /// The first change after `message`.
    pub(crate) fn changed_after(&self, message: usize) -> Option<Changed> {
        self.changed.iter().copied().find(|change| change.message > message)
    }
}

impl Files {
    pub(crate) fn get(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Path, &File)> {
        self.files.iter()
    }

    /// The name under which `path` is known: agents give one file both relative and absolute.
    pub(crate) fn resolve(&self, path: &str) -> Path {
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
    pub(crate) fn lookalikes(&self, path: &str) -> Vec<String> {
        self.namesakes(path).map(|(known, _)| known.to_string()).collect()
    }

    pub(crate) fn work_in(&mut self, directory: &str) {
        self.directories.retain(|known| known != directory.trim_end_matches('/'));
        self.directories.insert(0, directory.trim_end_matches('/').into());
        self.directories.truncate(MAX_DIRECTORIES);
    }

    pub(crate) fn read(&mut self, path: &str, message: usize) {
        let file = self.entry(self.resolve(path));
        file.was_there |= file.changed.is_empty();
        if file.changed.is_empty() {
            file.spelling = path.into();
        }
        file.read = Some(message);
        file.undelete();
    }

    pub(crate) fn change(&mut self, change: &Change, message: usize, is_certain: bool) -> Path {
        let path = self.resolve(&change.path);
        let file = self.entry(Arc::clone(&path));
        let keeps_content = matches!(change.kind, ChangeKind::Edited | ChangeKind::Touched);
        file.was_there |= file.changed.is_empty() && keeps_content;
        file.spelling.clone_from(&change.path);
        let is_known = !file.deleted
            && (file.read.is_some() || file.changed.last().is_some_and(|last| last.is_certain));
        let is_certain = is_certain && (is_known || change.kind != ChangeKind::Cleared);
        file.undelete();
        // What follows a deletion in the same call may undo it, so the last word counts.
        file.changed.pop_if(|last| last.message == message);
        file.changed.push(Changed { message, is_certain });
        if file.changed.len() > MAX_CHANGES {
            file.changed.remove(0);
        }
        file.deleted =
            is_certain && matches!(change.kind, ChangeKind::Deleted | ChangeKind::Cleared);
        if !keeps_content {
            file.replaced = message;
            file.writes = written_files(&change.added);
            file.writes.truncate(MAX_CHANGES);
        }
        path
    }

    /// A command that can reach a deleted file may have brought it back.
    pub(crate) fn may_restore(&mut self, reaches: impl Fn(&str) -> bool, message: usize) {
        for (_, file) in self.files.iter_mut().filter(|(path, file)| file.deleted && reaches(path))
        {
            file.undelete();
            file.changed.push(Changed { message, is_certain: false });
        }
    }

    /// Running a script that the agent wrote may change the known files that it writes.
    pub(crate) fn run(&mut self, path: &str, message: usize) -> Vec<Path> {
        let script = self.get(&self.resolve(path));
        let mut targets = script.map(|script| script.writes.clone()).unwrap_or_default();
        targets.retain(|target| self.get(&self.resolve(target)).is_some());
        let edits = targets.into_iter().map(|target| Change::of(target, ChangeKind::Touched));
        edits.map(|edit| self.change(&edit, message, false)).collect()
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
