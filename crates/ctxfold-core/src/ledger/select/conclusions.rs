//! Which sentences of the assistant and of its sub-agents a fold keeps.

use rustc_hash::FxHashSet;

use super::sentences::{self, Candidate, Standing};
use crate::ledger::Index;
use crate::ledger::observe::remarks::{Remark, RemarkKind};
use crate::ledger::render::{Entry, masked};
use crate::text::sentences::{QUESTION_MARKS, Sentence, terms};

/// A shorter aside announces the next call, which is listed anyway.
const ANNOUNCEMENT_BYTES: usize = 90;
const ANNOUNCEMENT_WEIGHT: f32 = 0.3;
/// A report with more sentences than this opens by saying that it is a report.
const PREAMBLE_SENTENCES: usize = 10;
/// What was said this many messages ago has lost a quarter of its weight. It never loses over half.
const FADE_MESSAGES: f32 = 60.0;
/// The question that a short reply answers is in this much of the end of the message before it.
const QUESTION_BYTES: usize = 320;
const MAX_QUESTIONS: usize = 12;
/// A reply as short as "do it" needs what came before, even if that was no question.
const BARE_REPLY_TOKENS: usize = 6;
/// A sentence says nothing new if the summary has this share of its terms.
const REPEATED_SHARE: f32 = 0.9;
const LINE_TOKENS: usize = 7;

/// The remarks among the first `folded` messages, within `tokens`. The ends of those that were `asked`
/// come first.
pub(crate) fn choose(
    index: &Index,
    folded: usize,
    asked: &[(usize, usize)],
    summary: &str,
    tokens: usize,
) -> Vec<Entry> {
    let says_enough = |remark: &&Remark| {
        remark.kind != RemarkKind::Aside || remark.prose.text.len() > ANNOUNCEMENT_BYTES
    };
    let remarks = index.remarks.all.iter().filter(|remark| remark.message <= folded);
    let remarks = Vec::from_iter(remarks.filter(says_enough));
    let is_question = |remark: &Remark| {
        let end = crate::text::tail(&remark.prose.text, QUESTION_BYTES);
        let needs_it = |reply: usize| reply <= BARE_REPLY_TOKENS || end.contains(QUESTION_MARKS);
        asked.iter().any(|(message, reply)| *message == remark.message && needs_it(*reply))
    };
    let questions = (0..remarks.len()).rev().filter(|at| is_question(remarks[*at]));
    let questions = FxHashSet::from_iter(questions.take(MAX_QUESTIONS));
    let summarised = FxHashSet::from_iter(terms(summary).map(|term| term.key));

    let standing = |at: usize, place: usize, sentence: &Sentence| {
        let Remark { prose, kind, .. } = remarks[at];
        let is_last = place + 1 == prose.sentences().len();
        let is_near_end = is_last || prose.text.len() - sentence.range.start <= QUESTION_BYTES;
        let known = sentence.terms.iter().filter(|term| summarised.contains(term)).count();
        let announces = prose.text[sentence.range.clone()].ends_with(':')
            || place == 0
                && *kind == RemarkKind::Report
                && prose.sentences().len() > PREAMBLE_SENTENCES
            || is_last && *kind == RemarkKind::Aside && sentence.range.len() <= ANNOUNCEMENT_BYTES;
        // An assistant writes names and numbers all the time, so they tell less here.
        match () {
            () if is_near_end && questions.contains(&at) => Standing::Required,
            () if known as f32 >= REPEATED_SHARE * sentence.terms.len() as f32 => {
                Standing::Weighted(0.0)
            }
            () => Standing::Weighted(
                if announces { ANNOUNCEMENT_WEIGHT } else { 1.0 } / sentence.weight.max(1.0).sqrt(),
            ),
        }
    };
    let texts = Vec::from_iter(remarks.iter().map(|remark| {
        let weight = match remark.kind {
            RemarkKind::Reply => 1.0,
            RemarkKind::Report => 0.8,
            RemarkKind::Aside => 0.8,
        };
        let freshness = FADE_MESSAGES / (FADE_MESSAGES + (folded - remark.message) as f32);
        Candidate {
            prose: &remark.prose,
            weight: weight * (1.0 + freshness),
            overhead: LINE_TOKENS,
        }
    }));
    let chosen = sentences::choose(&texts, tokens, false, standing);
    let shown = remarks.iter().zip(chosen).filter(|(_, chosen)| !chosen.is_empty());
    let entry = |(remark, chosen): (&&Remark, Vec<usize>)| {
        let speaker = if remark.kind == RemarkKind::Report { "sub-agent" } else { "assistant" };
        Entry::remark(remark.message, speaker, &masked(index, &remark.prose.abridged(&chosen)))
    };
    shown.map(entry).collect()
}
