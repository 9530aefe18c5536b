//! Ranking whole messages. Those with the whole query in them come first.

use super::query::Phrase;
use super::ranking::{Counts, Ranking};
use super::terms::Matcher;
use super::{Query, searchable};
use crate::wire::Message;

/// A search that is given one message at a time, and keeps none of them.
#[derive(Debug)]
pub struct Search<'a> {
    query: &'a Query,
    matcher: Matcher<'a>,
    ranking: Ranking,
    matches: Vec<Match>,
}

#[derive(Debug)]
struct Match {
    number: usize,
    bytes: usize,
    phrase: Phrase,
    counts: Counts,
}

impl<'a> Search<'a> {
    /// A search that has read nothing yet.
    pub fn new(query: &'a Query) -> Self {
        let (matcher, ranking) = (query.terms.matcher(), Ranking::new(query.terms.list().len()));
        Self { query, matcher, ranking, matches: Vec::new() }
    }

    /// Reads the message with this number.
    pub fn read(&mut self, number: usize, message: &Message) {
        let (text, mut counts) = (searchable(message), Counts::new());
        self.matcher.each_match(&text, |terms, _| counts.add(terms));
        self.ranking.read(text.len(), counts.terms);
        let phrase = self.query.phrase_in(&text);
        if phrase != Phrase::Absent || self.query.is_met_by(counts.terms) {
            self.matches.push(Match { number, bytes: text.len(), phrase, counts });
        }
    }

    /// The numbers of the messages that match, the best first, and the newest among equals.
    pub fn ranked(self) -> Vec<usize> {
        let scores = self.ranking.scores();
        let scored =
            |found: &Match| (found.phrase, scores.of(&found.counts, found.bytes), found.number);
        let mut ranked = Vec::from_iter(self.matches.iter().map(scored));
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.cmp(&a.2)));
        ranked.into_iter().map(|(.., number)| number).collect()
    }
}
