//! Choosing the steps, lines and names that fit a budget.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::Path;
use super::rank::{Place, Ranking};
use super::record::{Kind, Source, line_key};
use super::steps::{self, Detail};
use super::{Index, Seen};
use crate::text::{estimate_tokens, fingerprint, share};

/// The shares of the budget for the latest calls, the assistant's own words and its latest edits.
const CALL_SHARE: f64 = 0.12;
const CALL_FLOOR_TOKENS: usize = 250;
const REMARK_SHARE: f64 = 0.08;
const EDIT_SHARE: f64 = 0.12;
/// Names are the cheapest facts, so in a small ledger they come first.
const NAME_SHARE: f64 = 0.32;
const NAME_FLOOR_TOKENS: usize = 700;
const NAME_FLOOR_SHARE: f64 = 0.65;
/// Only the names in this first share of their room are worth listing a step for.
const NAME_STEP_SHARE: f64 = 0.5;
/// What a line costs beyond its text, and what introduces the lines of one passage.
const LINE_TOKENS: usize = 2;
const PASSAGE_TOKENS: usize = 10;
const FINDING_BYTES: usize = 240;
/// A log repeats its lines with other numbers, and a few of each kind say as much as all.
const MAX_ALIKE: usize = 4;
/// A search for something that still fits ends after this many that do not.
const MAX_MISSES: usize = 40;

/// The lines and names to show under one step or file.
#[derive(Default)]
pub(super) struct Chosen {
    pub(super) lines: Vec<Place>,
    pub(super) names: Vec<Place>,
}

pub(super) struct Selection<'a> {
    pub(super) index: &'a Index,
    /// By record.
    pub(super) steps: BTreeMap<usize, (Detail, Chosen)>,
    pub(super) files: BTreeMap<Path, Chosen>,
    seen: Seen,
    passages: FxHashSet<(usize, usize)>,
    shapes: FxHashMap<u64, usize>,
    spent: usize,
}

impl<'a> Selection<'a> {
    pub(super) fn new(
        index: &'a Index,
        ranking: &Ranking,
        seen: Seen,
        folded: usize,
        tokens: usize,
    ) -> Self {
        let (steps, files, passages, shapes) = Default::default();
        let mut selection = Self { index, steps, files, seen, passages, shapes, spent: 0 };
        let for_names =
            share(tokens, NAME_SHARE).max(NAME_FLOOR_TOKENS.min(share(tokens, NAME_FLOOR_SHARE)));
        selection
            .add_calls(folded, share(tokens, CALL_SHARE).max(CALL_FLOOR_TOKENS.min(tokens / 4)));
        selection.add_remarks(folded, selection.spent + share(tokens, REMARK_SHARE));
        selection.add_lines(&ranking.edits, selection.spent + share(tokens, EDIT_SHARE));
        selection.add_lines(&ranking.lines, tokens - for_names);
        selection.add_names(&ranking.names, tokens);
        selection.add_lines(&ranking.lines, tokens);
        selection.add_calls(folded, tokens);
        selection
    }

    /// The latest run of each call, newest first; calls that only look come after the others.
    fn add_calls(&mut self, folded: usize, limit: usize) {
        let records = &self.index.records;
        for kind in [Kind::Deed, Kind::Look] {
            let mut listed = FxHashSet::default();
            let calls = records
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, r)| r.kind == kind && r.message <= folded);
            for (at, _) in calls.filter(|(_, record)| listed.insert(&record.label)) {
                let limit_for_full = limit.min(self.spent + limit / 3);
                if !self.open_step(at, Detail::Full, 0, limit_for_full)
                    && !self.open_step(at, Detail::Brief, 0, limit)
                {
                    break;
                }
            }
        }
    }

    /// The assistant's last remark and the replies that ended its turns say how far the work got.
    fn add_remarks(&mut self, folded: usize, limit: usize) {
        let index = self.index;
        let replies: FxHashSet<usize> = index.words.replies().collect();
        let remarks = index.records.iter().enumerate().rev();
        let remarks =
            remarks.filter(|(_, record)| record.kind == Kind::Remark && record.message <= folded);
        let mut remarks: Vec<_> = remarks.enumerate().collect();
        // A short remark mostly announces the next call, which is listed anyway.
        remarks.retain(|(_, (_, record))| {
            record.label.len() > FINDING_BYTES || replies.contains(&record.message)
        });
        let last = remarks.first().map(|(age, _)| *age);
        remarks.sort_by_key(|(age, (_, record))| {
            Some(*age) != last && !replies.contains(&record.message)
        });
        for (_, (at, record)) in remarks.into_iter().take(MAX_MISSES) {
            if !self.open_step(at, Detail::Full, 0, limit) && replies.contains(&record.message) {
                self.open_step(at, Detail::Brief, 0, limit);
            }
        }
    }

    fn add_lines(&mut self, ranked: &[Place], limit: usize) {
        let (index, mut misses) = (self.index, 0);
        for &place in ranked {
            let (record, passage) = index.at(place);
            let span = &passage.parsed().lines[place.item].span;
            if self.seen.lines.contains(&span.key) {
                continue;
            }
            let text = passage.at(span);
            if passage.source == Source::Output && self.has_enough_like(text) {
                continue;
            }
            let added = if passage.source == Source::Typed && record.label.contains(text.trim()) {
                self.open_step(place.record, Detail::Full, 0, limit)
            } else {
                let is_first = passage.source.path().is_some()
                    && !self.passages.contains(&(place.record, place.passage));
                let cost =
                    span.tokens as usize + LINE_TOKENS + if is_first { PASSAGE_TOKENS } else { 0 };
                self.group(place, cost, limit).map(|chosen| chosen.lines.push(place)).is_some()
            };
            if added {
                self.passages.insert((place.record, place.passage));
                self.seen.lines.insert(span.key);
                self.seen.add_names(text);
            }
            misses += usize::from(!added);
            if misses > MAX_MISSES {
                return;
            }
        }
    }

    /// Counts `line` among the lines of output that differ from it only in their numbers.
    fn has_enough_like(&mut self, line: &str) -> bool {
        let shape = fingerprint(&line.replace(|c: char| c.is_ascii_digit(), ""));
        let alike = self.shapes.entry(shape).or_default();
        *alike += 1;
        *alike > MAX_ALIKE
    }

    fn add_names(&mut self, ranked: &[Place], limit: usize) {
        let (index, mut misses) = (self.index, 0);
        let last_opening = self.spent + share(limit.saturating_sub(self.spent), NAME_STEP_SHARE);
        for &place in ranked {
            let passage = index.at(place).1;
            let span = &passage.parsed().names[place.item];
            if self.seen.names.contains(&span.key) {
                continue;
            }
            let is_listed =
                passage.source.path().is_some() || self.steps.contains_key(&place.record);
            if !is_listed && self.spent > last_opening {
                continue;
            }
            match self.group(place, span.tokens as usize, limit) {
                Some(chosen) => chosen.names.push(place),
                None if misses == MAX_MISSES => return,
                None => {
                    misses += 1;
                    continue;
                }
            }
            self.seen.add_names(passage.name_at(span));
        }
    }

    /// The step or file that `place` belongs under, if that and `cost` more are within `limit`.
    fn group(&mut self, place: Place, cost: usize, limit: usize) -> Option<&mut Chosen> {
        let Some(path) = self.index.at(place).1.source.path() else {
            let opened = self.open_step(place.record, Detail::Brief, cost, limit);
            return self.steps.get_mut(&place.record).filter(|_| opened).map(|(_, chosen)| chosen);
        };
        let heading = if self.files.contains_key(path) { 0 } else { estimate_tokens(path) + 5 };
        self.spend(heading + cost, limit).then(|| {
            self.seen.add_names(if heading > 0 { path } else { "" });
            self.files.entry(path.clone()).or_default()
        })
    }

    /// Lists a record in at least this detail, if that and `extra` more are within `limit`.
    fn open_step(&mut self, at: usize, detail: Detail, extra: usize, limit: usize) -> bool {
        let record = &self.index.records[at];
        let listed = self.steps.get(&at).map(|(detail, _)| *detail);
        if listed >= Some(detail) {
            return self.spend(extra, limit);
        }
        let line = steps::line(record, detail);
        let paid = listed.map_or(0, |listed| estimate_tokens(&steps::line(record, listed)));
        if !self.spend((estimate_tokens(&line) + LINE_TOKENS).saturating_sub(paid) + extra, limit) {
            return false;
        }
        self.seen.add_names(&line);
        if detail == Detail::Full {
            self.seen
                .lines
                .insert(line_key(record.label.trim_start_matches("$ ").trim_end_matches(" …")));
        }
        self.steps.entry(at).or_insert((detail, Chosen::default())).0 = detail;
        true
    }

    fn spend(&mut self, cost: usize, limit: usize) -> bool {
        let fits = self.spent + cost <= limit;
        self.spent += if fits { cost } else { 0 };
        fits
    }
}
