//! Compaction must gain something, and must not loop.

use ctxfold::{EngineError, Error, Format, Meter, Reply, Unchanged};
use ctxfold_testkit::Script;

use crate::scene::*;
use crate::support::{Request, Summariser, budget};

#[test]
fn a_fixed_part_over_the_trigger_calls_no_summariser() {
    let summariser = Summariser::good();
    for compactor in [ledger(), simple(2)].map(|c| c.summariser(summariser.clone())) {
        for mut request in requests(&Script::parse("S U").pad(0, 8_000), 1) {
            let fixed = request.history().fixed_tokens();
            request.budget = budget(fixed * 32 / 29, 0);
            assert!(request.compact_if_due(&compactor).unwrap().is_none());
            let receipt = request.compact_now(&compactor).unwrap().receipt;
            assert_eq!(
                (receipt.unchanged, receipt.fixed_tokens),
                (Some(Unchanged::NothingToGain), fixed)
            );

            request.budget = budget(fixed - 1, 0);
            let error = request.compact_now(&compactor).unwrap_err();
            assert!(matches!(error, Error::Engine(EngineError::NoRoom { .. })));
            assert!(error.to_string().contains(&fixed.to_string()));
        }
    }
    assert!(summariser.asked().is_empty());
}

#[test]
fn the_tail_is_budgeted_in_tokens() {
    for compactor in [ledger(), ledger_keeping(8)] {
        for request in folded(&work("U", 10, 800, ""), 8_000, &compactor) {
            assert!(request.history().tokens() < 8_000 * 2 / 3);
        }
    }
}

#[test]
fn usage_from_before_a_fold_does_not_fire_another() {
    for mut request in requests(&work("U", 14, 500, ""), 8_000) {
        let mut meter = Meter::default();
        meter.measure(request.history(), 7_600);
        request.budget = request.budget.calibrated(&meter);
        assert!(request.compact_if_due(&ledger()).unwrap().unwrap().fold.is_some());
        assert!(request.compact_if_due(&ledger()).unwrap().is_none());
    }
}

#[test]
fn a_wordy_summary_never_makes_a_short_history_longer() {
    for (padding, words) in [(0, 50), (300, 90), (300, 600), (800, 500)] {
        let wordy =
            Summariser::new(move |_| Ok(Reply::from_text(Format::Chat, &"word ".repeat(words))));
        for compactor in [ledger(), simple(2)].map(|c| c.summariser(wordy.clone())) {
            for mut request in requests(&Script::parse("U A U A U").pad(1, padding), 32_000) {
                let before = request.history().tokens();
                match request.compact_now(&compactor).ok().and_then(|result| result.fold) {
                    Some(_) => assert!(request.history().tokens() <= before * 9 / 10),
                    None => assert_eq!(request.sent(), request.original),
                }
            }
        }
    }
}

#[test]
fn a_long_run_folds_seldom_and_never_twice_in_a_row() {
    for compactor in [ledger(), simple(2)] {
        let [mut request, ..]: [Request; 4] = requests(&work("S U", 1, 10, ""), 8_000);
        let mut folds = Vec::new();
        for step in 0..100 {
            extend(&mut request, &work("", 1, 300, ""));
            folds.extend(request.compact_if_due(&compactor).unwrap().map(|_| step));
        }
        assert!(folds.len() > 2 && folds.windows(2).all(|pair| pair[1] - pair[0] > 6), "{folds:?}");
    }
}
