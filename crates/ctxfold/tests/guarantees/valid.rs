//! Valid, and Deterministic.

use ctxfold_testkit::{Role, Rules, validate};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::case::{cases, seeded};

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_provider_that_accepts_the_history_accepts_the_view(case in cases()) {
        let Some((request, _)) = case.compacted() else { return Ok(()) };
        let sent = request.sent();
        prop_assert_eq!(validate(case.api, &request.original), Ok(()));
        for rules in [Rules::DEFAULT, Rules::QWEN, Rules::MISTRAL, Rules::DEEPSEEK] {
            if rules.validate(case.api, &request.original).is_ok() {
                prop_assert_eq!(rules.validate(case.api, &sent), Ok(()));
            }
        }
    }

    #[test]
    fn a_fold_mends_calls_and_results_that_lost_each_other(
        case in cases(),
        losses in proptest::collection::vec(any::<Index>(), 1..4),
    ) {
        let mut script = case.script();
        // The last step stays whole, since its calls would count as pending.
        let end = script.prefix(script.steps().saturating_sub(1)).turns.len();
        let mut results: Vec<_> = (0..end).filter(|at| script.turns[*at].role == Role::Tool).collect();
        for loss in losses {
            if !results.is_empty() {
                let at = results.remove(loss.index(results.len()));
                script.turns[at].call_id = format!("lost_{at}");
            }
        }
        let mut request = case.request(&script);
        let outcome = request.compact_now(&case.compactor());
        if let Some(result) = case.allowed(&request, outcome).filter(|result| result.fold.is_some()) {
            prop_assert_eq!(Rules::LENIENT.validate(case.api, &request.sent()), Ok(()));
            prop_assert!(result.estimated_tokens + case.reserve <= case.window);
        }
    }

    #[test]
    fn the_same_input_gives_the_same_bytes(case in cases()) {
        let run = move || case.compacted().map(|(request, _)| request.transcript.write(&request.budget));
        // Another thread has other hash seeds.
        prop_assert!(run() == std::thread::spawn(run).join().unwrap());
    }
}
