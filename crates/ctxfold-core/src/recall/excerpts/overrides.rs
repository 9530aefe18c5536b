//! The later passages that may override one, and so must be shown with it. This goes by words alone.

use super::choose::Found;
use super::index::{PassageIndex, Spot};
use super::pieces::Source;
use super::question::Question;
use crate::recall::ranking::Scores;
use crate::recall::terms::members;

/// A later passage is on the same subject if it has this share of the terms that an earlier one matched:
/// the first for the user's words, which override anything, and the second for the same speaker's.
const USERS_SUBJECT: f64 = 0.5;
const SAME_SUBJECT: f64 = 0.75;
/// A correction such as "make that 9090" is no longer than this, and a doubt such as "are you sure?" than this.
const SHORT_BYTES: usize = 160;
const DOUBT_BYTES: usize = 32;
/// A word that occurs no more often than this ties two passages together.
const RARE_OCCURRENCES: u32 = 6;

/// Those of each of `offered`. `all` are in order.
pub(super) fn of_each(
    offered: &[Found],
    all: &[Found],
    scores: &Scores,
    question: &Question,
    index: &PassageIndex,
) -> Vec<Vec<Spot>> {
    let matching = Vec::from_iter(all.iter().filter(|found| found.terms != 0).copied());
    let of_one = |(found, naming): (&Found, [Option<Spot>; 2])| {
        let later = after(found, &matching);
        let on_subject = [Source::User, found.passage.source]
            .map(|source| last_on_subject(found, later, scores, source));
        let next = next_exchange(found, after(found, all));
        [next, on_subject, naming].into_iter().flatten().flatten().collect()
    };
    offered.iter().zip(last_with_rare_word(offered, all, question, index)).map(of_one).collect()
}

/// Those of `list` that are in later messages than `found`.
fn after<'l, 'a>(found: &Found, list: &'l [Found<'a>]) -> &'l [Found<'a>] {
    &list
        [list.partition_point(|other| other.passage.spot.position <= found.passage.spot.position)..]
}

/// What the user said next, if it is short: it may correct or answer `found` with none of its words.
/// If it doubts the assistant, the start of the reply goes with it.
fn next_exchange(found: &Found, later: &[Found]) -> [Option<Spot>; 2] {
    let is_near = |next: &&Found| {
        is_speech(found) && next.passage.spot.position <= found.passage.spot.position + 2
    };
    let Some(short) = later.iter().take_while(is_near).find(|next| is_users_and_short(next)) else {
        return [None; 2];
    };
    let doubts = found.passage.source == Source::Assistant
        && short.passage.asks
        && short.passage.spot.end <= DOUBT_BYTES;
    let reply = after(short, later)
        .first()
        .filter(|reply| doubts && reply.passage.source == Source::Assistant);
    [Some(short), reply].map(|found| Some(found?.passage.spot))
}

fn last_on_subject(
    found: &Found,
    later: &[Found],
    scores: &Scores,
    source: Source,
) -> Option<Spot> {
    let least = scores.worth(found.terms)
        * if source == Source::User { USERS_SUBJECT } else { SAME_SUBJECT };
    let is_on_it = |next: &&Found| {
        let shared = next.terms & found.terms;
        shared != 0 && next.passage.source == source && scores.worth(shared) >= least
    };
    Some(later.iter().rfind(is_on_it)?.passage.spot)
}

/// For each of `offered`, the last passages that name something which hardly any other does, as "not
/// Tuesday after all" or an edit of a setting does. There is one for each side of the exchange.
fn last_with_rare_word(
    offered: &[Found],
    all: &[Found],
    question: &Question,
    index: &PassageIndex,
) -> Vec<[Option<Spot>; 2]> {
    let rare = rare_words(offered, question, index);
    let mut last = vec![[None; 2]; offered.len()];
    for of_group in all.chunk_by(|a, b| std::ptr::eq(a.group, b.group)) {
        let group = of_group[0].group;
        // For each word, the set of offered passages that have it.
        let mut having = vec![0_u64; group.spellings.len()];
        for (at, id) in
            rare.iter().filter_map(|(at, word)| Some((at, group.vocabulary.get(*word)?)))
        {
            having[*id as usize] |= 1 << at;
        }
        for next in of_group {
            let set =
                group.words_of(next.passage).iter().fold(0, |set, id| set | having[*id as usize]);
            for at in members(set).filter(|at| may_override(next, &offered[*at])) {
                let is_assistants = matches!(next.passage.source, Source::Assistant | Source::Call);
                last[at][usize::from(is_assistants)] = Some(next.passage.spot);
            }
        }
    }
    last
}

/// The words that tie each of `offered` to another passage, with its place among them.
fn rare_words<'a>(
    offered: &[Found<'a>],
    question: &Question,
    index: &PassageIndex,
) -> Vec<(usize, &'a str)> {
    let occurrences = |word: &str| -> u32 {
        index
            .groups()
            .filter_map(|group| Some(group.occurrences[*group.vocabulary.get(word)? as usize]))
            .sum()
    };
    let (mut matcher, mut rare) = (question.terms.matcher(), Vec::new());
    for (at, found @ Found { group, passage, .. }) in offered.iter().enumerate() {
        let ids = group.words_of(passage).iter().map(|id| *id as usize);
        for word in ids
            .filter(|id| group.occurrences[*id] <= RARE_OCCURRENCES)
            .map(|id| &*group.spellings[id])
        {
            // Short words are mostly grammar, which is rare too among tool output.
            let is_specific = match is_speech(found) {
                true => {
                    word.len() >= 6
                        || word.len() >= 3 && word.contains(char::is_numeric)
                        || matcher.terms_of(word) != 0
                }
                false => word.len() >= 5 && word.contains(|c: char| c == '_' || c.is_numeric()),
            };
            rare.extend(
                (is_specific && (2..=RARE_OCCURRENCES).contains(&occurrences(word)))
                    .then_some((at, word)),
            );
        }
    }
    rare
}

fn may_override(next: &Found, found: &Found) -> bool {
    next.passage.spot.position > found.passage.spot.position
        && match (found.passage.source, next.passage.source) {
            (Source::User | Source::Assistant, Source::User) => is_users_and_short(next),
            (Source::Assistant, Source::Assistant) => next.terms & found.terms != 0,
            (Source::Output, Source::Call | Source::Output) => true,
            _ => false,
        }
}

fn is_speech(found: &Found) -> bool {
    matches!(found.passage.source, Source::User | Source::Assistant)
}

fn is_users_and_short(found: &Found) -> bool {
    found.passage.source == Source::User && found.passage.spot.end <= SHORT_BYTES
}
