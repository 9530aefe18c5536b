//! The view: a fold applied to a history.
//!
//! ```text
//! history   S  U  A T  A T  U  A T  A T
//! view      S  [ fold text ]   A T  A T
//! ```

use std::collections::BTreeMap;

use crate::conversation::{Excerpts, Fold, History, pairing};
use crate::wire::{Message, Role};

/// The estimated size of a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewSize {
    pub(crate) estimate: usize,
    /// The part that every provider counts.
    pub(crate) firm: usize,
    /// Whether that is all of its messages.
    pub(crate) is_all_firm: bool,
}

impl ViewSize {
    /// The size of a view that no provider will count.
    pub fn estimated(estimate: usize) -> Self {
        Self { estimate, firm: 0, is_all_firm: false }
    }

    /// This size, for a provider that may leave out any part of the view.
    #[must_use]
    pub fn doubtful(self) -> Self {
        Self::estimated(self.estimate)
    }
}

pub(crate) fn project(
    history: &History,
    fold: Option<&Fold>,
    excerpts: &BTreeMap<usize, Excerpts>,
) -> Vec<Message> {
    let mut view = history.fixed().to_vec();
    let Some(fold) = fold else {
        view.extend(pairing::repair(history.since(0)));
        return view;
    };

    let mut tail = history.tail(fold.cut, fold.folded, fold.made_at);
    for (position, clipped) in &fold.clipped {
        if let Some(kept) = position.checked_sub(fold.cut).and_then(|at| tail.get_mut(at)) {
            *kept = clipped.marked_like(Some(kept));
        }
    }
    for (position, excerpts) in excerpts.range(fold.cut..) {
        tail.get_mut(position - fold.cut)
            .into_iter()
            .for_each(|kept| *kept = excerpts.added_to(kept));
    }
    let mut rest = pairing::repair(&tail);

    let carried = fold.carried.iter().cloned();
    let (compaction, carried): (Vec<_>, Vec<_>) = carried.partition(Message::is_vendors_compaction);
    let follow_note = history.format().wire().system_follows_user();
    if let Some(note) = &fold.note {
        let note = note.marked_like(history.last_marked_before(fold.cut));
        let is_parted = follow_note && carried.iter().any(|message| message.role() != Role::System);
        match rest.first_mut().filter(|first| !is_parted && !first.ties().is_from_agent) {
            // Many chat templates refuse two user messages in a row.
            Some(first) if first.role() == Role::User => *first = first.after(&note),
            _ => rest.insert(0, note),
        }
    }
    let place = usize::from(follow_note).min(rest.len());
    rest.splice(place..place, carried);
    // The provider may skip whatever comes before its own compaction.
    view.extend(compaction);
    view.extend(rest);
    view
}

impl History {
    /// The view, made acceptable to strict providers. A turn that was cancelled leaves two user
    /// messages in a row, and results added one by one may have to share a message.
    #[doc(hidden)]
    pub fn sendable(&self) -> Vec<Message> {
        let shares_results = self.format().wire().results_share_a_message();
        let mut view: Vec<Message> = Vec::new();
        for message in self.view().into_iter().map(|message| self.format().wire().sendable(message))
        {
            let joins =
                message.role() == Role::User || message.role() == Role::Tool && shares_results;
            match view.last_mut().filter(|last| joins && last.role() == message.role()) {
                Some(last) => *last = message.after(last),
                None => view.push(message),
            }
        }
        view
    }
}
