//! The user gets notice, a say and a way back.

use ctxfold::{
    CompactOptions, Compaction, Compactor, Config, LedgerCompaction, Reason, Threshold,
    should_auto_compact,
};

use crate::scene::*;

#[test]
fn either_threshold_fires_exactly_when_it_is_reached() {
    for (window, ratio, reserve, first) in [
        (200_000, 0.85, 0, 170_000),
        (200_000, 0.85, 50_000, 150_000),
        (1_000_000, 0.85, 50_000, 850_000),
        (1_000, 1.0, 0, 1_000),
        (999, 0.5, 0, 500),
    ] {
        assert!(!should_auto_compact(first - 1, window, ratio, reserve));
        assert!(should_auto_compact(first, window, ratio, reserve));
    }
    assert!(should_auto_compact(usize::MAX, 1_000, 1.0, usize::MAX));
}

#[tokio::test]
async fn the_receipt_gives_the_reason_the_sizes_and_the_usage() {
    for mut request in requests(&work("U", 14, 500, ""), 8_000) {
        let (provider, before) = (summarising().start(), request.history().tokens());
        let result =
            request.compact(&ledger().summariser(client(request.api, &provider))).await.unwrap();
        let receipt = result.receipt;
        assert_eq!(receipt.reason, Reason::Reached(Threshold::Ratio));
        assert_eq!(
            (receipt.tokens_before, receipt.tokens_after),
            (before, request.history().tokens())
        );
        let billed: usize = provider.requests().iter().map(|request| request.tokens).sum();
        assert_eq!(result.usage.unwrap().input, billed);
    }
}

#[tokio::test]
async fn a_focus_reaches_the_summariser_and_a_dry_run_changes_nothing() {
    for request in requests(&work("U", 8, 500, ""), 8_000) {
        let provider = summarising().start();
        let (model, strategy) = (client(request.api, &provider), LedgerCompaction::default());
        let options = CompactOptions::new(request.budget).focus("the {words} database");
        let result = strategy.compact(request.history(), Some(&model), &options).await.unwrap();
        assert!(provider.requests()[0].text().contains("the {words} database"));
        assert!(result.estimated_tokens < request.history().tokens());
        assert_eq!(request.sent(), request.original);
    }
}

#[test]
fn with_auto_off_it_compacts_only_when_asked() {
    let compactor = Compactor::new(&Config::from_toml("[compaction]\nauto = false").unwrap());
    for mut request in requests(&work("U", 14, 500, ""), 4_000) {
        assert!(request.compact_if_due(&compactor).unwrap().is_none());
        assert!(request.compact_now(&compactor).unwrap().fold.is_some());
    }
}
