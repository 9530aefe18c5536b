//! What a shell script does to files. Only a short list of forms has an effect, and each effect comes
//! with what it would take to prove it.

use super::action::{Action, Change, ChangeKind, Shown, is_path};
use super::effect::{Proof, ShellProof};
use super::shell::{self, Command, Joint};
use super::{patch, reach, script};
use crate::ledger::observe::record::Numbering;

/// Programs that print a file, and those that only look around or filter.
const PRINTERS: [&str; 9] = ["cat", "nl", "head", "tail", "sed", "less", "more", "bat", "awk"];
const SEARCHERS: [&str; 4] = ["grep", "egrep", "rg", "ag"];
const HARMLESS: [&str; 13] = [
    "ls", "find", "tree", "wc", "sort", "uniq", "cut", "pwd", "echo", "printf", "true", "cd",
    "diff",
];
/// Programs that name themselves in a complaint whenever they fail.
const COMPLAINING: [&str; 13] = [
    "cd", "mkdir", "touch", "chmod", "rm", "mv", "cp", "cat", "nl", "head", "sed", "echo", "printf",
];
/// After these, a later command may not run, or may not mean what it says.
const DERAILING: [&str; 10] =
    ["exit", "return", "exec", "eval", "source", ".", "trap", "alias", "kill", "logout"];
const MOVING: [&str; 3] = ["cd", "pushd", "popd"];
/// Words that mark a command as changing more than files in the work tree. They only raise its rank.
const OUTWARD: &str = "push commit merge tag checkout switch stash install publish deploy release apply migrate send comment psql mysql ssh scp kubectl terraform";
const SENDS_DATA: [&str; 8] = ["-d", "--data", "--json", "-F", "POST", "PUT", "PATCH", "DELETE"];

/// What is known of the shell at one point of a script.
#[derive(Default)]
struct Shell {
    directory: Option<String>,
    /// Whether it may be in another directory than that.
    is_lost: bool,
    is_derailed: bool,
    /// Whether a failure may have ended it, as after `set -e`.
    stops_on_failure: bool,
}

pub(crate) fn read(script: &str, directory: Option<&str>) -> Action {
    let commands = shell::parse(script);
    let mut action = Action { is_command: true, looks_only: true, ..Action::default() };
    let mut shell = Shell { directory: directory.map(str::to_owned), ..Shell::default() };
    let mut stored = Vec::new();
    let mut chains = commands.chunk_by(|_, next| next.joint != Joint::Then).peekable();
    while let Some(chain) = chains.next() {
        let is_detached = chain.iter().any(|command| command.is_detached);
        action.is_detached |= is_detached;
        let ends_well = chains.peek().is_none() && chain.iter().all(|c| c.joint != Joint::Or);
        let (mut runs, mut is_unsure_move) = (!shell.stops_on_failure, false);
        let mut programs = Vec::new();
        for (at, command) in chain.iter().enumerate() {
            let (program, arguments) = program_of(&command.words);
            let feeds_pipe = chain.get(at + 1).is_some_and(|next| next.joint == Joint::Pipe);
            runs &= command.joint != Joint::Or;
            shell.is_lost |=
                command.joint == Joint::Or && (is_unsure_move || programs.contains(&"cd"));
            programs.extend(command.words.first().map(String::as_str).into_iter().chain([program]));
            programs.dedup();
            let is_plain = !is_detached && !shell.is_derailed && !shell.is_lost;
            let proof = Proof::Shell(ShellProof {
                by_status: is_plain && ends_well && !feeds_pipe,
                by_silence: is_plain && runs && !command.hides_errors,
                programs: programs.iter().take(16).map(|name| format!("{name}: ")).collect(),
            });
            stored.extend(note(command, script, &shell, proof, &mut action));
            if program == "cd" {
                let is_apart = is_detached || feeds_pipe || command.joint == Joint::Pipe;
                shell.move_to(arguments, is_apart);
                is_unsure_move |= !runs || command.hides_errors;
                action.directory = shell.directory.clone().filter(|_| !shell.is_lost);
            }
            shell.pass(command);
            runs &= feeds_pipe || COMPLAINING.contains(&program) && !command.hides_errors;
            runs &= programs.len() < 16;
        }
        shell.is_lost |= is_unsure_move;
    }
    let is_source = |c: &&Command| c.joint != Joint::Pipe && program_of(&c.words).0 != "cd";
    action.shown.take_if(|_| commands.iter().filter(is_source).count() != 1 || !action.looks_only);
    let mut copied = 0;
    for document in stored {
        action.typed.push_str(script.get(copied..document.start).unwrap_or(""));
        copied = document.end;
    }
    action.typed.push_str(&script[copied..]);
    let written = script::written_files(&action.typed).into_iter();
    action.changes.extend(written.map(|path| Change::of(shell.path(&path), ChangeKind::Touched)));
    action
}

impl Shell {
    fn move_to(&mut self, arguments: &[String], is_apart: bool) {
        match arguments {
            [to] if !is_apart && !to.starts_with('-') && !to.contains(['$', '`', '*', '\\']) => {
                self.is_lost &= !to.starts_with('/');
                self.directory = Some(self.path(to));
            }
            _ => (self.directory, self.is_lost) = (None, true),
        }
    }

    /// Takes note of what `command` may do to the shell itself.
    fn pass(&mut self, command: &Command) {
        let own = program_of(&command.words).0;
        let inner = command.inner.iter().filter(|_| command.shares_shell);
        for (program, is_inner) in inner.map(|w| (program_of(w).0, true)).chain([(own, false)]) {
            self.is_derailed |= DERAILING.contains(&program);
            self.stops_on_failure |= program == "set";
            if MOVING.contains(&program) && (is_inner || program != "cd") {
                (self.directory, self.is_lost) = (None, true);
            }
        }
    }

    fn path(&self, path: &str) -> String {
        let path = path.trim_start_matches("./");
        match &self.directory {
            Some(directory) if !path.starts_with(['/', '~']) => {
                format!("{}/{path}", directory.trim_end_matches('/'))
            }
            _ => path.to_owned(),
        }
    }
}

/// Adds one command to `action`. Gives the place of its here-document, if that went into a file.
fn note(
    command: &Command,
    script: &str,
    shell: &Shell,
    proof: Proof,
    action: &mut Action,
) -> Option<std::ops::Range<usize>> {
    let (program, arguments) = program_of(&command.words);
    let files = operands(program, arguments).filter(|word| is_path(word));
    let files = Vec::from_iter(files.map(|word| shell.path(word)));
    let document = command.document.clone().map_or("", |span| &script[span]);
    let changes = changes(command, document, shell, &proof);
    let is_stored = changes.iter().any(|change| !change.added.is_empty());
    match is_stored {
        true => action.reach.settle(),
        false => action.reach.add(reach::scopes(program, arguments)),
    }
    for (program, arguments) in command.inner.iter().map(|words| program_of(words)) {
        action.reach.add(reach::scopes(program, arguments));
    }
    let all = || command.inner.iter().chain([&command.words]).filter(|words| !words.is_empty());
    action.looks_only &= changes.is_empty() && all().count() > 0 && all().all(|words| looks(words));
    action.is_outward |= all().any(|words| is_outward(words));

    let prints = PRINTERS.contains(&program) && changes.is_empty() && looks(&command.words);
    let searches = SEARCHERS.contains(&program);
    if prints {
        action.read.extend(files.iter().map(|file| (file.clone(), proof.clone())));
    } else if !searches && changes.is_empty() {
        action.ran.extend(files.iter().cloned());
    }
    let numbering = numbering(program, arguments);
    action.numbers_lines |= numbering == Numbering::Printed && command.joint != Joint::Pipe;
    match (&mut action.shown, &files[..]) {
        // A filter may reword lines, and only some leave their numbers as they were.
        (Some(shown), _) if command.joint == Joint::Pipe => match (program, shown.numbering) {
            ("head", _) => {}
            ("cat" | "nl" | "grep", Numbering::From(1)) if numbering == Numbering::Printed => {
                shown.numbering = numbering;
            }
            ("tail" | "grep" | "sed", Numbering::Printed) if numbering != Numbering::Printed => {}
            ("sed", Numbering::From(1)) if rewords(arguments).is_none() => {
                shown.numbering = numbering
            }
            ("tail" | "grep", _) if numbering != Numbering::Printed => {
                shown.numbering = Numbering::Absent;
            }
            _ => action.shown = None,
        },
        (_, [path])
            if searches
                || prints
                    && !(program == "awk" || program == "sed" && rewords(arguments).is_some()) =>
        {
            action.shown = Some(Shown { path: path.clone(), numbering });
        }
        _ => {}
    }
    action.changes.extend(changes);
    command.document.clone().filter(|_| is_stored)
}

/// The forms that change a file if they succeed.
fn changes(command: &Command, document: &str, shell: &Shell, proof: &Proof) -> Vec<Change> {
    use ChangeKind::*;
    let (program, arguments) = program_of(&command.words);
    let flags = || arguments.iter().filter(|word| word.starts_with('-'));
    let only_flags =
        |letters: &str| flags().all(|flag| flag[1..].chars().all(|c| letters.contains(c)));
    let operands = Vec::from_iter(operands(program, arguments));
    let of =
        |path: &str, kind| Change { proof: proof.clone(), ..Change::of(shell.path(path), kind) };
    let each =
        |kind| operands.iter().filter(|word| is_path(word)).map(|file| of(file, kind)).collect();
    // The target of a copy may be a folder, unless it ends as its source does.
    let ending =
        |path: &str| path.rsplit('/').next()?.rsplit_once('.').map(|(_, end)| end.to_owned());
    let is_file_to_file = |from: &str, to: &str| {
        is_path(from) && is_path(to) && ending(to).is_some() && ending(to) == ending(from)
    };
    let mut changes: Vec<Change> = match (program, &operands[..]) {
        ("sed" | "perl", _) if reach::is_in_place(arguments) => each(Touched),
        ("rm", _) if only_flags("rRv") => each(Deleted),
        ("rm", _) if only_flags("rRfv") => each(Cleared),
        ("cp", [from, to]) if only_flags("fpv") && is_file_to_file(from, to) => {
            vec![of(to, Rewritten)]
        }
        ("mv", [from, to]) if only_flags("fv") && is_file_to_file(from, to) => {
            vec![of(from, Deleted), of(to, Rewritten)]
        }
        ("tee", [to]) if only_flags("a") && is_path(to) => {
            let kind = if flags().next().is_some() { Edited } else { Rewritten };
            vec![Change { added: document.into(), ..of(to, kind) }]
        }
        ("apply_patch", _) => {
            let patch = patch::read(arguments.first().map_or(document, String::as_str));
            // It says little when it fails, so only the status can prove it.
            let proof = match proof.clone() {
                Proof::Shell(proof) => Proof::Shell(ShellProof { by_silence: false, ..proof }),
                other => other,
            };
            let here = |change: Change| Change {
                path: shell.path(&change.path),
                proof: proof.clone(),
                ..change
            };
            patch.into_iter().map(here).collect()
        }
        _ => Vec::new(),
    };
    if let Some((to, appends)) = &command.target {
        let copies = program == "cat" && arguments.is_empty();
        // Appending changes nothing unless something is printed.
        let prints = copies && !document.is_empty() || program == "echo" && flags().count() == 0;
        let kind = [Rewritten, if prints { Edited } else { Touched }][usize::from(*appends)];
        changes.push(Change { added: if copies { document } else { "" }.into(), ..of(to, kind) });
    }
    changes
}

fn is_outward(words: &[String]) -> bool {
    let mut verbs =
        words.iter().take(3).filter_map(|word| word.rsplit('/').next()?.split(['_', '.']).next());
    match program_of(words).0 {
        "curl" | "http" => words.iter().any(|word| SENDS_DATA.contains(&word.as_str())),
        "gh" | "aws" | "gcloud" | "az" => {
            !verbs.any(|verb| ["view", "list", "diff"].contains(&verb))
        }
        _ => !looks(words) && verbs.any(|verb| OUTWARD.split(' ').any(|known| known == verb)),
    }
}

fn looks(words: &[String]) -> bool {
    let (program, arguments) = program_of(words);
    let verb = arguments.first().map_or("", String::as_str);
    let acts = |word: &String| ["-delete", "-exec"].contains(&word.as_str());
    match program {
        "git" => ["diff", "show", "log", "grep", "status", "blame"].contains(&verb),
        "sed" => !reach::is_in_place(arguments),
        "find" => !arguments.iter().any(acts),
        "xargs" => arguments.iter().any(|word| SEARCHERS.contains(&word.as_str())),
        _ => {
            PRINTERS.contains(&program)
                || SEARCHERS.contains(&program)
                || HARMLESS.contains(&program)
        }
    }
}

fn program_of(words: &[String]) -> (&str, &[String]) {
    let is_prefix = |word: &&String| ["sudo", "time", "command"].contains(&word.as_str());
    match words[words.iter().take_while(is_prefix).count()..].split_first() {
        Some((program, arguments)) => {
            (program.trim_start_matches("/usr").trim_start_matches("/bin/"), arguments)
        }
        None => ("", &[]),
    }
}

/// The arguments that are neither options, their counts, nor a pattern or script.
fn operands<'a>(program: &str, arguments: &'a [String]) -> impl Iterator<Item = &'a String> {
    let takes_script = SEARCHERS.contains(&program) || ["sed", "awk", "perl"].contains(&program);
    let is_operand = |word: &&String| {
        !word.is_empty() && !word.starts_with('-') && word.parse::<usize>().is_err()
    };
    arguments.iter().filter(is_operand).skip(usize::from(takes_script))
}

/// The script of a `sed` that does more than print some lines.
fn rewords(arguments: &[String]) -> Option<&String> {
    match arguments {
        [quiet, lines, ..] if quiet == "-n" && lines.ends_with('p') && !lines.contains("s/") => {
            None
        }
        _ => arguments.first(),
    }
}

fn numbering(program: &str, arguments: &[String]) -> Numbering {
    let is_short = |word: &&String| word.starts_with('-') && !word.starts_with("--");
    let numbers = arguments.iter().filter(is_short).any(|flags| flags.contains('n'))
        || arguments.iter().any(|word| word == "--line-number");
    let range = |range: &str| {
        let (first, last) = range.strip_suffix('p')?.split_once(',')?;
        last.parse::<u32>().ok().and(first.parse().ok())
    };
    match (program, arguments) {
        ("cat" | "grep" | "egrep" | "rg" | "ag" | "git", _) if numbers => Numbering::Printed,
        ("nl", [all, ..]) if all == "-ba" => Numbering::Printed,
        ("cat", [_]) | ("head", _) => Numbering::From(1),
        ("sed", [quiet, lines, ..]) if quiet == "-n" => {
            range(lines).map_or(Numbering::Absent, Numbering::From)
        }
        _ => Numbering::Absent,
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
        let one = |path: &str, kind| [(path.to_owned(), kind)];
        assert_eq!(changed("cd /r && sed -i 's/a.b/c/' src/x.rs"), one("/r/src/x.rs", Touched));
        assert_eq!(changed("cat > t.py <<E\nx > y.z\nE\npython t.py"), one("t.py", Rewritten));
        assert_eq!(changed("cat <<'E' > é.py && make\n{😀\nE"), one("é.py", Rewritten));
        assert_eq!(changed("(cd /r && make); rm a.py"), one("a.py", Deleted));
        assert_eq!(changed("cd /r && make 2>&1 | tail; rm a.py"), one("/r/a.py", Deleted));
        assert_eq!(changed("python -c \"open('a.py', 'w').write(s)\""), one("a.py", Touched));
        assert_eq!(changed("grep -n 'a > b.c' x.py 2>/dev/null; git checkout fix/typo"), []);
        assert_eq!(changed("rm -i a.py; echo {😀; if false; then rm b.py; fi"), []);
    }

    #[test]
    fn line_numbers_are_inferred_only_where_certain() {
        let numbering = |command| read(command, None).shown.map(|shown| shown.numbering);
        assert_eq!(numbering("sed -n '40,60p' a.py"), Some(Numbering::From(40)));
        assert_eq!(numbering("nl -ba a.py | sed -n '40,60p'"), Some(Numbering::Printed));
        assert_eq!(numbering("cat a.py | tail -5"), Some(Numbering::Absent));
        for other in ["cat a.py b.py", "make && cat a.py", "sed 's/a/b/' a.py", "cat a.py | sort"] {
            assert_eq!(numbering(other), None, "{other}");
        }
    }
}
