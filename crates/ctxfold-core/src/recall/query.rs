//! A query. It is text to look for, and none of its characters is syntax.

use regex::{Regex, RegexBuilder};

use super::terms::{TermSet, Terms, members};
use crate::text::head;
use crate::text::words::is_unspaced;

const MAX_BYTES: usize = 600;

/// What to look for.
#[derive(Debug)]
pub struct Query {
    /// All of it, with any white space between its words.
    pub(super) phrase: Regex,
    pub(super) terms: Terms,
    /// A text matches if it has all the terms of one of these.
    groups: Vec<TermSet>,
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
    /// `None` if the text is blank.
    pub fn new(text: &str) -> Option<Self> {
        let text = Some(head(text.trim(), MAX_BYTES)).filter(|text| !text.is_empty())?;
        let quoted = text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|inner| !inner.trim().is_empty());
        let words = Vec::from_iter(quoted.unwrap_or(text).split_whitespace().map(regex::escape));
        let phrase = RegexBuilder::new(&words.join(r"\s+")).case_insensitive(true).build().ok()?;
        let terms = Terms::of(text, &[]);
        let groups = text
            .split_whitespace()
            .flat_map(|token| groups_of(token, &terms))
            .filter(|set| *set != 0)
            .collect();
        Some(Self { phrase, terms, groups })
    }

    pub(super) fn is_met_by(&self, terms: TermSet) -> bool {
        self.groups.iter().any(|group| terms & group == *group)
    }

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
}

/// A path or a name such as `src/max_len.rs` needs all of its parts, since any one of them is everywhere.
/// Text without spaces is a whole sentence, and needs only one of its terms.
fn groups_of(token: &str, terms: &Terms) -> Vec<TermSet> {
    let mut words = Vec::new();
    terms.matcher().each_match(token, |set, place| words.push((set, place)));
    if token.contains(is_unspaced) {
        return words.into_iter().flat_map(|(set, _)| members(set)).map(|term| 1 << term).collect();
    }
    // A word comes just before its parts, and they all lie within it.
    let has_parts =
        |at: usize| words.get(at + 1).is_some_and(|(_, next)| next.end <= words[at].1.end);
    // Terms are longest first, so a word's own comes before those that it only starts with.
    let own = |at: usize| members(words[at].0).next().map_or(0, |term| 1 << term);
    vec![(0..words.len()).filter(|at| !has_parts(*at)).fold(0, |group, at| group | own(at))]
}
