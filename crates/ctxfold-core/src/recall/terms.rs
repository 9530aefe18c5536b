//! The terms of a query, and which words of a text count as each.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use frostem::Stemmer;
use regex::bytes::Regex;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::language::Language;
use crate::text::notable_lines::pattern;
use crate::text::words::{each_word, is_hash, is_unspaced};

/// A set of terms, with one bit for each.
pub(super) type TermSet = u64;

const MAX_TERMS: usize = TermSet::BITS as usize;
/// A term this long also finds the words that start with it, as `auth` does `authorise`.
const PREFIX_LETTERS: usize = 4;
/// Git names a commit by this many characters.
const HASH_START: usize = 7;
/// A shorter stem is likely to come from another language's rules.
const FOREIGN_STEM_LETTERS: usize = 4;

/// The words of a query that say what it is about.
pub(super) struct Terms {
    terms: Vec<Term>,
    /// The terms whose forms may have this first byte, and this second. It rules out most words at once.
    by_byte: Box<[[TermSet; 256]; 2]>,
    /// Found in every line that has a term. It spares the others being split into words, which is slow.
    may_match: Regex,
}

pub(super) struct Term {
    /// Without its accents.
    pub(super) word: String,
    stems: Vec<(Stemmer, String)>,
    /// What all its forms start with.
    start: String,
    is_prefix: bool,
}

/// Looks words up, and remembers those that had to be stemmed.
#[derive(Debug)]
pub(super) struct Matcher<'a> {
    terms: &'a Terms,
    known: HashMap<String, TermSet>,
}

impl Terms {
    /// The terms of `text`, but for those in `ignored`. Of too many, the longest stay.
    pub(super) fn of(text: &str, ignored: &[&str]) -> Self {
        let mut words: Vec<String> = Vec::new();
        each_word(text, |word, _| {
            if !words.iter().any(|known| known == word) {
                words.push(word.into());
            }
        });
        let language = Language::of(&words);
        words.retain(|word| !language.is_stop_word(word) && !ignored.contains(&word.as_str()));
        // Japanese writes its grammar in hiragana, but some words too.
        let is_hiragana =
            |word: &String| word.chars().all(|c| matches!(c, '\u{3040}'..='\u{309f}'));
        if !words.iter().all(is_hiragana) {
            words.retain(|word| !is_hiragana(word));
        }
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));

        let mut terms: Vec<Term> = Vec::new();
        for word in words {
            let is_repeat = terms.iter().any(|term| term.has_form(&word));
            if terms.len() < MAX_TERMS && !is_repeat {
                terms.push(Term::new(&word, &language));
            }
        }
        let mut by_byte = Box::new([[0; 256]; 2]);
        for (number, term) in terms.iter().enumerate() {
            for (at, sets) in by_byte.iter_mut().enumerate() {
                match term.start.as_bytes().get(at) {
                    Some(byte) => sets[usize::from(*byte)] |= 1 << number,
                    None => sets.iter_mut().for_each(|set| *set |= 1 << number),
                }
            }
        }
        // Other bytes than ASCII, and a number's commas, may be gone from a word once it is plain.
        let starts = terms.iter().filter(|term| term.start.is_ascii());
        let starts: String =
            starts.map(|term| format!("|{}", regex::escape(&term.start))).collect();
        let may_match = pattern(&format!(r"(?i)[\x80-\xff]|\d,\d{starts}"));
        Self { terms, by_byte, may_match }
    }

    pub(super) fn list(&self) -> &[Term] {
        &self.terms
    }

    /// Those that are numbers or have one, such as `ord48213`.
    pub(super) fn numbered(&self) -> TermSet {
        let numbered =
            self.terms.iter().enumerate().filter(|(_, term)| term.word.contains(char::is_numeric));
        numbered.fold(0, |set, (at, _)| set | 1 << at)
    }

    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher { terms: self, known: HashMap::new() }
    }
}

impl Term {
    fn new(word: &str, language: &Language) -> Self {
        let is_inflected =
            word.chars().all(|c| !c.is_numeric() && !is_unspaced(c) && !"_.:".contains(c));
        let stemmers = if is_inflected { language.stemmers(word) } else { Vec::new() };
        let stem = |stemmer: Stemmer| (stemmer, plain(&stemmer.stem(word)).into_owned());
        let is_sound = |(at, (_, stem)): &(usize, (Stemmer, String))| {
            *at == 0 || !stem.is_ascii() || stem.len() >= FOREIGN_STEM_LETTERS
        };
        let stems = stemmers.into_iter().map(stem).enumerate().filter(is_sound);
        let (stems, word) = (Vec::from_iter(stems.map(|(_, stem)| stem)), plain(word).into_owned());
        // A stem's last letter may be the stemmer's own, as in `queri`.
        let shared = |(_, stem): &(Stemmer, String)| {
            let same = stem.chars().zip(word.chars()).take_while(|(a, b)| a == b).count();
            same.min(stem.chars().count().saturating_sub(1).max(2))
        };
        let start =
            word.chars().take(stems.iter().map(shared).min().unwrap_or(usize::MAX)).collect();
        let is_prefix = word.chars().count() >= PREFIX_LETTERS && !word.ends_with(char::is_numeric);
        Self { word, stems, start, is_prefix }
    }

    /// Whether it is the start by which one would name `word`, as `2.31` is of `2.31.4`, and `45` of `45.00`.
    fn starts(&self, word: &str) -> bool {
        let Some(rest) = word.strip_prefix(&self.word) else { return false };
        let is_finer =
            |more: &str| self.word.contains('.') || more.bytes().all(|byte| byte == b'0');
        self.is_prefix
            || self.word.len() >= HASH_START && is_hash(word)
            || rest.strip_prefix('.').is_some_and(is_finer)
    }

    fn has_form(&self, word: &str) -> bool {
        let has_stem = |(stemmer, stem): &(Stemmer, String)| plain(&stemmer.stem(word)) == *stem;
        let plain = plain(word);
        plain.starts_with(&self.start) && (plain == self.word || self.stems.iter().any(has_stem))
    }
}

impl Matcher<'_> {
    /// The terms that `word` counts as. It is one that [`each_word`] gave.
    pub(super) fn terms_of(&mut self, word: &str) -> TermSet {
        let (Terms { terms, by_byte, .. }, plain) = (self.terms, plain(word));
        let byte = |at: usize| usize::from(plain.as_bytes().get(at).copied().unwrap_or(0));
        let near = members(by_byte[0][byte(0)] & by_byte[1][byte(1)])
            .filter(|at| plain.starts_with(&terms[*at].start))
            .fold(0, |set: TermSet, at| set | 1 << at);
        if near == 0 {
            return 0;
        }
        self.known.get(word).copied().unwrap_or_else(|| {
            let is_it = |term: &Term| term.starts(&plain) || term.has_form(word);
            let found =
                members(near).filter(|at| is_it(&terms[*at])).fold(0, |set, at| set | 1 << at);
            self.known.insert(word.into(), found);
            found
        })
    }

    /// Gives `visit` each word of `text` that is a term, with its place.
    pub(super) fn each_match(&mut self, text: &str, mut visit: impl FnMut(TermSet, Range<usize>)) {
        let mut end = 0;
        while end < text.len()
            && let Some(found) = self.terms.may_match.find_at(text.as_bytes(), end)
        {
            let (before, after) = text.as_bytes().split_at(found.start());
            let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
            end = memchr::memchr(b'\n', after).map_or(text.len(), |at| found.start() + at + 1);
            each_word(&text[start..end], |word, place| match self.terms_of(word) {
                0 => {}
                set => visit(set, start + place.start..start + place.end),
            });
        }
    }

    /// The terms that `text` has.
    pub(super) fn terms_in(&mut self, text: &str) -> TermSet {
        let mut all = 0;
        self.each_match(text, |set, _| all |= set);
        all
    }
}

/// The numbers of the terms in `set`.
pub(super) fn members(set: TermSet) -> impl Iterator<Item = usize> {
    let rest = |set: &TermSet| Some(set & (set - 1)).filter(|rest| *rest != 0);
    std::iter::successors(Some(set).filter(|set| *set != 0), rest)
        .map(|set| set.trailing_zeros() as usize)
}

/// `word` without accents, and a number without the commas between its thousands.
fn plain(word: &str) -> Cow<'_, str> {
    match word.chars().next() {
        _ if word.is_ascii() && !word.contains(',') => word.into(),
        Some(first) if is_unspaced(first) => word.into(),
        _ => word.nfd().filter(|c| !is_combining_mark(*c) && *c != ',').collect(),
    }
}

impl fmt::Debug for Terms {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.terms.iter().map(|term| &term.word)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_match_has_its_place_whichever_lines_are_passed_over() {
        let text = "none here\nRETRY once\n\nnor here\nthe Café\n1,200 and maxRetries";
        let mut found = Vec::new();
        let terms = Terms::of("retry cafe 1200", &[]);
        terms.matcher().each_match(text, |_, place| found.push(&text[place]));
        assert_eq!(found, ["RETRY", "Café", "1,200", "Retries"]);
    }

    #[test]
    fn a_term_is_found_in_its_other_forms_and_in_no_other_word() {
        for (query, found, missed) in [
            ("which of the queries", "one query", "a queue"),
            ("was it deployed", "we are deploying", "depleted"),
            ("retry", "maxRetries", "retired"),
            ("wo sind die Häuser", "das Haus", "der Hase"),
            ("cuál de las facturas", "una factura", "un fallo"),
            ("réservations", "la reservation", "le reste"),
            ("серверами", "на сервере", "север"),
            ("1200", "1,200 rows", "12000"),
            ("9f3c2ab", "commit 9f3c2ab77e01", "9f3d"),
            ("1234567", "commit 1234567ab01d", "12345678"),
            ("2.31", "glibc 2.31.4", "2.310"),
            ("45", "$45.00", "45.70"),
            ("48213", "7,48213,12", "4821,3"),
            ("うどん", "すしとうどん", "そば"),
            ("テスト", "ﾃｽﾄ", "ﾃﾚﾋﾞ"),
            ("我的猫", "养了一只猫", "我的狗"),
        ] {
            let terms = Terms::of(query, &[]);
            assert_ne!(terms.matcher().terms_in(found), 0, "{query}");
            assert_eq!(terms.matcher().terms_in(missed), 0, "{query}");
        }
    }
}
