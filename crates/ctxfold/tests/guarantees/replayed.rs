//! A replay adds to its last view instead of making each anew, and must get the real view even so.

use ctxfold_core::analysis::replay::GrowingView;
use proptest::prelude::*;

use crate::case::{cases, seeded};

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_replays_view_is_the_one_that_would_be_sent(case in cases(), stride in 1..4usize) {
        let (mut request, compactor) = (case.request(&case.script()), case.compactor());
        let whole = request.history().clone();
        *request.history_mut() = whole.without_messages();
        let mut views = GrowingView::default();
        for number in 1..=whole.len() {
            request.history_mut().push(whole.message(number).unwrap().clone()).unwrap();
            if number % stride != 0 {
                continue;
            }
            let quoted = request.history().excerpt_tokens();
            let outcome = request.compact_if_due(&compactor);
            let Some(result) = case.allowed(&request, outcome) else { break };
            let history = request.history();
            views.advance(history, result.is_some_and(|result| result.fold.is_some()) || quoted != history.excerpt_tokens());
            prop_assert_eq!(views.messages().0, &history.view()[history.fixed().len()..]);
            prop_assert_eq!(history.fixed_tokens() + views.tokens(), history.tokens());
        }
    }
}
