//! Which passages match a question well.

use std::collections::HashSet;

use super::index::{Group, Passage, PassageIndex, Spot};
use super::overrides;
use super::pieces::Source;
use super::question::Question;
use crate::recall::ranking::{Counts, Ranking, Scores};
use crate::recall::terms::TermSet;

/// Many are in view already, so far more are offered than can be shown. They must fit a set of 64 bits.
const MAX_OFFERED: usize = 40;
/// A passage matches well if its terms are worth this share of a question's, or of another message's.
/// For a long message it is enough that they are worth as much as this many terms that occur only once.
const QUESTION_SHARE: f64 = 0.22;
const STATEMENT_SHARE: f64 = 0.4;
const ENOUGH_UNIQUE_TERMS: f64 = 3.5;
/// A passage that has only one term needs this many times the share.
const ALONE_FACTOR: f64 = 1.3;
/// One that has none of the question's numbers may be about another order or ticket, and needs this many.
const OTHER_NUMBER_FACTOR: f64 = 1.5;
/// A shorter passage is scored as if it had this many words, since its heading takes room too.
const LEAST_WORDS: usize = 40;
/// A term that no passage has may be a synonym or a new subject, so it counts for this much of a unique one.
const ABSENT_WEIGHT: f64 = 0.4;
/// Terms that are in more than this share of the passages single none of them out.
const COMMON_SHARE: f64 = 0.15;
/// A term on its own must be in no more than this share of them, or than this many.
const RARE_SHARE: f64 = 0.02;
const RARE_PASSAGES: usize = 4;
/// A passage must reach this share of the best score.
const LEAST_OF_BEST: f64 = 0.5;
/// A term in the next or the last passage, such as a heading, counts for about a third of one in its own.
const NEIGHBOUR_WEIGHT: f64 = 0.7;
/// A reply seldom repeats the words of what it answers, so it gets this share of that one's score.
const REPLY_SHARE: f64 = 0.8;

/// The passages to offer, the best first.
pub(super) struct Chosen {
    pub(super) offers: Vec<Offer>,
    pub(super) scores: Scores,
}

/// A passage that is shown only with the later ones that may override it.
pub(super) struct Offer {
    pub(super) spot: Spot,
    /// The question's terms in it.
    pub(super) terms: TermSet,
    pub(super) later: Vec<Spot>,
}

/// A passage, with its place among all of them.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub(super) at: usize,
    pub(super) terms: TermSet,
    pub(super) passage: &'a Passage,
    pub(super) group: &'a Group,
}

impl Offer {
    pub(super) fn spots(&self) -> impl Iterator<Item = Spot> {
        [self.spot].into_iter().chain(self.later.iter().copied())
    }
}

pub(super) fn choose(index: &PassageIndex, question: &Question) -> Chosen {
    let (all, hits, ranking) = search(index, question);
    let (scores, least) = (ranking.scores(), least_worth(&ranking, question));
    let numbered = question.terms.numbered();
    let is_good = |terms: TermSet| {
        let is_other = numbered != 0 && terms & numbered == 0;
        let least = if terms.is_power_of_two() { least.alone } else { least.together };
        scores.worth(terms) >= least * if is_other { OTHER_NUMBER_FACTOR } else { 1.0 }
    };
    let good = hits.iter().filter(|(at, _)| is_good(all[*at].terms));
    let score = |(at, counts): &(usize, Counts)| {
        let Found { passage, group, terms, .. } = all[*at];
        let own = scores.of(counts, group.words_of(passage).len().max(LEAST_WORDS));
        let around = NEIGHBOUR_WEIGHT * scores.worth(terms_around(&all, *at) & !terms);
        ((own + around) * weight(passage.source), all[*at])
    };
    let mut ranked = best(good.map(score).collect());
    let replies = ranked
        .iter()
        .filter_map(|(score, found)| Some((score * REPLY_SHARE, reply_to(found, &all)?)));
    ranked = best(replies.chain(ranked.iter().copied()).collect());

    let ranked = Vec::from_iter(ranked.into_iter().map(|(_, found)| found));
    let later = overrides::of_each(&ranked, &all, &scores, question, index);
    let offer =
        |(found, later): (Found, _)| Offer { spot: found.passage.spot, terms: found.terms, later };
    Chosen { offers: ranked.into_iter().zip(later).map(offer).collect(), scores }
}

/// Every passage, and the counts of those that have a term.
fn search<'a>(
    index: &'a PassageIndex,
    question: &Question,
) -> (Vec<Found<'a>>, Vec<(usize, Counts)>, Ranking) {
    let (mut matcher, mut ranking) =
        (question.terms.matcher(), Ranking::new(question.terms.list().len()));
    let (mut all, mut hits) = (Vec::new(), Vec::new());
    for group in index.groups() {
        let terms_of = Vec::from_iter(group.spellings.iter().map(|word| matcher.terms_of(word)));
        for passage in &group.passages {
            let (words, mut counts) = (group.words_of(passage), Counts::new());
            words
                .iter()
                .map(|id| terms_of[*id as usize])
                .filter(|terms| *terms != 0)
                .for_each(|terms| counts.add(terms));
            ranking.read(words.len(), counts.terms);
            all.push(Found { at: all.len(), terms: counts.terms, passage, group });
            hits.extend((counts.terms != 0).then(|| (all.len() - 1, counts)));
        }
    }
    (all, hits, ranking)
}

/// What the terms of a passage must be worth for it to match well.
struct LeastWorth {
    together: f64,
    /// One term may be there by chance, so it must be worth more.
    alone: f64,
}

fn least_worth(ranking: &Ranking, question: &Question) -> LeastWorth {
    let unique = ranking.rarity(1);
    let worth = |term: usize| match ranking.having(term) {
        // Most pairs of characters in a script without spaces are no words at all.
        0 if question.terms.list()[term].word.starts_with(crate::text::words::is_unspaced) => 0.0,
        0 => unique * ABSENT_WEIGHT,
        having => ranking.rarity(having),
    };
    let all: f64 = (0..question.terms.list().len()).map(worth).sum();
    let if_in =
        |share| ranking.rarity(crate::text::share(ranking.texts(), share).max(RARE_PASSAGES));
    let part = if question.asks { QUESTION_SHARE } else { STATEMENT_SHARE };
    let together = (all * part).min(unique * ENOUGH_UNIQUE_TERMS).max(if_in(COMMON_SHARE));
    let is_all = question.terms.list().len() == 1 && question.asks;
    let alone = if is_all { together } else { (all * part * ALONE_FACTOR).max(if_in(RARE_SHARE)) };
    LeastWorth { together, alone }
}

/// The terms in the passages on either side of the one `at` this place, within its message.
fn terms_around(all: &[Found], at: usize) -> TermSet {
    let near = all[at.saturating_sub(1)..].iter().take(2 + at.min(1));
    let of_message =
        near.filter(|other| other.passage.spot.position == all[at].passage.spot.position);
    of_message.fold(0, |terms, other| terms | other.terms)
}

/// People ask about what was said more than about what was printed, of which there is far more.
fn weight(source: Source) -> f64 {
    match source {
        Source::User | Source::OtherAgent => 1.25,
        Source::Assistant => 1.15,
        Source::Call | Source::Output | Source::Unsure | Source::Attached => 1.0,
    }
}

/// The best of `scored`, each once, and the later among equals.
fn best(mut scored: Vec<(f64, Found)>) -> Vec<(f64, Found)> {
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.at.cmp(&a.1.at)));
    let (least, mut seen) =
        (scored.first().map_or(0.0, |(best, _)| best * LEAST_OF_BEST), HashSet::new());
    let good = scored.into_iter().take_while(|(score, _)| *score >= least);
    good.filter(|(_, found)| seen.insert(found.at)).take(MAX_OFFERED).collect()
}

/// The start of the assistant's answer to a user's passage, or of a call's result.
fn reply_to<'a>(found: &Found, all: &[Found<'a>]) -> Option<Found<'a>> {
    let (own, next) = (found.passage, *all.get(found.at + 1)?);
    let is_whole = own.spot.start == 0
        && all[..found.at].last().is_none_or(|before| before.passage.source != Source::Call);
    let answers = match own.source {
        Source::User => next.passage.source == Source::Assistant,
        // A call with long arguments writes something, and its result only confirms that.
        Source::Call => next.passage.source == Source::Output && is_whole,
        _ => false,
    };
    answers.then_some(Found { terms: 0, ..next })
}
