//! What the index keeps of one call or one remark.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use super::names;
use crate::ledger::infer::files::Path;
use crate::ledger::infer::output::Outcome;
use crate::ledger::infer::reach::Reach;
use crate::text::{end_lines, estimate_tokens, fingerprint, head, tail};

/// Of a longer text only the start and the end are kept.
const PASSAGE_BYTES: usize = 96 << 10;
const GAP: &str = "\n…\n";
/// A longer line is prose or data, of which only the names are worth keeping.
const LINE_BYTES: usize = 320;

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) message: usize,
    pub(crate) step: usize,
    pub(crate) kind: Kind,
    /// The call on one line, and the start of that.
    pub(crate) label: String,
    pub(crate) brief: String,
    /// The same for two runs of one call.
    pub(crate) key: Option<u64>,
    pub(crate) outcome: Outcome,
    /// The lines of its result that answer it, and those that report errors.
    pub(crate) answer: Vec<String>,
    pub(crate) errors: Vec<String>,
    /// The files that it changed, or may have.
    pub(crate) changed: Vec<Path>,
    pub(crate) reach: Reach,
    pub(crate) passages: Vec<Passage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// The assistant's own words, which count here only as uses of names and lines.
    Remark,
    /// A call that only reads or searches.
    Look,
    /// A call that may act beyond the files, and so must not be made twice.
    SideEffect,
    /// Any other call.
    Work,
}

/// How the lines of a file's text are numbered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Numbering {
    Absent,
    /// They are known to start at this line.
    From(u32),
    /// The tool may have put a number before each.
    Printed,
}

/// Where a text came from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Said,
    Typed,
    Output,
    /// Output that was JSON, with a line for each record.
    Records,
    Read(Path),
    /// Lines of a file that a search found.
    Matched(Path),
    Written(Path),
    Removed(Path),
}

impl Source {
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Read(path) | Self::Matched(path) | Self::Written(path) | Self::Removed(path) => {
                Some(path)
            }
            Self::Said | Self::Typed | Self::Output | Self::Records => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Passage {
    pub(crate) source: Source,
    /// The message that holds the text.
    pub(crate) message: usize,
    pub(crate) text: String,
    numbering: Numbering,
    /// Most passages of a long history are dropped before any fold looks at them.
    parsed: OnceLock<Parsed>,
}

#[derive(Debug)]
pub(crate) struct Parsed {
    pub(crate) lines: Vec<Line>,
    /// Each name once.
    pub(crate) names: Vec<Span>,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub(crate) span: Span,
    pub(crate) number: Option<u32>,
}

/// A piece of a passage.
#[derive(Debug)]
pub(crate) struct Span {
    range: Range<u32>,
    pub(crate) key: u64,
    /// Zero for a line that is not to be shown.
    pub(crate) tokens: u32,
}

impl Record {
    pub(crate) fn new(message: usize, step: usize, kind: Kind) -> Self {
        let (label, brief, key, outcome, answer, errors, changed, reach, passages) =
            Default::default();
        Self {
            message,
            step,
            kind,
            label,
            brief,
            key,
            outcome,
            answer,
            errors,
            changed,
            reach,
            passages,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.label.len()
            + self.passages.iter().map(|passage| passage.text.len() + 64).sum::<usize>()
    }
}

impl Passage {
    pub(crate) fn new(source: Source, message: usize, text: &str) -> Self {
        let text = end_lines(text, PASSAGE_BYTES, GAP);
        Self { source, message, text, numbering: Numbering::Absent, parsed: OnceLock::new() }
    }

    pub(crate) fn numbered(self, numbering: Numbering) -> Self {
        let is_lost = matches!(numbering, Numbering::From(_)) && self.text.contains(GAP);
        Self { numbering: if is_lost { Numbering::Absent } else { numbering }, ..self }
    }

    /// The line that `span` is in.
    pub(crate) fn line_at(&self, span: &Span) -> &str {
        let (start, end) = (span.range.start as usize, span.range.end as usize);
        let before = tail(&self.text[..start], LINE_BYTES).rsplit('\n').next().unwrap_or("");
        let after = head(&self.text[end..], LINE_BYTES).split('\n').next().unwrap_or("");
        &self.text[start - before.len()..end + after.len()]
    }

    pub(crate) fn at(&self, span: &Span) -> &str {
        &self.text[span.range.start as usize..span.range.end as usize]
    }

    /// A name, with the key that it was typed as the value of.
    pub(crate) fn name_at(&self, span: &Span) -> &str {
        let (start, end) = (span.range.start as usize, span.range.end as usize);
        let before = self.text[..start].strip_suffix('=').filter(|_| self.source == Source::Typed);
        let key = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        &self.text[before.map_or(start, |before| before.trim_end_matches(key).len())..end]
    }

    pub(crate) fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| Parsed { lines: self.lines(), names: self.names() })
    }

    /// Whether most lines start with a number that rises as a line's does, and is not a date or a time.
    fn has_line_numbers(&self) -> bool {
        let sample = || self.text.lines().filter(|line| !line.is_empty() && *line != "--").take(20);
        let is_read = matches!(self.source, Source::Read(_));
        let is_clock = |line: &str, text: &str| {
            line[..line.len() - text.len()].ends_with([':', '-'])
                && text.starts_with(|c: char| c.is_ascii_digit())
        };
        let number =
            |line| split_number(line).filter(|(_, text)| !is_read || !is_clock(line, text));
        let numbers = Vec::from_iter(sample().filter_map(number).map(|(number, _)| number));
        numbers.len() * 2 > sample().count() && numbers.is_sorted_by(|one, next| one < next)
    }

    fn lines(&self) -> Vec<Line> {
        let is_numbered = self.numbering == Numbering::Printed && self.has_line_numbers();
        let line = |(count, line): (u32, &str)| {
            let (number, text) = match split_number(line).filter(|_| is_numbered) {
                Some((number, text)) => (Some(number), text),
                // Among numbered lines, one with no number is the tool's and not the file's.
                None if is_numbered => (None, &line[..0]),
                None => match self.numbering {
                    Numbering::From(first) => (Some(first.saturating_add(count)), line),
                    _ => (None, line),
                },
            };
            let text = text.trim_end();
            let is_shown =
                !text.is_empty() && text.len() <= LINE_BYTES && !text.contains(['\r', '\x1b']);
            let tokens = if is_shown { estimate_tokens(text) } else { 0 };
            Line { span: self.span(text, line_key(text), tokens), number }
        };
        (0..).zip(self.text.lines()).map(line).collect()
    }

    fn names(&self) -> Vec<Span> {
        let mut met = FxHashSet::default();
        // The model knows a record's keys from the tool's schema; it is the values that get lost.
        let is_key = |span: &Range<usize>| {
            let starts_field = !self.text[..span.start].ends_with(':');
            self.source == Source::Records && starts_field && self.text[span.end..].starts_with(':')
        };
        let names =
            names::spans(&self.text).filter(|span| !is_key(span)).map(|span| &self.text[span]);
        let fresh = names.map(|name| (name, name_key(name))).filter(|(_, key)| met.insert(*key));
        fresh.map(|(name, key)| self.span(name, key, estimate_tokens(name))).collect()
    }

    fn span(&self, piece: &str, key: u64, tokens: usize) -> Span {
        let start = (piece.as_ptr().addr() - self.text.as_ptr().addr()) as u32;
        Span { range: start..start + piece.len() as u32, key, tokens: tokens as u32 }
    }
}

/// A line as tools print it, `12: text` and the like, split into its number and text.
pub(crate) fn split_number(line: &str) -> Option<(u32, &str)> {
    let line = line.trim_start_matches(' ');
    let (digits, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
    let text =
        if rest.is_empty() { rest } else { rest.strip_prefix(['\t', ':', '-', '→', '|'])? };
    Some((digits.parse().ok()?, text))
}

/// A line without its indentation, its number or its sign in a diff.
pub(crate) fn bare_line(line: &str) -> &str {
    let line = split_number(line).map_or(line, |(_, text)| text);
    line.strip_prefix(['+', '-']).unwrap_or(line).trim()
}

pub(crate) fn line_key(line: &str) -> u64 {
    fingerprint(bare_line(line))
}

pub(crate) fn name_key(name: &str) -> u64 {
    fingerprint(name.trim_start_matches('/'))
}
