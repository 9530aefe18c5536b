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
    /// The one that loaders take: the nearest `.env`, in this folder or above it.
    usual: Option<EnvFile>,
    /// Those that only some loaders take.
    others: Vec<EnvFile>,
}

struct EnvFile {
    path: PathBuf,
    values: HashMap<String, String>,
    text: String,
}

impl EnvFiles {
    pub(crate) fn of_command(words: &[OsString]) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let nearest = |start: &Path| {
            start.ancestors().map(|folder| folder.join(".env")).find(|file| file.is_file())
        };
        let is_variant = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with(".env.") && !TEMPLATES.iter().any(|end| name.ends_with(end))
        };
        let beside = here.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let named = values(words, &["--env-file"]).into_iter().map(|(_, file)| here.join(file));
        // Python's loader looks beside the script, wherever that is run from.
        let scripts = words.iter().map(|word| here.join(word)).filter(|file| file.is_file());
        let others =
            beside.filter(is_variant).chain(named).chain(scripts.filter_map(|file| nearest(&file)));
        Self {
            usual: nearest(&here).and_then(EnvFile::read),
            others: others.filter_map(EnvFile::read).collect(),
        }
    }

    /// What a program that loads the usual file finds in this variable.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        variable(name).or_else(|| self.usual.as_ref()?.value(name).cloned())
    }

    /// A file that gives this variable, or may give it, any value but `expected`.
    pub(super) fn disagreeing(&self, name: &str, expected: Option<&str>) -> Option<&Path> {
        let differs = |value: &String| {
            Some(value.trim_end_matches('/')) != expected.map(|url| url.trim_end_matches('/'))
        };
        let disagrees = |file: &&EnvFile| file.value(name).is_some_and(differs) || file.hides(name);
        self.usual.iter().chain(&self.others).find(disagrees).map(|file| &*file.path)
    }
}

impl EnvFile {
    fn read(path: PathBuf) -> Option<Self> {
        // A pipe, as some password managers make, can be read only once, and that is the command's.
        let bytes = path.is_file().then(|| std::fs::read(&path))?.ok()?;
        let text =
            decode_text(bytes.clone()).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Some(Self {
            path,
            values: dotenvy::from_read_iter(text.as_bytes()).flatten().collect(),
            text,
        })
    }

    fn value(&self, name: &str) -> Option<&String> {
        self.values.get(name).filter(|value| !value.trim().is_empty())
    }

    /// Whether a line sets the variable in a way that only a more lenient loader can parse.
    fn hides(&self, name: &str) -> bool {
        let sets = |line: &str| {
            line.split(['=', ':']).next().is_some_and(|start| {
                start.split_whitespace().eq([name]) || start.split_whitespace().eq(["export", name])
            })
        };
        !self.values.contains_key(name) && self.text.lines().any(sets)
    }
}
