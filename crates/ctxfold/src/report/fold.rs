//! One fold in a report: what the model saw once it was made, and what it no longer saw.
//!
//! ```text
//! before = fixed part + replaced + kept
//! after  = fixed part + new      + kept
//! ```

use std::collections::HashSet;

use serde::Serialize;

use super::Entry;
use super::sizes::holds_fold;
use crate::replay::{Change, Shown, without_filler};
use crate::{Fold, History, Message};

#[derive(Debug, Serialize)]
pub(super) struct FoldEntry {
    /// The index of the first point at which it is in force.
    point: usize,
    handle: Option<String>,
    folded: usize,
    tokens_before: usize,
    tokens_after: usize,
    view: Vec<Seen>,
    /// The messages of the view before it that its own does not have.
    replaced: Vec<Seen>,
}

/// A message of a view.
#[derive(Debug, Serialize)]
#[serde(tag = "as", rename_all = "snake_case")]
enum Seen {
    Fold(Entry),
    /// The fold before, whose text the report has already.
    EarlierFold {
        tokens: usize,
    },
    /// A message as it is in the history.
    Kept {
        number: usize,
    },
    Clipped {
        number: usize,
        #[serde(flatten)]
        entry: Entry,
    },
    WithExcerpts {
        number: usize,
        #[serde(flatten)]
        entry: Entry,
    },
    /// A carried system message, or a repair of a call that has no result.
    Added(Entry),
}

impl FoldEntry {
    pub(super) fn new(change: &Change, history: &History, point: usize, simulated: bool) -> Self {
        let Change { fold, before, after } = change;
        let tokens = |view: &[Message]| {
            history.fixed_tokens() + view.iter().map(Message::tokens).sum::<usize>()
        };
        let mut seen = identify(after, history);
        for item in seen.iter_mut().filter(|_| simulated) {
            if let Seen::Fold(entry) = item {
                entry.text = without_filler(&entry.text, fold);
            }
        }
        let kept: HashSet<usize> = seen.iter().filter_map(Seen::kept).collect();
        let earlier = identify(before, history);
        let replaced = earlier
            .into_iter()
            .filter(|item| item.kept().is_none_or(|number| !kept.contains(&number)));
        let without_text = |item| match item {
            Seen::Fold(entry) => Seen::EarlierFold { tokens: entry.tokens },
            other => other,
        };
        Self {
            point,
            handle: fold.handle().map(Into::into),
            folded: fold.folded(),
            tokens_before: tokens(&before.view),
            tokens_after: tokens(&after.view),
            view: seen,
            replaced: replaced.map(without_text).collect(),
        }
    }
}

impl Seen {
    fn kept(&self) -> Option<usize> {
        if let Self::Kept { number } = self { Some(*number) } else { None }
    }
}

/// What each message is in a view of `history`.
fn identify(Shown { view, fold, with_excerpts }: &Shown, history: &History) -> Vec<Seen> {
    let fold = fold.as_ref();
    let (fold_text, clipped) = fold.map(|fold| (fold.text(), fold.clipped())).unwrap_or_default();
    let mut unmatched = fold.map_or(0, Fold::cut) + 1..history.len() + 1;
    let seen = |message: &Message| {
        if holds_fold(message, &fold_text) {
            return Seen::Fold(Entry::of(message));
        }
        let is_same = |number: &usize| history.message(*number) == Some(message);
        let is_among = |numbers: &[usize], number: &usize| {
            numbers.contains(number)
                && history.message(*number).map(Message::role) == Some(message.role())
        };
        let is_it =
            |at: &usize| is_same(at) || is_among(&clipped, at) || is_among(with_excerpts, at);
        let Some(number) = unmatched.clone().find(is_it) else {
            return Seen::Added(Entry::of(message));
        };
        unmatched.start = number + 1;
        match () {
            () if is_same(&number) => Seen::Kept { number },
            () if clipped.contains(&number) => Seen::Clipped { number, entry: Entry::of(message) },
            () => Seen::WithExcerpts { number, entry: Entry::of(message) },
        }
    };
    view.iter().map(seen).collect()
}
