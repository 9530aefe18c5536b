//! The kept lines of each file, in file order, with when they were seen and what came since.
//!
//! ```text
//! == src/app.py
//! -- read at #12; the file changed at #20
//! [40]
//! def total(order):
//!     return sum(order.lines)
//! -- written at #20
//!     return round(sum(order.lines), 2)
//! ```

use std::collections::{BTreeMap, BTreeSet};

use super::steps::names_lines;
use crate::ledger::Index;
use crate::ledger::observe::record::{Line, Passage, Source};
use crate::ledger::select::rank::{MIN_LINE_BYTES, Place};
use crate::ledger::select::steps::Selection;

/// Two kept lines are joined over this many short ones.
const MAX_JOINED: usize = 2;

/// Lines that can be put in one order: numbered ones of one version of a file, or else those of
/// one passage.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    /// The change that ended it; none has, for the greatest.
    until: usize,
    /// The first call that may have changed it; none has, for the greatest.
    doubted: usize,
    passage: Option<(usize, usize)>,
}

pub(crate) fn write(selection: &Selection) -> String {
    let index = selection.index;
    let mut lines = Vec::new();
    for (path, chosen) in &selection.files {
        lines.push(format!("== {path}"));
        let mut versions: BTreeMap<Version, Vec<Place>> = BTreeMap::new();
        let doubting: Vec<_> =
            index.records.iter().enumerate().filter(|(_, call)| call.reach.cover(path)).collect();
        for &place in &chosen.lines {
            let (passage, line) = line_at(index, place);
            let next = index.files.get(path).and_then(|file| file.changed_after(passage.message));
            let (until, maybe) = match next {
                Some(change) if change.is_certain => (change.message, None),
                other => (usize::MAX, other.map(|change| change.message)),
            };
            let doubt = doubting.iter().find(|(at, call)| {
                *at > place.record || *at == place.record && call.reach.cover_own_write(path)
            });
            let doubt = doubt.map(|(_, call)| call.message).filter(|message| *message < until);
            let doubt = doubt.into_iter().chain(maybe).min();
            let passage = line.number.is_none().then_some((place.record, place.passage));
            versions
                .entry(Version { until, doubted: doubt.unwrap_or(usize::MAX), passage })
                .or_default()
                .push(place);
        }
        for (version, mut places) in versions {
            places.sort_by_key(|place| (line_at(index, *place).1.number, *place));
            lines.push(label(index, &places, &version));
            write_lines(index, &places, &mut lines);
        }
        lines.extend(names_lines(index, &chosen.names).iter().map(|names| format!("-- {names}")));
    }
    lines.join("\n")
}

fn line_at(index: &Index, place: Place) -> (&Passage, &Line) {
    let passage = index.at(place).1;
    (passage, &passage.parsed().lines[place.item])
}

fn label(index: &Index, places: &[Place], version: &Version) -> String {
    let passages = || places.iter().map(|place| index.at(*place).1);
    let is_proven = |path: &str, message: usize| {
        let mut changes = index.files.get(path).into_iter().flat_map(|file| &file.changed);
        changes.any(|change| change.message == message && change.is_certain)
    };
    let verb = |passage: &Passage| match &passage.source {
        Source::Written(path) if is_proven(path, passage.message) => "written",
        Source::Written(_) => "perhaps written",
        _ => "read",
    };
    // Written lines have no numbers, so a version that has any is of one passage.
    let verb = passages().next().map_or("read", verb);
    let messages: BTreeSet<usize> = passages().map(|passage| passage.message).collect();
    let messages: Vec<String> = messages.iter().map(|message| format!("#{message}")).collect();
    let since = match (version.until, version.doubted) {
        (usize::MAX, usize::MAX) => String::new(),
        (usize::MAX, doubted) => format!("; the file may have changed at #{doubted}"),
        (until, _) => format!("; the file changed at #{until}"),
    };
    format!("-- {verb} at {}{since}", messages.join(" "))
}

fn write_lines(index: &Index, places: &[Place], out: &mut Vec<String>) {
    let mut previous: Option<Place> = None;
    for &place in places {
        let (passage, line) = line_at(index, place);
        match previous.and_then(|previous| joining(index, previous, place)) {
            Some(between) => {
                out.extend(between.iter().map(|line| passage.at(&line.span).to_owned()))
            }
            None => match line.number {
                Some(number) => out.push(format!("[{number}]")),
                None => out.extend(previous.map(|_| "…".to_owned())),
            },
        }
        out.push(passage.at(&line.span).to_owned());
        previous = Some(place);
    }
}

/// The few short lines between two kept ones, if that is all that parts them.
fn joining(index: &Index, from: Place, to: Place) -> Option<&[Line]> {
    let ((passage, last), first) = (line_at(index, to), line_at(index, from).1);
    let gap = match (first.number, last.number) {
        (Some(first), Some(last)) => last.checked_sub(first)? as usize,
        _ => to.item - from.item,
    };
    let between = passage.parsed().lines.get(to.item.checked_sub(gap.checked_sub(1)?)?..to.item)?;
    let is_short = |line: &Line| passage.at(&line.span).trim_start().len() < MIN_LINE_BYTES;
    let mut steps = between.iter().rev().zip(1..);
    let is_unbroken = steps.all(|(line, back)| line.number == last.number.map(|last| last - back));
    (between.len() <= MAX_JOINED && is_unbroken && between.iter().all(is_short)).then_some(between)
}
