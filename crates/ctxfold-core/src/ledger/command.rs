//! What a shell command does to files, as far as the standard programs show it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::action::{Action, Change, ChangeKind, Shown, is_path};
use super::shell::{self, Simple};
use super::{doubt, patch};
use crate::text::notable_lines::pattern;

/// Programs that print a file, and those that only look around or filter.
const PRINTERS: [&str; 9] = ["cat", "nl", "head", "tail", "sed", "less", "more", "bat", "awk"];
const SEARCHERS: [&str; 4] = ["grep", "egrep", "rg", "ag"];
const HARMLESS: [&str; 11] =
    ["ls", "find", "tree", "wc", "sort", "uniq", "cut", "pwd", "echo", "xargs", "true"];

static WRITES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"open\(.*, *(?:mode=)?['"](?:[wa]|r\+)[bt+]?['"]|\.write_(?:text|bytes)\(|writeFile"#)
});

pub(super) fn read(command: &str, directory: Option<&str>) -> Action {
    let mut action = Action { is_command: true, looks_only: true, ..Action::default() };
    let mut directory = directory.map(str::to_owned);
    let (mut typed, mut copied) = (String::new(), 0);
    let (mut sources, mut programs) = (0, 0);
    for simple in shell::split(command) {
        let changes_before = action.changes.len();
        let (program, arguments) = program_of(&simple);
        if program == "cd" {
            directory = arguments.first().map(|to| within(directory.as_deref(), to));
            action.directory.clone_from(&directory);
            continue;
        }
        let files: Vec<String> = operands(program, arguments)
            .filter(|word| is_path(word))
            .map(|word| within(directory.as_deref(), word))
            .collect();
        let document = simple.document.clone().map_or("", |span| &command[span]);
        let is_stored = note_changes(&simple, document, &files, directory.as_deref(), &mut action);
        programs += 1;
        if is_stored {
            action.doubts.settle();
        } else {
            action.doubts.add(doubt::scopes(program, arguments));
        }
        if let Some(span) = simple.document.clone().filter(|span| is_stored && span.start >= copied)
        {
            typed.push_str(&command[copied..span.start]);
            copied = span.end;
        }

        let prints = PRINTERS.contains(&program) && action.changes.len() == changes_before;
        let searches = SEARCHERS.contains(&program);
        let is_git_query = program == "git"
            && arguments
                .first()
                .is_some_and(|verb| ["diff", "show", "log", "grep"].contains(&verb.as_str()));
        action.looks_only &= action.changes.is_empty()
            && (prints || searches || is_git_query || HARMLESS.contains(&program));
        if prints {
            action.read.extend(files.iter().cloned());
        } else if !searches && action.changes.len() == changes_before {
            action.ran.extend(files.iter().cloned());
        }
        if simple.piped {
            // Any filter but `head` moves lines, so their numbers can no longer be inferred.
            if let Some(shown) = action.shown.as_mut().filter(|_| program != "head") {
                shown.first_line = None;
            }
        } else {
            sources += 1;
            if let ([path], true) = (&files[..], prints || searches) {
                action.shown =
                    Some(Shown { path: path.clone(), first_line: first_line(program, arguments) });
            }
        }
    }
    action.shown.take_if(|_| sources != 1 || !action.looks_only);
    action.is_alone = programs == 1;
    action.typed = typed + &command[copied..];
    let written = script_targets(&action.typed).into_iter();
    action.changes.extend(
        written.map(|path| Change::of(within(directory.as_deref(), &path), ChangeKind::Edited)),
    );
    action
}

/// Notes the files that `simple` changes. True if its here-document went into them.
fn note_changes(
    simple: &Simple,
    document: &str,
    files: &[String],
    directory: Option<&str>,
    action: &mut Action,
) -> bool {
    let (program, arguments) = program_of(simple);
    let has = |flag: &str| arguments.iter().any(|argument| argument.starts_with(flag));
    let verb = arguments.first().map_or("", String::as_str);
    let each = |files: &[String], kind| files.iter().map(|f| Change::of(f.clone(), kind)).collect();
    let mut changes: Vec<Change> = match (program, files) {
        ("sed", _) if has("-i") || has("--in-place") => each(files, ChangeKind::Edited),
        ("perl", _) if has("-i") || has("-pi") => each(files, ChangeKind::Edited),
        ("rm", _) => each(files, ChangeKind::Deleted),
        ("cp", [_, to]) => vec![Change::of(to.clone(), ChangeKind::Rewritten)],
        ("mv", [from, to]) => vec![
            Change::of(from.clone(), ChangeKind::Deleted),
            Change::of(to.clone(), ChangeKind::Rewritten),
        ],
        ("git", _) if ["checkout", "restore"].contains(&verb) => {
            let with_extension =
                |file: &&String| file.rsplit('/').next().is_some_and(|name| name.contains('.'));
            each(
                &files.iter().filter(with_extension).cloned().collect::<Vec<_>>(),
                ChangeKind::Edited,
            )
        }
        _ => Vec::new(),
    };
    let mut is_stored = false;
    if program.contains("patch") || (program == "git" && verb == "apply") {
        let text = if document.is_empty() { verb } else { document };
        changes = patch::read(text);
        changes.iter_mut().for_each(|change| change.path = within(directory, &change.path));
        (is_stored, action.is_atomic) = (!changes.is_empty(), true);
    }
    let teed = files.first().filter(|_| program == "tee").map(|file| (file.clone(), has("-a")));
    let target = simple.target.as_ref().map(|(to, appends)| (within(directory, to), *appends));
    if let Some((path, appends)) = teed.or(target).filter(|(path, _)| is_target(path)) {
        is_stored = ["cat", "tee"].contains(&program);
        let kind = if appends { ChangeKind::Edited } else { ChangeKind::Rewritten };
        let added = if is_stored { document.to_owned() } else { String::new() };
        changes.push(Change { added, ..Change::of(path, kind) });
    }
    action.changes.append(&mut changes);
    is_stored
}

/// What follows `>` is a file, even with characters that would make another word doubtful.
fn is_target(word: &str) -> bool {
    is_path(&word.replace(['[', ']', '(', ')', ' ', ',', '=', '#', '&', '\''], "_"))
}

/// The files that a script opens for writing: those named where it writes, or failing that,
/// any that it assigns to a variable.
pub(super) fn script_targets(script: &str) -> Vec<String> {
    if !WRITES.is_match(script.as_bytes()) {
        return Vec::new();
    }
    let quoted_path = |line: &str| {
        let quoted = line.split(['\'', '"']).skip(1).map(|text| text.trim_end_matches('\\'));
        quoted.into_iter().find(|text| is_path(text) && text.contains('.')).map(str::to_owned)
    };
    let writing = script.lines().filter(|line| WRITES.is_match(line.as_bytes()));
    let named: Vec<String> = writing.filter_map(quoted_path).collect();
    let assigns = |line: &&str| {
        line.split_once('=').is_some_and(|(name, _)| name.contains("path") || name.contains("file"))
    };
    if named.is_empty() {
        script.lines().filter(assigns).filter_map(quoted_path).collect()
    } else {
        named
    }
}

fn program_of(simple: &Simple) -> (&str, &[String]) {
    let is_prefix =
        |word: &String| word.contains('=') || ["sudo", "time", "env"].contains(&word.as_str());
    let words = &simple.words[simple.words.iter().take_while(|word| is_prefix(word)).count()..];
    match words.split_first() {
        Some((program, arguments)) => (program.rsplit('/').next().unwrap_or(program), arguments),
        None => ("", &[]),
    }
}

/// The arguments that are neither options, their counts, nor a pattern or script.
fn operands<'a>(program: &str, arguments: &'a [String]) -> impl Iterator<Item = &'a String> {
    let takes_script = SEARCHERS.contains(&program) || ["sed", "awk", "perl"].contains(&program);
    let is_operand = |word: &&String| !word.starts_with('-') && word.parse::<usize>().is_err();
    arguments.iter().filter(is_operand).skip(usize::from(takes_script))
}

fn first_line(program: &str, arguments: &[String]) -> Option<u32> {
    match (program, arguments) {
        ("cat", [_]) | ("head", _) => Some(1),
        ("sed", [quiet, range, _]) if quiet == "-n" => {
            let (first, last) = range.strip_suffix('p')?.split_once(',')?;
            last.parse::<u32>().ok().and(first.parse().ok())
        }
        _ => None,
    }
}

fn within(directory: Option<&str>, path: &str) -> String {
    let path = path.trim_start_matches("./");
    match directory {
        Some(directory) if !path.starts_with(['/', '~']) => {
            format!("{}/{path}", directory.trim_end_matches('/'))
        }
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(command: &str) -> Vec<(String, ChangeKind)> {
        read(command, None).changes.into_iter().map(|change| (change.path, change.kind)).collect()
    }

    #[test]
    fn writes_are_found_and_reads_are_not_writes() {
        use ChangeKind::*;
        assert_eq!(
            changed("cd /r && sed -i 's/a.b/c/' src/x.rs"),
            [("/r/src/x.rs".into(), Edited)]
        );
        assert_eq!(
            changed("cat > t.py <<E\nx > y.z\nE\npython t.py"),
            [("t.py".into(), Rewritten)]
        );
        assert_eq!(changed("python -c \"open('a.py', 'w').write(s)\""), [("a.py".into(), Edited)]);
        assert_eq!(changed("grep -n 'a > b.c' x.py 2>/dev/null; git checkout fix/typo"), []);
    }

    #[test]
    fn line_numbers_are_inferred_only_where_certain() {
        let first = |command| read(command, None).shown.map(|shown| shown.first_line);
        assert_eq!(first("sed -n '40,60p' a.py"), Some(Some(40)));
        assert_eq!(first("cat a.py | tail -5"), Some(None));
        assert_eq!(first("cat a.py b.py"), None);
        assert_eq!(first("make && cat a.py"), None);
    }
}
