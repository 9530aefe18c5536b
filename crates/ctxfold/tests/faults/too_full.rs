//! The request for a summary must itself fit.

use ctxfold::SummarySource;
use ctxfold_testkit::{Answer, Api, Outcome, Provider, Script};

use crate::scene::*;
use crate::support::SUMMARY;

#[tokio::test]
async fn a_history_over_the_window_goes_in_pieces_with_none_skipped() {
    for steps in [14, 40] {
        let script = work("U", steps, 300, "A U");
        for mut request in requests(&script, 4_000) {
            let provider = summarising().window(4_000).count_output().start();
            let compactor = simple(2).summariser(client(request.api, &provider));
            request.compact(&compactor).await.unwrap();
            provider.assert_all_accepted();
            assert_accepted(&request);

            let pieces: Vec<_> = provider.requests().iter().map(|piece| piece.text()).collect();
            assert!(pieces.len() > 1 && pieces[1..].iter().all(|piece| piece.contains(SUMMARY)));
            let texts: Vec<_> = script.turns[..=2 * steps].iter().map(|turn| &*turn.text).collect();
            assert_in_order(&pieces.concat(), &texts);
            assert_in_order(&pieces[0], &["shell", "echo w0"]);
        }
    }
}

#[tokio::test]
async fn every_kind_of_part_is_bounded_for_the_summariser() {
    let mut script = Script::parse("U A(c1) T(c1) A U A U").pad(1, 9_000);
    script.turns[3].reasoning = Some("Hmm, perhaps. ".repeat(5_000));
    let lines: Vec<String> = (0..2_000).map(|n| format!("Rule{n}holds")).collect();
    script = script.text(4, lines.join("\n"));
    for mut request in requests(&script, 4_000) {
        let provider = summarising().window(4_000).count_output().start();
        request.compact(&simple(2).summariser(client(request.api, &provider))).await.unwrap();
        provider.assert_all_accepted();
        let asked: String = provider.requests().iter().map(|piece| piece.text()).collect();
        assert_in_order(&asked, &lines.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_output_cap_follows_the_summary_and_not_the_window() {
    for mut request in requests(&work("U", 30, 2_000, "A U"), 1_000_000) {
        let provider = summarising().start();
        request.compact(&simple(2).summariser(client(request.api, &provider))).await.unwrap();
        let body = &provider.requests()[0].body;
        let body = body.get("generationConfig").unwrap_or(body);
        let keys = ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"];
        assert!(keys.iter().find_map(|key| body[key].as_u64()).unwrap() <= 16_000);
    }
}

#[tokio::test]
async fn retries_converge_when_the_stated_excess_is_made_up() {
    let provider = Provider::builder()
        .respond(|request| match request.tokens {
            ..3_000 => Answer::text(SUMMARY),
            _ => Answer::error(
                400,
                "This model's maximum context length is 8000 tokens. However, you requested 1000 \
                 output tokens and your prompt contains at least 7001 input tokens.",
            ),
        })
        .start();
    let [mut request, ..] = requests(&work("U", 20, 400, "A U"), 8_000);
    request.compact(&simple(2).summariser(client(Api::Chat, &provider))).await.unwrap();
    let sizes: Vec<_> = provider.requests().iter().map(|request| request.tokens).collect();
    assert!(sizes[1] < sizes[0] * 8 / 10, "{sizes:?}");
}

#[tokio::test]
async fn a_summariser_with_a_smaller_window_than_configured_gets_smaller_pieces() {
    for mut request in requests(&work("U", 30, 500, "A U"), 16_000) {
        let provider = summarising().window(5_000).start();
        let compactor = ledger().summariser(client(request.api, &provider));
        let receipt = request.compact(&compactor).await.unwrap().receipt;
        assert_eq!(provider.requests()[0].outcome, Outcome::Overflow);
        assert_eq!(receipt.summary_through, Some(receipt.folded));
    }
}

#[tokio::test]
async fn the_ledger_needs_no_model_when_no_piece_fits() {
    for mut request in requests(&work("U", 24, 500, "A U"), 4_000) {
        let provider = summarising().window(10).start();
        let result = request.compact(&ledger().summariser(client(request.api, &provider))).await;
        assert!(matches!(result.unwrap().receipt.summary, SummarySource::Failed(_)));
        assert_accepted(&request);
    }
}
