//! The log of steps: each call with how it ended, and under it the lines and names kept from it.
//!
//! ```text
//! #14 $ python check.py … → exit 1: KeyError: 'zone'
//!   > a line that was typed
//!   | a line of output
//!   names: order_77 /srv/app.py
//! ```

use super::Index;
use super::rank::Place;
use super::record::{Kind, Record, Source};
use super::selection::Selection;
use crate::text::{head, shorten, tail};

/// A brief call keeps this much of each end: the tool is at its start, and a file's name at its end.
const BRIEF_END_BYTES: usize = 32;
const BRIEF_REMARK_BYTES: usize = 160;

/// A step that is listed only to say where its lines or names are from is brief.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Detail {
    Brief,
    Full,
}

pub(super) fn line(record: &Record, detail: Detail) -> String {
    let Record { message, label, outcome, .. } = record;
    match (record.kind, detail) {
        (Kind::Remark, Detail::Full) => format!("#{message} assistant: {label}"),
        (Kind::Remark, Detail::Brief) => {
            format!("#{message} assistant: {}", shorten(label, BRIEF_REMARK_BYTES))
        }
        (_, Detail::Full) => format!("#{message} {label} → {outcome}"),
        (_, Detail::Brief) => {
            let status = outcome.split(':').next().unwrap_or(outcome);
            format!("#{message} {} → {status}", ends(label))
        }
    }
}

fn ends(label: &str) -> String {
    match label.len() > 2 * BRIEF_END_BYTES + 4 {
        true => format!("{}…{}", head(label, BRIEF_END_BYTES), tail(label, BRIEF_END_BYTES)),
        false => label.into(),
    }
}

pub(super) fn write(selection: &Selection) -> String {
    let index = selection.index;
    let mut steps: Vec<_> = selection.steps.iter().collect();
    steps.sort_by_key(|(at, _)| index.records[**at].message);
    let mut lines = Vec::new();
    for (at, (detail, chosen)) in steps {
        lines.push(line(&index.records[*at], *detail));
        let mut places = chosen.lines.clone();
        places.sort_unstable();
        for place in places {
            let passage = index.at(place).1;
            let mark = if passage.source == Source::Typed { '>' } else { '|' };
            lines
                .push(format!("  {mark} {}", passage.at(&passage.parsed().lines[place.item].span)));
        }
        lines.extend(names_line(index, &chosen.names).map(|names| format!("  {names}")));
    }
    lines.join("\n")
}

/// Names in the order in which they stood.
pub(super) fn names_line(index: &Index, places: &[Place]) -> Option<String> {
    let mut places = places.to_vec();
    places.sort_unstable();
    let name = |place: Place| {
        let passage = index.at(place).1;
        passage.name_at(&passage.parsed().names[place.item])
    };
    let names: Vec<&str> = places.into_iter().map(name).collect();
    (!names.is_empty()).then(|| format!("names: {}", names.join(" ")))
}
