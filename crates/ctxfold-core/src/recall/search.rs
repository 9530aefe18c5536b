//! Ranking messages by BM25. Those with the whole query in them come first.

use super::query::Phrase;
use super::{Query, searchable};
use crate::wire::Message;

/// BM25's usual constants.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// More of one term add nothing to a score.
const MAX_COUNT: usize = 16;

/// A search that is given one message at a time.
#[derive(Debug)]
pub struct Search<'a> {
    query: &'a Query,
    messages: usize,
    bytes: usize,
    matches: Vec<Match>,
}

#[derive(Debug)]
struct Match {
    number: usize,
    bytes: usize,
    phrase: Phrase,
    counts: Vec<u8>,
}

impl<'a> Search<'a> {
    /// A search that has read nothing yet.
    pub fn new(query: &'a Query) -> Self {
        Self { query, messages: 0, bytes: 0, matches: Vec::new() }
    }

    /// Reads the message with this number.
    pub fn read(&mut self, number: usize, message: &Message) {
        let text = searchable(message);
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + text.len());
        let count = |term: &regex::Regex| term.find_iter(&text).take(MAX_COUNT).count() as u8;
        let counts: Vec<u8> = self.query.terms.iter().map(count).collect();
        let phrase = self.query.phrase_in(&text);
        if phrase != Phrase::Absent || counts.iter().any(|count| *count > 0) {
            self.matches.push(Match { number, bytes: text.len(), phrase, counts });
        }
    }

    /// The numbers of the messages that match, the best first, and the newest among equals.
    pub fn ranked(self) -> Vec<usize> {
        let rarity = |term: usize| {
            let having = self.matches.iter().filter(|found| found.counts[term] > 0).count() as f64;
            (1.0 + (self.messages as f64 - having + 0.5) / (having + 0.5)).ln()
        };
        let rarities: Vec<f64> = (0..self.query.terms.len()).map(rarity).collect();
        let mean_bytes = self.bytes.max(1) as f64 / self.messages.max(1) as f64;
        let score = |found: &Match| {
            let damping = SATURATION
                * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * found.bytes as f64 / mean_bytes);
            let terms = found.counts.iter().map(|count| f64::from(*count)).zip(&rarities);
            // The constant 1 is BM25+'s: a rare term counts even in a very long log.
            terms
                .filter(|(count, _)| *count > 0.0)
                .map(|(count, rarity)| {
                    rarity * (1.0 + count * (SATURATION + 1.0) / (count + damping))
                })
                .sum()
        };
        let mut ranked: Vec<(Phrase, f64, usize)> =
            self.matches.iter().map(|found| (found.phrase, score(found), found.number)).collect();
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.cmp(&a.2)));
        ranked.into_iter().map(|(.., number)| number).collect()
    }
}
