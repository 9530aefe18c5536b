//! A query. It is text to look for, and none of its characters is syntax.

use regex::{Regex, RegexBuilder};

use crate::text::head;

const MAX_BYTES: usize = 600;
const MAX_TERMS: usize = 24;

/// What to look for.
#[derive(Debug)]
pub struct Query {
    /// All of it, with any white space between its words.
    pub(super) phrase: Regex,
    pub(super) terms: Vec<Regex>,
}

/// How a text has the whole query, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phrase {
    Absent,
    /// As `order_12` is in `order_123`.
    InsideWord,
    Whole,
}

impl Query {
    pub(super) fn phrase_in(&self, text: &str) -> Phrase {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let mut best = Phrase::Absent;
        for found in self.phrase.find_iter(text) {
            let runs_in =
                found.as_str().starts_with(is_word) && text[..found.start()].ends_with(is_word);
            let runs_on =
                found.as_str().ends_with(is_word) && text[found.end()..].starts_with(is_word);
            if !runs_in && !runs_on {
                return Phrase::Whole;
            }
            best = Phrase::InsideWord;
        }
        best
    }

    /// `None` if the text is blank.
    pub fn new(text: &str) -> Option<Self> {
        let words: Vec<&str> = head(text.trim(), MAX_BYTES).split_whitespace().collect();
        let mut terms: Vec<String> = Vec::new();
        for term in words.iter().flat_map(|word| terms_of(word)).map(str::to_lowercase) {
            if terms.len() < MAX_TERMS && !terms.contains(&term) {
                terms.push(term);
            }
        }
        let joined = words.join(" ");
        let quoted = joined
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|inner| !inner.trim().is_empty());
        let phrase: Vec<String> =
            quoted.unwrap_or(&joined).split_whitespace().map(regex::escape).collect();
        let terms = terms.iter().filter_map(|term| caseless(&regex::escape(term))).collect();
        Some(Self { phrase: caseless(&phrase.join(r"\s+")).filter(|_| !words.is_empty())?, terms })
    }
}

fn caseless(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).case_insensitive(true).build().ok()
}

/// A word without the punctuation around it. Chinese and Japanese have no spaces, so there each
/// pair of neighbouring characters is a term.
fn terms_of(word: &str) -> Vec<&str> {
    let is_unspaced = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    let is_edge = |c: char| !c.is_alphanumeric() && c != '_';
    let spaced = word.split(is_unspaced).map(|part| part.trim_matches(is_edge));
    let mut terms: Vec<&str> = spaced.filter(|part| !part.is_empty()).collect();
    for run in word.split(|c| !is_unspaced(c)).filter(|run| !run.is_empty()) {
        let mut bounds: Vec<usize> = run.char_indices().map(|(at, _)| at).collect();
        bounds.push(run.len());
        let pairs = bounds.windows(3).map(|bounds| &run[bounds[0]..bounds[2]]);
        terms.extend(pairs.chain((bounds.len() == 2).then_some(run)));
    }
    terms
}
