//! Fits, and Progress.

use ctxfold::{Meter, Role, Transcript};
use ctxfold_testkit::count_tokens;
use proptest::prelude::*;

use crate::case::{Way, cases, seeded};

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn the_view_and_the_reserve_fit_the_window(case in cases()) {
        let Some((mut request, result)) = case.compacted() else { return Ok(()) };
        let sent = request.sent();
        let reread = Transcript::parse(sent.to_string()).unwrap().history().tokens();
        prop_assert_eq!(result.estimated_tokens, request.history().tokens());
        // The joint between excerpts and their message is allowed for, not counted.
        let slack = if result.receipt.excerpt_tokens > 0 { 3 } else { 0 };
        prop_assert!((reread..=reread + slack).contains(&result.estimated_tokens));
        prop_assert!(reread + case.reserve <= case.window, "{reread}");

        // Two counters differ by a share of the fixed part too, and no fold can make up for that.
        if result.fold.is_some() && request.history().fixed_tokens() <= case.window / 4 {
            let counted = count_tokens(case.api, &sent);
            prop_assert!(counted <= case.window, "{counted}, estimated {reread}");

            // A denser tokenizer can eat into the reserve, but only until it has reported once.
            let mut meter = Meter::default();
            meter.measure(request.history(), counted);
            request.budget = request.budget.calibrated(&meter);
            let outcome = request.compact_if_due(&case.compactor());
            if case.allowed(&request, outcome).is_some() {
                prop_assert!(count_tokens(case.api, &request.sent()) + case.reserve <= case.window);
            }
        }
    }

    #[test]
    fn a_fold_ends_well_under_the_trigger_and_the_next_pass_does_nothing(case in cases()) {
        let (mut request, compactor) = (case.request(&case.script()), case.compactor());
        let outcome = request.compact_if_due(&compactor);
        let Some(Some(result)) = case.allowed(&request, outcome) else { return Ok(()) };

        let (fixed, trigger) = (request.history().fixed_tokens(), case.budget().trigger().unwrap());
        if fixed < trigger / 2 && case.room(&request) > 300 {
            let percent = if matches!(case.way, Way::Simple { .. }) { 90 } else { 80 };
            // A large message that the model has yet to read stays whole, and is folded a step later.
            let messages = (1..=request.history().len()).rev().filter_map(|n| request.history().message(n));
            let newest: usize = messages.take_while(|m| m.role() != Role::Assistant).map(|m| m.tokens() + 30).sum();
            let beside = if newest < case.room(&request) { newest + (trigger - fixed) / 2 } else { 0 };
            let most = fixed + ((trigger - fixed) * percent / 100).max(beside);
            prop_assert!(result.estimated_tokens - result.receipt.excerpt_tokens <= most, "over {most}: {}", result.receipt);
        }
        let before = request.sent();
        let again = request.compact_if_due(&compactor).unwrap();
        prop_assert!(again.is_none_or(|again| again.fold.is_none()));
        prop_assert!(request.sent() == before);
    }
}
