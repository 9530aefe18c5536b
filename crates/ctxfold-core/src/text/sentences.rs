//! Prose as sentences and their terms, in any language, and how much each sentence stands out.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use unicode_segmentation::UnicodeSegmentation;

use super::words::is_unspaced;
use super::{estimate_tokens, head, tail};

/// A text this short is kept whole or not at all.
const SHORT_BYTES: usize = 200;
/// A line that is at least this long and goes on in lower case was wrapped by hand.
const WRAPPED_BYTES: usize = 50;
/// Code, a table or a nested list stays in one piece up to this size.
const BLOCK_BYTES: usize = 1200;
/// No sentence has this many characters in a row that are neither letters nor digits.
const RUN_CHARS: usize = 200;
/// Words that agree in this many letters count as one, which covers most inflections.
const STEM_LETTERS: usize = 6;
/// Shorter words are mostly grammar, which any two texts share.
const TELLING_LETTERS: usize = 5;
/// A sentence with fewer terms says too little to stand out.
const FULL_TERMS: usize = 5;
/// Something in quotes or an identifier cannot be rebuilt from a paraphrase, and nor can a number.
const LITERAL_WEIGHT: f32 = 3.0;
const NUMBER_WEIGHT: f32 = 1.3;
/// A question was usually answered, and so is over.
const QUESTION_WEIGHT: f32 = 0.6;
/// Of a text that is clipped, this much of each end is searched, for this many sentences.
const SEARCHED_BYTES: usize = 256 << 10;
const UNUSUAL_SENTENCES: usize = 8;
const UNUSUAL_BYTES: usize = 240;

/// A text, which is split into sentences only once a fold has to choose among them.
#[derive(Debug)]
pub(crate) struct Prose {
    pub(crate) text: String,
    pub(crate) tokens: usize,
    sentences: OnceLock<Vec<Sentence>>,
}

#[derive(Debug)]
pub(crate) struct Sentence {
    pub(crate) range: Range<usize>,
    pub(crate) tokens: usize,
    /// Each term once.
    pub(crate) terms: Vec<u64>,
    /// What its form alone says of its worth.
    pub(crate) weight: f32,
}

/// In how many sentences each term occurs.
#[derive(Default)]
pub(crate) struct TermCounts(FxHashMap<u64, u32>);

impl Prose {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { tokens: estimate_tokens(&text), text, sentences: OnceLock::new() }
    }

    pub(crate) fn sentences(&self) -> &[Sentence] {
        self.sentences.get_or_init(|| match self.text.len() <= SHORT_BYTES {
            true => vec![Sentence::new(&self.text, 0..self.text.len())],
            false => sentences(&self.text),
        })
    }

    /// The sentences at `chosen`, which is sorted, with a mark wherever something is left out.
    pub(crate) fn abridged(&self, chosen: &[usize]) -> String {
        let all = self.sentences();
        let runs = chosen.chunk_by(|before, next| before + 1 == *next);
        let mut pieces = Vec::from_iter(
            runs.map(|run| &self.text[all[run[0]].range.start..all[run[run.len() - 1]].range.end]),
        );
        if chosen.first() != Some(&0) {
            pieces.insert(0, "");
        }
        pieces.extend((chosen.last() != all.len().checked_sub(1).as_ref()).then_some(""));
        pieces.join(" […] ").trim().to_owned()
    }
}

impl Sentence {
    fn new(whole: &str, range: Range<usize>) -> Self {
        let text = &whole[range.clone()];
        let mut terms = Vec::from_iter(terms(text).map(|term| term.key));
        terms.sort_unstable();
        terms.dedup();
        let mut weight = terms.len().min(FULL_TERMS) as f32 / FULL_TERMS as f32;
        if has_literal(text) {
            weight *= LITERAL_WEIGHT;
        } else if text.contains(|c: char| c.is_numeric()) {
            weight *= NUMBER_WEIGHT;
        }
        if text.trim_end().ends_with(QUESTION_MARKS) {
            weight *= QUESTION_WEIGHT;
        }
        Self { range, tokens: estimate_tokens(text), terms, weight }
    }
}

impl TermCounts {
    pub(crate) fn of<'a>(sentences: impl IntoIterator<Item = &'a Sentence>) -> Self {
        let mut counts = Self::default();
        for term in sentences.into_iter().flat_map(|sentence| &sentence.terms) {
            *counts.0.entry(*term).or_default() += 1;
        }
        counts
    }

    pub(crate) fn get(&self, term: u64) -> u32 {
        self.0.get(&term).copied().unwrap_or(1)
    }

    /// From 1 for a sentence that shares no term with another, towards 0 for a near-repeat.
    pub(crate) fn rarity(&self, sentence: &Sentence) -> f32 {
        let each = sentence.terms.iter().map(|term| 1.0 / (self.get(*term) as f32).sqrt());
        each.sum::<f32>() / sentence.terms.len().max(1) as f32
    }

    pub(crate) fn worth(&self, sentence: &Sentence) -> f32 {
        self.rarity(sentence) * sentence.weight
    }
}

pub(crate) const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];
pub(crate) const FULL_STOPS: [char; 8] = ['.', '!', '?', '。', '！', '？', '؟', '।'];

/// Unicode's sentences. The library takes quadratic time over a run of spaces or brackets, so a long one is cut.
pub(crate) fn split_sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut run = 0;
    let ends_run = move |c: char| {
        run = if c.is_alphanumeric() { 0 } else { run % RUN_CHARS + 1 };
        run == RUN_CHARS
    };
    text.split_inclusive(ends_run).flat_map(UnicodeSegmentation::split_sentence_bounds)
}

/// Unicode's sentences, joined again where it parts a URL, a list's number or a wrapped line.
fn sentences(text: &str) -> Vec<Sentence> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for piece in split_sentences(text) {
        let at = piece.as_ptr().addr() - text.as_ptr().addr();
        let goes_on = |last: &&mut Range<usize>| {
            let before = &text[last.start..last.end];
            let is_wrapped = before.len() >= WRAPPED_BYTES
                && !before.ends_with("\n\n")
                && !before.trim_end().ends_with(FULL_STOPS)
                && piece.starts_with(char::is_lowercase);
            // A piece of code, a table or a nested list misleads without the rest.
            let is_in_block = before.len() < BLOCK_BYTES
                && (before.matches("```").count() % 2 == 1
                    || before.starts_with('|') && !before.ends_with("\n\n")
                    || before.ends_with('\n')
                        && piece.starts_with("  ")
                        && piece.trim_start().starts_with(['-', '*']));
            piece.trim().is_empty()
                || is_in_block
                || is_wrapped
                || before.ends_with(|c: char| c.is_ascii_graphic())
                || before.len() < 8 && !before.contains(char::is_alphabetic)
        };
        match ranges.last_mut().filter(goes_on) {
            Some(last) => last.end = at + piece.len(),
            None => ranges.push(at..at + piece.len()),
        }
    }
    let trimmed = |range: Range<usize>| range.start..range.start + text[range].trim_end().len();
    ranges.into_iter().map(|range| Sentence::new(text, trimmed(range))).collect()
}

pub(crate) fn has_literal(text: &str) -> bool {
    let mut before = ' ';
    text.chars().any(|c| {
        let opens_quote = "'\"‘“«„".contains(c) && !before.is_alphanumeric();
        let joins_name = c == '_' && before.is_alphanumeric()
            || c.is_ascii_digit() && before.is_ascii_uppercase();
        before = c;
        opens_quote || joins_name || "`「".contains(c)
    })
}

/// A word without its case and ending, or two neighbouring characters of a script that has no spaces.
pub(crate) struct Term {
    pub(crate) key: u64,
    /// Whether it is long enough to say what a text is about.
    pub(crate) is_telling: bool,
}

/// The terms of `text`. Numbers are none, so texts that differ only by a clock have the same terms.
pub(crate) fn terms(text: &str) -> impl Iterator<Item = Term> {
    let mix = |key: u64, c: char| (key ^ u64::from(c)).wrapping_mul(0x0100_0000_01b3);
    let (mut key, mut letters, mut before) = (0, 0, None);
    text.chars().chain([' ']).filter_map(move |c| {
        let is_letter = c.is_alphabetic();
        let previous = std::mem::replace(&mut before, (is_letter && is_unspaced(c)).then_some(c));
        if let Some((previous, c)) = previous.zip(before) {
            return Some(Term { key: mix(mix(0, previous), c), is_telling: true });
        }
        if is_letter && before.is_none() {
            key = if letters < STEM_LETTERS { c.to_lowercase().fold(key, mix) } else { key };
            letters += 1;
            return None;
        }
        let word = (letters > 0).then_some(Term { key, is_telling: letters >= TELLING_LETTERS });
        (key, letters) = (0, 0);
        word
    })
}

/// The few sentences that are least like the rest of `text`, in order.
pub(crate) fn unusual_sentences(text: &str) -> Vec<&str> {
    let start = head(text, SEARCHED_BYTES);
    let ends = [start, tail(&text[start.len()..], SEARCHED_BYTES)].map(|end| (end, sentences(end)));
    let counts = TermCounts::of(ends.iter().flat_map(|(_, sentences)| sentences));
    let all = ends.iter().flat_map(|(end, sentences)| sentences.iter().map(move |one| (*end, one)));
    let mut ranked = Vec::from_iter(
        all.filter(|(_, one)| one.range.len() <= UNUSUAL_BYTES)
            .map(|(end, one)| (counts.worth(one), &end[one.range.clone()])),
    );
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let least = ranked.first().map_or(0.0, |(best, _)| best / 3.0);
    let best = ranked.into_iter().take(UNUSUAL_SENTENCES).filter(|(worth, _)| *worth > least);
    let mut best = Vec::from_iter(best.map(|(_, sentence)| sentence));
    best.sort_by_key(|sentence| sentence.as_ptr().addr());
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_sentence_ends_inside_a_url_a_number_or_a_wrapped_line() {
        let wrapped = "This line was wrapped by hand at about sixty columns, and\nit goes on here.";
        let all =
            ["1. Open https://a.test/x?Id=3 now.", "It costs 1.50.", wrapped, "好的。", "谢谢。"];
        let text = format!("{} {}\n\n{}\n{}{}", all[0], all[1], all[2], all[3], all[4]);
        assert_eq!(Vec::from_iter(sentences(&text).into_iter().map(|one| &text[one.range])), all);
    }

    #[test]
    fn a_long_run_of_spaces_is_split_in_short_pieces_and_none_is_lost() {
        let text = format!("Done.{}ok", " ".repeat(5000));
        assert!(split_sentences(&text).all(|piece| piece.len() < 2 * RUN_CHARS));
        assert_eq!(String::from_iter(split_sentences(&text)), text);
    }

    #[test]
    fn the_sentence_that_is_unlike_the_rest_is_found_in_any_language() {
        let filler = "The gauge was read again at noon. ".repeat(50);
        for rule in ["Niemals direkt auf main pushen.", "今後は必ず日本語で答えてください。"]
        {
            assert_eq!(unusual_sentences(&format!("{filler}\n{rule}\n{filler}")), [rule]);
        }
    }
}
