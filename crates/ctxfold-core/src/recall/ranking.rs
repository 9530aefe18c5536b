//! BM25, which scores whole messages for the recall tool and passages for excerpts.

use super::terms::{TermSet, members};

/// BM25's usual constants.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

/// How often one text has each term.
#[derive(Clone, Debug)]
pub(super) struct Counts {
    pub(super) terms: TermSet,
    each: [u8; TermSet::BITS as usize],
}

/// The texts that a search has read.
#[derive(Debug)]
pub(super) struct Ranking {
    texts: usize,
    length: usize,
    /// How many of them have each term.
    having: Vec<usize>,
}

/// The scores of texts among all that were read.
pub(super) struct Scores {
    mean_length: f64,
    /// How rare each term is, which is what it is worth.
    pub(super) rarities: Vec<f64>,
}

impl Counts {
    pub(super) fn new() -> Self {
        Self { terms: 0, each: [0; _] }
    }

    /// Counts one word, which is each of `terms`.
    pub(super) fn add(&mut self, terms: TermSet) {
        self.terms |= terms;
        members(terms).for_each(|term| self.each[term] = self.each[term].saturating_add(1));
    }
}

impl Ranking {
    pub(super) fn new(terms: usize) -> Self {
        Self { texts: 0, length: 0, having: vec![0; terms] }
    }

    pub(super) fn read(&mut self, length: usize, terms: TermSet) {
        (self.texts, self.length) = (self.texts + 1, self.length + length);
        members(terms).for_each(|term| self.having[term] += 1);
    }

    pub(super) fn texts(&self) -> usize {
        self.texts
    }

    pub(super) fn having(&self, term: usize) -> usize {
        self.having[term]
    }

    /// What a term is worth if this many texts have it.
    pub(super) fn rarity(&self, having: usize) -> f64 {
        (1.0 + (self.texts.saturating_sub(having) as f64 + 0.5) / (having as f64 + 0.5)).ln()
    }

    pub(super) fn scores(&self) -> Scores {
        Scores {
            mean_length: self.length.max(1) as f64 / self.texts.max(1) as f64,
            rarities: self.having.iter().map(|having| self.rarity(*having)).collect(),
        }
    }
}

impl Scores {
    pub(super) fn of(&self, counts: &Counts, length: usize) -> f64 {
        let damping =
            SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length as f64 / self.mean_length);
        let score = |term: usize| {
            let count = f64::from(counts.each[term]);
            // The constant 1 is BM25+'s: a rare term counts even in a very long log.
            self.rarities[term] * (1.0 + count * (SATURATION + 1.0) / (count + damping))
        };
        members(counts.terms).map(score).sum()
    }

    /// What `terms` are worth together.
    pub(super) fn worth(&self, terms: TermSet) -> f64 {
        members(terms).map(|term| self.rarities[term]).sum()
    }
}
