//! Choosing whole sentences from several texts, by signals that hold in any language.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::text::fingerprint;
use crate::text::sentences::{Prose, Sentence, TermCounts};

/// What the mark for a gap costs.
const GAP_TOKENS: usize = 2;
/// A text of this size has 0.7 of the weight of a short one. A long one is often pasted.
const LONG_TOKENS: f32 = 400.0;
/// Below this rarity a sentence is one of dozens of near-repeats, and not worth room that is left over.
const LEAST_RARITY: f32 = 0.1;
/// A term in at most this many sentences names a subject, and sharing this many ties two sentences.
const SUBJECT_SENTENCES: u32 = 4;
const SHARED_SUBJECTS: usize = 2;

pub(crate) struct Candidate<'a> {
    pub(crate) prose: &'a Prose,
    pub(crate) weight: f32,
    /// What its heading costs, once any of it is shown.
    pub(crate) overhead: usize,
}

/// What the caller knows of one sentence.
pub(crate) enum Standing {
    /// It comes before all others.
    Required,
    Weighted(f32),
}

/// For each of `texts`, which are in time order, the sentences to show within `tokens`. If
/// `later_overrides`, a sentence ranks above every earlier one on its subject, so that a rule is not shown
/// without what lifted it.
pub(crate) fn choose(
    texts: &[Candidate],
    mut tokens: usize,
    later_overrides: bool,
    standing: impl Fn(usize, usize, &Sentence) -> Standing,
) -> Vec<Vec<usize>> {
    let counts = TermCounts::of(texts.iter().flat_map(|text| text.prose.sentences()));
    let mut ranked: Vec<(f32, usize, usize)> = Vec::new();
    let mut holders: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (at, text) in texts.iter().enumerate() {
        let weight = text.weight / (1.0 + text.prose.tokens as f32 / LONG_TOKENS).sqrt();
        for (place, sentence) in text.prose.sentences().iter().enumerate() {
            let mut worth = match standing(at, place, sentence) {
                Standing::Required => f32::MAX,
                Standing::Weighted(_) if counts.rarity(sentence) < LEAST_RARITY => 0.0,
                Standing::Weighted(factor) => factor * weight * counts.worth(sentence),
            };
            let is_subject = |term: &&u64| (2..=SUBJECT_SENTENCES).contains(&counts.get(**term));
            let mut earlier = Vec::new();
            for term in sentence.terms.iter().filter(is_subject).filter(|_| later_overrides) {
                let holders = holders.entry(*term).or_default();
                earlier.extend(holders.iter().filter(|holder| ranked[**holder].1 != at));
                holders.push(ranked.len());
            }
            earlier.sort_unstable();
            for same in earlier.chunk_by(usize::eq).filter(|same| same.len() >= SHARED_SUBJECTS) {
                worth = worth.max(ranked[same[0]].0.min(f32::MAX / 2.0));
            }
            ranked.push((worth, at, place));
        }
    }
    ranked.retain(|(worth, ..)| *worth > 0.0);
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then((b.1, b.2).cmp(&(a.1, a.2))));

    let mut chosen = vec![Vec::new(); texts.len()];
    let mut shown = FxHashSet::default();
    for (_, at, place) in ranked {
        let (text, sentence) = (&texts[at], &texts[at].prose.sentences()[place]);
        let overhead = if chosen[at].is_empty() { text.overhead } else { 0 };
        let Some(left) = tokens.checked_sub(sentence.tokens + GAP_TOKENS + overhead) else {
            continue;
        };
        if shown.insert(fingerprint(&text.prose.text[sentence.range.clone()])) {
            chosen[at].push(place);
            tokens = left;
        }
    }
    chosen.iter_mut().for_each(|places| places.sort_unstable());
    chosen
}
