//! The view: a fold applied to a history.
//!
//! ```text
//! history   S  U  A T  A T  U  A T  A T
//! view      S  [ note ]        A T  A T
//! ```

use crate::{Fold, History, Message, Role, pairing};

pub(crate) fn project(history: &History, fold: Option<&Fold>) -> Vec<Message> {
    let mut view = history.fixed().to_vec();
    let Some(fold) = fold else {
        view.extend(pairing::repair(history.since(0)));
        return view;
    };

    let mut tail = history.since(fold.cut).to_vec();
    for (position, clipped) in &fold.clipped {
        if let Some(kept) = position.checked_sub(fold.cut).and_then(|at| tail.get_mut(at)) {
            *kept = clipped.marked_like(Some(kept));
        }
    }
    let mut rest = pairing::repair(&tail);

    if let Some(note) = &fold.note {
        let note = note.marked_like(history.last_marked_before(fold.cut));
        match rest.first_mut() {
            // Many chat templates refuse two user messages in a row.
            Some(first) if first.role() == Role::User => *first = first.after(&note),
            _ => rest.insert(0, note),
        }
    }
    let place = usize::from(history.format().wire().system_follows_user()).min(rest.len());
    rest.splice(place..place, fold.carried.iter().cloned());
    view.extend(rest);
    view
}
