//! Commands that may change files without showing which or how.

use super::action::is_path;

/// The scope that covers every file.
const TREE: &str = "";
const WILDCARDS: [char; 5] = ['*', '?', '{', '}', '$'];
const FORMATTERS: [&str; 6] = ["format", "black", "isort", "prettier", "yapf", "autopep8"];
const MAX_SCOPES: usize = 32;

/// The files, folders and globs that a call may have changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reach {
    scopes: Vec<String>,
    /// How many of them came before what the call itself wrote.
    settled: usize,
}

impl Reach {
    pub(crate) fn add(&mut self, scopes: impl IntoIterator<Item = String>) {
        self.scopes.extend(scopes);
        if self.scopes.len() > MAX_SCOPES {
            *self = Self { scopes: vec![TREE.into()], settled: 0 };
        }
    }

    /// What the call wrote just now is not in doubt from anything that it did before.
    pub(crate) fn settle(&mut self) {
        self.settled = self.scopes.len();
    }

    pub(crate) fn cover(&self, path: &str) -> bool {
        self.scopes.iter().any(|scope| covers(scope, path))
    }

    pub(crate) fn cover_own_write(&self, path: &str) -> bool {
        self.scopes[self.settled..].iter().any(|scope| covers(scope, path))
    }
}

/// What a program may change, beyond the files that are known to change.
pub(crate) fn scopes(program: &str, arguments: &[String]) -> Vec<String> {
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let has = |flags: &[&str]| words.iter().any(|word| flags.contains(word));
    let in_place = is_in_place(arguments);
    let operands = || words.iter().copied().filter(|word| !word.starts_with('-'));
    let paths = || operands().filter(|word| is_path(word) || word.contains(['*', '/']));
    let formats = |word: &str| {
        word.ends_with("fmt") || word.ends_with("-format") || FORMATTERS.contains(&word)
    };
    let scopes: Vec<&str> = match program {
        _ if has(&["--check", "--dry-run"]) => Vec::new(),
        "git" => git(&words),
        "patch" => vec![TREE],
        "rm" | "mv" | "tee" | "truncate" => {
            operands().filter(|word| !word.starts_with('$')).collect()
        }
        "cp" | "rsync" => operands().next_back().into_iter().collect(),
        "sed" | "perl" if in_place => or_tree(operands().skip(1).collect()),
        "find" | "xargs" if in_place && has(&["sed", "perl"]) || has(&["-delete", "rm"]) => {
            vec![TREE]
        }
        "grep" | "egrep" | "rg" | "ag" | "find" | "xargs" | "ls" | "echo" | "diff" | "wc"
        | "cat" | "mkdir" | "which" => Vec::new(),
        _ if formats(program) || operands().take(2).any(formats) || has(&["--write", "--fix"]) => {
            or_tree(paths().collect())
        }
        _ if has(&["-w", "-i", "--in-place", "--inplace"]) => paths().collect(),
        _ => Vec::new(),
    };
    scopes.into_iter().map(Into::into).collect()
}

pub(crate) fn is_in_place(arguments: &[String]) -> bool {
    let flags = ["-i", "-pi", "-Ei", "-0pi", "--in-place"];
    arguments.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)))
}

fn or_tree(scopes: Vec<&str>) -> Vec<&str> {
    if scopes.is_empty() { vec![TREE] } else { scopes }
}

fn git<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let has = |flags: &[&str]| words.iter().any(|word| flags.contains(word));
    let operands = |words: &[&'a str]| -> Vec<&'a str> {
        words.iter().copied().filter(|word| !word.starts_with('-')).collect()
    };
    match words {
        ["-C" | "-c", _, rest @ ..] | ["--no-pager", rest @ ..] => git(rest),
        ["stash", "list" | "show" | "drop" | "clear", ..]
        | ["checkout" | "switch", "-b" | "-c", _] => Vec::new(),
        ["restore", ..] if has(&["--staged"]) && !has(&["--worktree"]) => Vec::new(),
        ["reset", ..] if has(&["--hard", "--merge", "--keep"]) => vec![TREE],
        ["restore" | "rm" | "mv", rest @ ..] => operands(rest),
        ["checkout", rest @ ..] => match rest.iter().position(|word| *word == "--") {
            Some(at) => or_tree(operands(&rest[at..])),
            None => vec![TREE],
        },
        ["stash" | "switch" | "pull" | "merge" | "rebase" | "apply", ..]
        | ["am" | "cherry-pick" | "revert" | "clean", ..] => vec![TREE],
        _ => Vec::new(),
    }
}

/// Whether `path` may be in `scope`. Either may be relative to a directory that is not known, and
/// of a glob only the folder and the ending are compared.
fn covers(scope: &str, path: &str) -> bool {
    let (folder, ending) = match (scope.find(WILDCARDS), scope.rfind(WILDCARDS)) {
        (Some(first), Some(last)) => (
            scope[..first].rsplit_once('/').map_or("", |(folder, _)| folder),
            if scope.contains(['$', '[']) { "" } else { &scope[last + 1..] },
        ),
        _ => (scope, ""),
    };
    let (within, file) = (components(folder), components(path));
    let is_inside = match (folder.starts_with('/'), path.starts_with('/')) {
        (true, true) => file.starts_with(&within),
        (true, false) => (0..within.len()).any(|at| file.starts_with(&within[at..])),
        (false, _) => (0..file.len()).any(|at| file[at..].starts_with(&within)),
    };
    // A glob may name folders as well as files.
    is_inside && format!("{path}/").contains(&format!("{}/", ending.trim_end_matches('/')))
}

fn components(path: &str) -> Vec<&str> {
    path.split('/').filter(|name| !name.trim_matches(['.', '~']).is_empty()).collect()
}
