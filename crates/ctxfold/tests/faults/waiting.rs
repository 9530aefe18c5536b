//! A slow summariser must not hang or harm the conversation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ctxfold::{CompactOptions, Compaction, LedgerCompaction, SummarySource};
use ctxfold_testkit::{Answer, Provider, Script};

use crate::scene::*;
use crate::support::SUMMARY;

#[tokio::test]
async fn the_summary_is_streamed_and_shows_progress() {
    for mut request in requests(&work("U", 8, 500, ""), 8_000) {
        let (provider, written) = (summarising().start(), Arc::new(AtomicUsize::new(0)));
        let seen = Arc::clone(&written);
        let options = CompactOptions::new(request.budget)
            .on_progress(move |progress| seen.store(progress.written, Ordering::Relaxed));
        let compactor = ledger().summariser(client(request.api, &provider));
        compactor.compact(request.history_mut(), &options).await.unwrap();
        assert!(provider.requests()[0].is_streamed());
        assert_eq!(written.load(Ordering::Relaxed), SUMMARY.len());
    }
}

#[tokio::test]
async fn the_ledger_goes_on_after_the_deadline() {
    let provider = Provider::builder().respond(|_| Answer::hang()).start();
    let [mut request, ..] = requests(&work("U", 8, 500, ""), 4_000);
    let model = client(request.api, &provider).timeout(Duration::from_millis(100));
    let result = request.compact(&ledger().summariser(model)).await.unwrap();
    assert!(matches!(result.receipt.summary, SummarySource::Failed(_)));
    assert_accepted(&request);
}

#[tokio::test]
async fn a_message_that_arrives_during_a_compaction_is_kept() {
    for mut request in requests(&work("U", 8, 500, ""), 4_000) {
        let (snapshot, options) = (request.history().clone(), CompactOptions::new(request.budget));
        extend(&mut request, &Script::parse("A U").text(1, "One more thing."));
        let result = LedgerCompaction::default().compact(&snapshot, None, &options).await.unwrap();
        request.history_mut().apply(result.fold.unwrap()).unwrap();
        assert!(request.text().ends_with("One more thing."));
        assert_accepted(&request);
    }
}
