//! A project's `.env` files. Their loaders leave a variable as it is once it is set, so setting one
//! without looking at them would override the project's own choice.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ctxfold::internal::decode_text;

use super::{values, variable};

/// `.env.example` and the like are there to be copied, and nothing loads them.
const TEMPLATES: [&str; 4] = ["dist", "example", "sample", "template"];

pub(crate) struct EnvFiles {
    /// The one that loaders take: the user's nearest `.env`, in this folder or above it.
    usual: Option<EnvFile>,
    /// Those that only some loaders take.
    others: Vec<EnvFile>,
}

struct EnvFile {
    path: PathBuf,
    values: HashMap<String, String>,
    /// `None` if it cannot be read.
    text: Option<String>,
}

impl EnvFiles {
    /// Many programs load no `.env` from a folder above theirs. If a key is exported, they work
    /// without it, so such a file is not followed unless `looks_above`.
    pub(super) fn of_command(words: &[OsString], looks_above: bool) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let nearest = |start: &Path| {
            start.ancestors().map(|folder| folder.join(".env")).find(|file| is_no_folder(file))
        };
        let is_variant = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(".env.") && !TEMPLATES.iter().any(|end| name.ends_with(end))
        };
        let beside = here.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let named = values(words, &["--env-file"]).into_iter().map(|(_, file)| here.join(file));
        // Python's loader looks beside the script or in the package, wherever that is run from.
        let scripts = words.iter().map(|word| here.join(word)).filter(|file| file.exists());
        let scripts = scripts.chain([here.clone()]).filter_map(|file| nearest(&file));
        let others = beside.filter(is_variant).chain(named).chain(scripts);
        let is_followed =
            |file: &PathBuf| is_users_own(file) && (looks_above || file.parent() == Some(&here));
        Self {
            usual: nearest(&here).filter(is_followed).map(EnvFile::read),
            others: others.filter(|file| is_no_folder(file)).map(EnvFile::read).collect(),
        }
    }

    /// Adds those of `files` that are there to the ones that the command may load.
    pub(super) fn add_others(&mut self, files: Vec<PathBuf>) {
        self.others.extend(files.into_iter().filter(|file| is_no_folder(file)).map(EnvFile::read));
    }

    /// What a program that loads the usual file finds in this variable.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        variable(name).or_else(|| self.usual.as_ref()?.value(name).cloned())
    }

    /// The file that this variable's value is from, if it is not from the environment.
    pub(super) fn source_of(&self, name: &str) -> Option<&Path> {
        let file = self.usual.as_ref().filter(|file| file.value(name).is_some())?;
        variable(name).is_none().then_some(&file.path)
    }

    /// A file that gives this variable, or may give it, any value but `expected`.
    pub(super) fn disagreeing(&self, name: &str, expected: Option<&str>) -> Option<&Path> {
        let differs = |value: &String| {
            Some(value.trim_end_matches('/')) != expected.map(|url| url.trim_end_matches('/'))
        };
        let disagrees =
            |file: &&EnvFile| file.value(name).is_some_and(differs) || file.is_unclear_on(name);
        self.others.iter().find(disagrees).map(|file| &*file.path)
    }
}

impl EnvFile {
    fn read(path: PathBuf) -> Self {
        // A pipe, as some password managers make, can be read only once, and that is the command's.
        let bytes = path.is_file().then(|| std::fs::read(&path).ok()).flatten();
        let text = bytes.and_then(|bytes| decode_text(bytes).ok());
        let lines = text.as_deref().unwrap_or_default().as_bytes();
        Self { path, values: dotenvy::from_read_iter(lines).flatten().collect(), text }
    }

    fn value(&self, name: &str) -> Option<&String> {
        self.values.get(name).filter(|value| !value.trim().is_empty())
    }

    /// Whether loaders may differ on this variable. They do on `$`, on letter case, and on syntax
    /// that only some of them accept.
    fn is_unclear_on(&self, name: &str) -> bool {
        let is_unclear = |line: &str| {
            let (start, value) = line.split_once(['=', ':']).unwrap_or_default();
            let own = start.trim().trim_start_matches("export ").trim();
            own.eq_ignore_ascii_case(name)
                && (own != name || value.contains('$') || !self.values.contains_key(name))
        };
        self.text.as_ref().is_none_or(|text| text.lines().any(is_unclear))
    }
}

/// A Python environment is often a folder named `.env`.
fn is_no_folder(path: &Path) -> bool {
    path.exists() && !path.is_dir()
}

/// Another account must not choose where this one's key goes.
#[cfg(unix)]
fn is_users_own(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|file| file.uid() == rustix::process::geteuid().as_raw())
}

#[cfg(not(unix))]
fn is_users_own(_path: &Path) -> bool {
    true
}
