//! The log of steps: each call with how it ended, and under it the lines and names kept from it.
//!
//! ```text
//! #14 $ python check.py … → exit 1 | KeyError: 'zone'
//!   > a line that was typed
//!   | a line of output
//!   names: order_77 /srv/app.py
//! ```

use crate::ledger::Index;
use crate::ledger::infer::output::Outcome;
use crate::ledger::observe::record::{Record, Source};
use crate::ledger::select::rank::Place;
use crate::ledger::select::steps::{Detail, Selection};

const NAMES_IN_A_LINE: usize = 8;

/// A call, how it ended if that is known, and the part of its result that `detail` has room for.
pub(crate) fn line(index: &Index, record: &Record, detail: Detail) -> String {
    let status = match record.outcome {
        // A brief label may leave out the pipe whose end gave this status.
        Outcome::Exited(0) if detail == Detail::Brief => String::new(),
        Outcome::Exited(status) => format!(" → exit {status}"),
        Outcome::Confirmed => " → done".into(),
        Outcome::Failed => " → failed".into(),
        Outcome::Running => " → was left running".into(),
        Outcome::Unanswered => " → no result".into(),
        Outcome::Unknown | Outcome::Suspect => String::new(),
    };
    let (label, quoted) = match detail {
        Detail::Brief if record.outcome != Outcome::Suspect && record.errors.is_empty() => {
            (&record.brief, &[][..])
        }
        Detail::Brief => (&record.brief, &record.answer[..]),
        Detail::Full => (&record.label, &record.answer[..]),
        Detail::Errors => (&record.label, &record.errors[..]),
    };
    // An old failure must not pass for the state of things.
    let is_rerun = |later: &&std::sync::Arc<Record>| later.key.is_some() && later.key == record.key;
    let has_failed = record.outcome.may_be_failure() || !record.errors.is_empty();
    let last_run = has_failed.then(|| index.records.iter().rfind(is_rerun)).flatten();
    let again = last_run.filter(|later| later.message > record.message);
    let again =
        again.map(|later| format!(" (run again at #{})", later.message)).unwrap_or_default();
    let joint = if quoted.len() > 1 { "\n  | " } else { " | " };
    let quoted: String = quoted.iter().flat_map(|line| [joint, line]).collect();
    format!("#{} {label}{status}{again}{quoted}", record.message)
}

/// Each step's message and text.
pub(super) fn write(selection: &Selection) -> Vec<(usize, String)> {
    let index = selection.index;
    let mut steps = Vec::new();
    for (at, (detail, chosen)) in &selection.steps {
        let record = &index.records[*at];
        let mut lines = vec![line(index, record, *detail)];
        let mut places = chosen.lines.clone();
        places.sort_unstable();
        for &place in &places {
            let passage = index.at(place).1;
            let mark = if passage.source == Source::Typed { '>' } else { '|' };
            let text = passage.at(&passage.parsed().lines[place.item].span);
            if !lines[0].contains(text.trim()) {
                // Part of a list or of a message must not pass for all of it.
                let next = Place { item: place.item + 1, ..place };
                let goes_on = next.item < passage.parsed().lines.len()
                    && places.binary_search(&next).is_err();
                lines.push(format!("  {mark} {text}{}", if goes_on { " …" } else { "" }));
            }
        }
        lines.extend(names_lines(index, &chosen.names).iter().map(|names| format!("  {names}")));
        steps.push((record.message, lines.join("\n")));
    }
    steps
}

/// Names in the order in which they stood.
pub(super) fn names_lines(index: &Index, places: &[Place]) -> Vec<String> {
    let mut places = places.to_vec();
    places.sort_unstable();
    let name = |place: Place| {
        let passage = index.at(place).1;
        passage.name_at(&passage.parsed().names[place.item])
    };
    let names: Vec<&str> = places.into_iter().map(name).collect();
    names.chunks(NAMES_IN_A_LINE).map(|names| format!("names: {}", names.join(" "))).collect()
}
