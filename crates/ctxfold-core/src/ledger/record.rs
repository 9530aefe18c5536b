//! What the index keeps of one call or one remark.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use super::doubt::Doubts;
use super::files::Path;
use super::names;
use crate::text::{estimate_tokens, fingerprint, head, tail};

/// Of a longer text only the start and the end are kept.
const PASSAGE_BYTES: usize = 96 << 10;
/// A longer line is prose or data, of which only the names are worth keeping.
const LINE_BYTES: usize = 320;

#[derive(Debug)]
pub(super) struct Record {
    pub(super) message: usize,
    pub(super) step: usize,
    pub(super) kind: Kind,
    /// The call or the remark, on one line.
    pub(super) label: String,
    /// The same for two runs of one call.
    pub(super) key: Option<u64>,
    pub(super) outcome: String,
    /// Whether the call is known to have ended well.
    pub(super) succeeded: bool,
    pub(super) errors: Vec<String>,
    /// The files that it changed.
    pub(super) changed: Vec<Path>,
    pub(super) doubts: Doubts,
    pub(super) passages: Vec<Passage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// The assistant's own words.
    Remark,
    /// A call that only reads or searches.
    Look,
    /// Any other call.
    Deed,
}

/// Where a text came from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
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
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Read(path) | Self::Matched(path) | Self::Written(path) | Self::Removed(path) => {
                Some(path)
            }
            Self::Said | Self::Typed | Self::Output | Self::Records => None,
        }
    }
}

#[derive(Debug)]
pub(super) struct Passage {
    pub(super) source: Source,
    /// The message that holds the text.
    pub(super) message: usize,
    pub(super) text: String,
    first_line: Option<u32>,
    /// Most passages of a long history are dropped before any fold looks at them.
    parsed: OnceLock<Parsed>,
}

#[derive(Debug)]
pub(super) struct Parsed {
    pub(super) lines: Vec<Line>,
    /// Each name once.
    pub(super) names: Vec<Span>,
}

#[derive(Debug)]
pub(super) struct Line {
    pub(super) span: Span,
    pub(super) number: Option<u32>,
}

/// A piece of a passage.
#[derive(Debug)]
pub(super) struct Span {
    range: Range<u32>,
    pub(super) key: u64,
    /// Zero for a line that is not to be shown.
    pub(super) tokens: u32,
}

impl Record {
    pub(super) fn bytes(&self) -> usize {
        self.label.len()
            + self.passages.iter().map(|passage| passage.text.len() + 64).sum::<usize>()
    }
}

impl Passage {
    pub(super) fn new(source: Source, message: usize, text: &str, first_line: Option<u32>) -> Self {
        let (text, first_line) = if text.len() <= PASSAGE_BYTES {
            (text.to_owned(), first_line)
        } else {
            let start =
                head(text, PASSAGE_BYTES / 2).rsplit_once('\n').map_or("", |(whole, _)| whole);
            let end = tail(text, PASSAGE_BYTES / 2).split_once('\n').map_or("", |(_, whole)| whole);
            (format!("{start}\n…\n{end}"), None)
        };
        Self { source, message, text, first_line, parsed: OnceLock::new() }
    }

    pub(super) fn at(&self, span: &Span) -> &str {
        &self.text[span.range.start as usize..span.range.end as usize]
    }

    /// A name, with the key that it was typed as the value of.
    pub(super) fn name_at(&self, span: &Span) -> &str {
        let (start, end) = (span.range.start as usize, span.range.end as usize);
        let before = self.text[..start].strip_suffix('=').filter(|_| self.source == Source::Typed);
        let key = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        &self.text[before.map_or(start, |before| before.trim_end_matches(key).len())..end]
    }

    pub(super) fn parsed(&self) -> &Parsed {
        self.parsed.get_or_init(|| Parsed { lines: self.lines(), names: self.names() })
    }

    fn lines(&self) -> Vec<Line> {
        let is_read = matches!(self.source, Source::Read(_) | Source::Matched(_));
        let sample = || self.text.lines().filter(|line| !line.is_empty() && *line != "--").take(20);
        let is_numbered = is_read
            && sample().filter(|line| split_number(line).is_some()).count() * 2 > sample().count();
        let line = |(count, line): (u32, &str)| {
            let (number, text) = match split_number(line).filter(|_| is_numbered) {
                Some((number, text)) => (Some(number), text),
                // Among numbered lines, one with no number is the tool's and not the file's.
                None if is_numbered => (None, &line[..0]),
                None => (self.first_line.map(|first| first.saturating_add(count)), line),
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
        // In the assistant's prose, capitals are emphasis.
        let is_shout = |name: &str| {
            self.source == Source::Said && name.bytes().all(|b| b.is_ascii_uppercase())
        };
        let fresh = names
            .filter(|name| !is_shout(name))
            .map(|name| (name, name_key(name)))
            .filter(|(_, key)| met.insert(*key));
        fresh.map(|(name, key)| self.span(name, key, estimate_tokens(name))).collect()
    }

    fn span(&self, piece: &str, key: u64, tokens: usize) -> Span {
        let start = (piece.as_ptr().addr() - self.text.as_ptr().addr()) as u32;
        Span { range: start..start + piece.len() as u32, key, tokens: tokens as u32 }
    }
}

/// A line as tools print it, `12: text` and the like, split into its number and text.
pub(super) fn split_number(line: &str) -> Option<(u32, &str)> {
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

pub(super) fn line_key(line: &str) -> u64 {
    fingerprint(bare_line(line))
}

pub(super) fn name_key(name: &str) -> u64 {
    fingerprint(name.trim_start_matches('/'))
}
