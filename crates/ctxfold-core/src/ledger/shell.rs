//! Splitting a shell command into its simple commands. Nothing is expanded or run, and syntax
//! that is not understood stays part of a word.

use std::iter::Peekable;
use std::ops::Range;
use std::str::CharIndices;

/// A program with its arguments and redirections.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Simple {
    pub(super) words: Vec<String>,
    /// Where its output goes, and whether it is appended.
    pub(super) target: Option<(String, bool)>,
    /// Where in the command its here-document is.
    pub(super) document: Option<Range<usize>>,
    /// Whether it reads the output of the one before.
    pub(super) piped: bool,
}

type Chars<'a> = Peekable<CharIndices<'a>>;

pub(super) fn split(command: &str) -> Vec<Simple> {
    let mut commands = vec![Simple::default()];
    let mut delimiters: Vec<(usize, String)> = Vec::new();
    let mut chars = command.char_indices().peekable();
    while let Some(&(at, next)) = chars.peek() {
        let current = commands.len() - 1;
        match next {
            '\n' | ';' | '|' | '&' | '(' | ')' => {
                chars.next();
                if next == '&' && chars.peek().is_some_and(|(_, c)| *c == '>') {
                    continue;
                }
                let doubled = matches!(next, '|' | '&') && take(&mut chars, next);
                let mut end = at + 1;
                for (owner, delimiter) in delimiters.extract_if(.., |_| next == '\n') {
                    let document;
                    (document, end) = here_document(command, end, &delimiter);
                    commands[owner].document = Some(document);
                }
                while chars.next_if(|(at, _)| *at < end).is_some() {}
                commands.push(Simple { piped: next == '|' && !doubled, ..Simple::default() });
            }
            '>' => {
                chars.next();
                let is_stderr = command[..at].ends_with(" 2");
                if is_stderr || command[..at].ends_with(" 1") {
                    commands[current].words.pop();
                }
                let (appends, duplicates) = (take(&mut chars, '>'), take(&mut chars, '&'));
                let target = word(&mut chars);
                if !is_stderr && !duplicates && !target.starts_with("/dev/") {
                    commands[current].target = Some((target, appends));
                }
            }
            '<' => {
                chars.next();
                if take(&mut chars, '<') && !take(&mut chars, '<') {
                    take(&mut chars, '-');
                    delimiters.push((current, word(&mut chars)));
                }
            }
            '#' => while chars.next_if(|(_, c)| *c != '\n').is_some() {},
            _ if next.is_whitespace() => drop(chars.next()),
            _ => commands[current].words.extend(Some(word(&mut chars)).filter(|w| !w.is_empty())),
        }
    }
    commands.retain(|simple| !simple.words.is_empty());
    commands
}

fn take(chars: &mut Chars, wanted: char) -> bool {
    chars.next_if(|(_, c)| *c == wanted).is_some()
}

fn word(chars: &mut Chars) -> String {
    while take(chars, ' ') {}
    let (mut word, mut quote) = (String::new(), None);
    let ends_word = |c: char| c.is_whitespace() || ";|&()<>".contains(c);
    while let Some((_, c)) = chars.next_if(|(_, c)| quote.is_some() || !ends_word(*c)) {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            ('\\', None | Some('"')) => {
                word.extend(chars.next().map(|(_, c)| c).filter(|c| *c != '\n'))
            }
            _ => word.push(c),
        }
    }
    word
}

/// The lines from `start` to the delimiter's, and where the command goes on.
fn here_document(command: &str, start: usize, delimiter: &str) -> (Range<usize>, usize) {
    let mut at = start;
    for line in command[start..].split_inclusive('\n') {
        if line.trim() == delimiter {
            return (start..at, at + line.len());
        }
        at += line.len();
    }
    (start..at, at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_redirections_and_documents_are_told_apart() {
        let command =
            "cd 'a b' && cat > x.py <<'EOF'\nif a > b; then\nEOF\nrun \"x|y\" 2>&1 | tail";
        let commands = split(command);
        let words: Vec<String> = commands.iter().map(|simple| simple.words.join(",")).collect();
        assert_eq!(words, ["cd,a b", "cat", "run,x|y", "tail"]);
        assert_eq!(commands[1].target, Some(("x.py".into(), false)));
        assert_eq!(&command[commands[1].document.clone().unwrap()], "if a > b; then\n");
        assert_eq!((commands[2].target.is_some(), commands[3].piped), (false, true));
    }
}
