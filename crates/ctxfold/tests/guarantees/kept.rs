//! Nothing lost, Untouched, and what every fold carries.

use ctxfold::{History, Message, Role, estimate_tokens};
use ctxfold_testkit::Script;
use proptest::prelude::*;

use crate::case::{Case, PINNED, cases, seeded};
use crate::support::Request;

fn messages(history: &History) -> Vec<Message> {
    (1..=history.len()).map(|number| history.message(number).unwrap().clone()).collect()
}

/// The pinned text is whole, and so is an opening that leaves room for the rest.
pub(crate) fn assert_carried(case: &Case, script: &Script, request: &Request) {
    let (text, room) = (request.text(), case.room(request));
    assert!(!case.pins || text.contains(PINNED), "the pinned text is gone");

    let opening = script.prefix(0).turns;
    let opening: Vec<_> =
        opening.iter().filter(|t| t.role == ctxfold_testkit::Role::User).collect();
    assert!(room < 500 || text.contains(&opening[0].marker), "the request is gone:\n{text}");
    let size: usize = opening.iter().map(|turn| estimate_tokens(&turn.text) + 50).sum();
    if size < room / 8 {
        assert!(
            opening.iter().all(|turn| text.contains(&turn.text)),
            "the opening is cut:\n{text}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_history_is_unchanged_and_every_clip_names_its_message(case in cases()) {
        let mut request = case.request(&case.script());
        let before = messages(request.history());
        let outcome = request.compact_now(&case.compactor());
        prop_assert!(messages(request.history()) == before);

        let Some(fold) = case.allowed(&request, outcome).and_then(|result| result.fold) else {
            prop_assert!(request.history().fold().is_none());
            return Ok(());
        };
        let text = request.text();
        let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let named: Vec<usize> = text.split("original is message ").skip(1).filter_map(number).collect();
        prop_assert!(fold.clipped().iter().all(|number| named.contains(number)), "{named:?}");
        prop_assert!(named.iter().all(|number| (1..=before.len()).contains(number)));
        for after in text.split(" bytes clipped; ").skip(1) {
            prop_assert!(after.starts_with("the original is message "), "{:.80}", after);
        }
    }

    #[test]
    fn kept_messages_and_unknown_fields_pass_through(case in cases()) {
        let Some((request, result)) = case.compacted() else { return Ok(()) };
        let (history, view) = (request.history(), &result.messages);
        let (mut sent, mut original) = (request.sent(), request.original.clone());
        let lowered = request.transcript.lowered_cap(&request.budget).map(|_| ["max_tokens", "thinking"]);
        let rewritten = result.fold.as_ref().map(|_| case.api.messages_key());
        for key in lowered.into_iter().flatten().chain(rewritten) {
            (sent[key], original[key]) = Default::default();
        }
        prop_assert!(sent == original);
        prop_assert!(view.starts_with(history.fixed()));

        // A tail that was taken into the fold's text leaves no assistant turn.
        let keeps_tail = view.iter().any(|message| message.role() == Role::Assistant);
        let Some(fold) = result.fold.as_ref().filter(|_| keeps_tail) else { return Ok(()) };
        let mut rest = view.iter();
        for number in (fold.folded() + 1..=history.len()).filter(|n| !fold.clipped().contains(n)) {
            let kept = history.message(number).unwrap();
            let may_merge = number == fold.folded() + 1 && kept.role() == Role::User;
            let excerpts = history.excerpts_at(number - 1).map_or("", |excerpts| excerpts.text());
            let bare = |text: &str| String::from_iter(text.replacen(excerpts, "", 1).split_whitespace());
            let may_merge = may_merge || !excerpts.is_empty();
            let is_it = |shown: &Message| shown == kept || may_merge && bare(&shown.text()).ends_with(&bare(&kept.text()));
            prop_assert!(rest.any(is_it), "message {number} changed");
        }
    }

    #[test]
    fn the_opening_and_pinned_text_survive(case in cases()) {
        if let Some((request, _)) = case.compacted().filter(|(_, result)| result.fold.is_some()) {
            assert_carried(&case, &case.script(), &request);
        }
    }
}
