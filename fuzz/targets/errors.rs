//! A provider's error, and the window that is learnt from it. The first line is the HTTP status.
#![no_main]

use std::time::SystemTime;

use ctxfold::internal::http::{classify, classify_event};
use ctxfold::{Compactor, Format, History, ModelError};
use ctxfold_core::ViewSize;
use ctxfold_core::session::{Session, SharedModel, Summaries};
use ctxfold_core::wire::OverflowSign;
use libfuzzer_sys::fuzz_target;

/// The window that a session assumes after a request of 1,500 tokens in 2,000 got this error.
fn window_after(error: &ModelError) -> usize {
    let settings = Compactor::default().session_settings(Summaries::AtTheFold);
    let (mut session, history) =
        (Session::new(settings, SharedModel::default()), History::new(Format::Chat));
    session.begin_step(SystemTime::UNIX_EPOCH, Some(2000), Some(200).into());
    session.poll(&history, ViewSize::estimated(1500));
    session.refused(error, &history);
    // A status alone may be a gateway's whim, so the same request is tried once more first.
    if matches!(error, ModelError::Overflow { sign: OverflowSign::Status, .. }) {
        session.poll(&history, ViewSize::estimated(1500));
        session.refused(error, &history);
    }
    session.budget().window().expect("it had a window")
}

fuzz_target!(|input: &[u8]| {
    let Some((status, body)) = ctxfold_fuzz::numbered(input) else { return };
    for error in classify_event(body).into_iter().chain([classify(status, body)]) {
        let shown = error.to_string();
        assert!(shown.chars().count() < 1100 && !shown.contains(char::is_control), "{shown:?}");
        if let ModelError::Overflow { window: named, .. } = error {
            assert_ne!(named, Some(0));
            let window = window_after(&error);
            assert!((1..2000).contains(&window), "the next try would be no smaller");
            for window in named.into_iter().chain([window]) {
                let budget = Compactor::default().budget(window, Some(200));
                ctxfold_fuzz::check_budget(budget.expect("any window above 0 is allowed"));
            }
        }
    }
});
