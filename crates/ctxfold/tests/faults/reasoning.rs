//! Signed reasoning is valid only after the very messages that it was written after.

use ctxfold::Unchanged;
use ctxfold_testkit::{Api, Rules, Script, Thinking};

use crate::scene::*;

#[tokio::test]
async fn the_summariser_is_sent_no_reasoning() {
    for mut request in requests(&work("U A(th,c1) T(c1)", 8, 500, "A U"), 8_000) {
        let provider = summarising().start();
        request.compact(&simple(2).summariser(client(request.api, &provider))).await.unwrap();
        provider.assert_all_accepted();
        assert!(!provider.requests()[0].body.to_string().contains("thought"));
    }
}

#[test]
fn a_signed_tail_becomes_text_and_later_reasoning_is_kept() {
    let script = work("U", 8, 500, "A U A(th) U");
    for compactor in [ledger(), simple(3)] {
        let [_, mut request, ..] = folded(&script, 8_000, &compactor);
        assert_eq!(roles(&request), "U");
        assert_in_order(&request.text(), &[script.marker(19), script.marker(20)]);

        let before = request.history().view();
        extend(&mut request, &Script::parse("A(th) U"));
        assert!(request.history().view().starts_with(&before));
        assert!(request.text().contains("thought0x") && !request.text().contains("thought19x"));
    }
}

#[test]
fn a_tool_loop_that_opened_with_reasoning_is_not_left_without_it() {
    let script = Script { thinking: Thinking::Enabled, ..work("U A(th,c1) T(c1)", 8, 500, "") };
    let [_, mut request, ..] = requests(&script, 8_000);
    request.compact_now(&ledger()).unwrap();
    assert_accepted(&request);
    assert_eq!(roles(&request), "U");
}

#[test]
fn a_signed_step_is_not_folded_before_its_results_arrive() {
    let [_, mut request, ..] = requests(&work("U", 8, 500, "A(th,c1)"), 8_000);
    let receipt = request.compact_now(&ledger()).unwrap().receipt;
    assert_eq!(receipt.unchanged, Some(Unchanged::ResultsPending));
    extend(&mut request, &Script::parse("T(c1)"));
    assert!(request.compact_now(&ledger()).unwrap().fold.is_some());
    assert_accepted(&request);
}

#[test]
fn unsigned_reasoning_stays_on_its_tool_turn() {
    let script = Script { thinking: Thinking::Unsigned, ..work("U", 8, 500, "A(th,c1) T(c1)") };
    let [request, ..] = folded(&script, 8_000, &simple(1));
    assert_eq!(roles(&request), "UAT");
    assert_eq!(Rules::DEEPSEEK.validate(Api::Chat, &request.sent()), Ok(()));
}
