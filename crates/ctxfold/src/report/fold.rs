//! One fold in a report: what the model saw once it was made.

use serde::Serialize;

use super::Entry;
use super::sizes::holds_fold;
use crate::History;
use crate::replay::{Change, without_filler};

#[derive(Debug, Serialize)]
pub(super) struct FoldEntry {
    /// The index of the first point at which it is in force.
    point: usize,
    handle: Option<String>,
    folded: usize,
    tokens_before: usize,
    tokens_after: usize,
    view: Vec<Seen>,
}

/// A message of a view.
#[derive(Debug, Serialize)]
#[serde(tag = "as", rename_all = "snake_case")]
enum Seen {
    Fold(Entry),
    Kept {
        number: usize,
    },
    Clipped {
        number: usize,
        #[serde(flatten)]
        entry: Entry,
    },
    /// A carried system message, or a repair of a call that has no result.
    Added(Entry),
}

impl FoldEntry {
    pub(super) fn new(change: &Change, history: &History, point: usize, simulated: bool) -> Self {
        let Change { fold, tokens_before, tokens_after, view } = change;
        let (fold_text, clipped) = (fold.text(), fold.clipped());
        let mut unmatched = fold.folded() + 1..fold.made_at() + 1;
        let view = view.iter().map(|message| {
            let is_same = |number: &usize| history.message(*number) == Some(message);
            let is_clipped = |number: &usize| {
                let role = history.message(*number).map(|original| original.role());
                clipped.contains(number) && role == Some(message.role())
            };
            if holds_fold(message, &fold_text) {
                let mut entry = Entry::of(message);
                if simulated {
                    entry.text = without_filler(&entry.text, fold);
                }
                return Seen::Fold(entry);
            }
            let Some(number) = unmatched.clone().find(|at| is_same(at) || is_clipped(at)) else {
                return Seen::Added(Entry::of(message));
            };
            unmatched.start = number + 1;
            match is_same(&number) {
                true => Seen::Kept { number },
                false => Seen::Clipped { number, entry: Entry::of(message) },
            }
        });
        Self {
            point,
            handle: fold.handle().map(Into::into),
            folded: fold.folded(),
            tokens_before: *tokens_before,
            tokens_after: *tokens_after,
            view: view.collect(),
        }
    }
}
