//! Choosing the steps, lines and names that fit a budget.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Kept;
use super::rank::{Place, Ranking};
use super::seen::Seen;
use crate::ledger::Index;
use crate::ledger::infer::files::Path;
use crate::ledger::observe::record::{Kind, Source, line_key};
use crate::ledger::render::{is_unused_secret, steps};
use crate::text::{estimate_tokens, fingerprint, share};

/// The shares of the budget for side effects, the latest errors, other calls and the latest edits.
const SIDE_EFFECT_SHARE: f64 = 0.4;
const ERROR_SHARE: f64 = 0.08;
const ERROR_FLOOR_TOKENS: usize = 200;
const MAX_ERRORS: usize = 4;
const CALL_SHARE: f64 = 0.14;
const CALL_FLOOR_TOKENS: usize = 250;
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
/// A log or a table repeats its lines and names with other numbers, and a few of each kind say as much as all.
const MAX_ALIKE: usize = 4;
/// More names than this under one step are a list that is better asked for again.
const MAX_STEP_NAMES: usize = 24;
/// A search for something that still fits ends after this many that do not.
const MAX_MISSES: usize = 40;

/// A step that is listed only to say where its lines or names are from is brief.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Detail {
    Brief,
    Full,
    Errors,
}

/// The lines and names to show under one step or file.
#[derive(Default)]
pub(crate) struct Chosen {
    pub(crate) lines: Vec<Place>,
    pub(crate) names: Vec<Place>,
}

pub(crate) struct Selection<'a> {
    pub(crate) index: &'a Index,
    /// By record.
    pub(crate) steps: BTreeMap<usize, (Detail, Chosen)>,
    pub(crate) files: BTreeMap<Path, Chosen>,
    seen: Seen,
    passages: FxHashSet<(usize, usize)>,
    shapes: FxHashMap<u64, usize>,
    spent: usize,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(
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
        selection.add_side_effects(folded, share(tokens, SIDE_EFFECT_SHARE));
        let for_errors = share(tokens, ERROR_SHARE).max(ERROR_FLOOR_TOKENS.min(tokens / 6));
        selection.add_errors(folded, selection.spent + for_errors);
        let for_calls = share(tokens, CALL_SHARE).max(CALL_FLOOR_TOKENS.min(tokens / 4));
        selection.add_calls(&[Kind::Work, Kind::Look], folded, selection.spent + for_calls);
        selection.add_lines(&ranking.edits, selection.spent + share(tokens, EDIT_SHARE));
        selection.add_lines(&ranking.lines, tokens - for_names);
        selection.add_names(&ranking.names, tokens);
        selection.add_lines(&ranking.lines, tokens);
        selection.add_calls(&[Kind::SideEffect, Kind::Work, Kind::Look], folded, tokens);
        selection
    }

    pub(crate) fn count(&self, kept: &mut Kept) {
        let chosen = || self.steps.values().map(|(_, chosen)| chosen).chain(self.files.values());
        kept.calls = self.steps.len();
        kept.errors = self.steps.values().filter(|(detail, _)| *detail == Detail::Errors).count();
        kept.lines = chosen().map(|chosen| chosen.lines.len()).sum();
        kept.names = chosen().map(|chosen| chosen.names.len()).sum();
    }

    /// The latest run of each call of these kinds, newest first.
    fn add_calls(&mut self, kinds: &[Kind], folded: usize, limit: usize) {
        let records = &self.index.records;
        for &kind in kinds {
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

    /// Newest first. All are named before any shows its result, so that none is made twice.
    fn add_side_effects(&mut self, folded: usize, limit: usize) {
        let records = self.index.records.iter().enumerate().rev();
        let all = records.filter(|(_, r)| r.kind == Kind::SideEffect && r.message <= folded);
        for detail in [Detail::Brief, Detail::Full] {
            let mut listed = FxHashSet::default();
            for (at, _) in all.clone().filter(|(_, record)| listed.insert(record.key)) {
                self.open_step(at, detail, 0, limit);
            }
        }
    }

    /// The latest distinct errors.
    fn add_errors(&mut self, folded: usize, limit: usize) {
        let mut listed = FxHashSet::default();
        let records = self.index.records.iter().enumerate().rev();
        let failed = records.filter(|(_, r)| r.message <= folded && !r.errors.is_empty());
        for (at, _) in failed.filter(|(_, r)| listed.insert(r.errors.last())).take(MAX_ERRORS) {
            self.open_step(at, Detail::Errors, 0, limit);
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
            let step = self.steps.get(&place.record).filter(|_| passage.source.path().is_none());
            if step.is_some_and(|(_, chosen)| chosen.names.len() >= MAX_STEP_NAMES) {
                continue;
            }
            let name = passage.at(span);
            if passage.source != Source::Records
                && self.has_enough_like(&format!("{} {name}", place.record))
                || is_unused_secret(index, name, passage.line_at(span))
            {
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
        let line = steps::line(self.index, record, detail);
        let paid =
            listed.map_or(0, |listed| estimate_tokens(&steps::line(self.index, record, listed)));
        if !self.spend((estimate_tokens(&line) + LINE_TOKENS).saturating_sub(paid) + extra, limit) {
            return false;
        }
        self.seen.add_names(&line);
        if detail >= Detail::Full {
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
