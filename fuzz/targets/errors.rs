//! A provider's error, and the window that is learnt from it. The first line is the HTTP status.
#![no_main]

use ctxfold::internal::http::{classify, classify_event};
use ctxfold::{Compactor, ModelError};
use ctxfold_core::window_after_overflow;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let Some((status, body)) = ctxfold_fuzz::numbered(input) else { return };
    for error in classify_event(body).into_iter().chain([classify(status, body)]) {
        let shown = error.to_string();
        assert!(shown.chars().count() < 1100 && !shown.contains(char::is_control), "{shown:?}");
        if let ModelError::Overflow { window: named, .. } = error {
            assert_ne!(named, Some(0));
            let window = window_after_overflow(Some(2000), named, 1500, 200);
            assert!((1..2000).contains(&window), "the next try would be no smaller");
            for window in named.into_iter().chain([window]) {
                let budget = Compactor::default().budget(window, Some(200));
                ctxfold_fuzz::check_budget(budget.expect("any window above 0 is allowed"));
            }
        }
    }
});
