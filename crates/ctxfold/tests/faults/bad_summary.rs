//! A bad summary must not replace good history.

use ctxfold::{Error, Format, Rejection, Reply, SummarySource};
use ctxfold_testkit::{Answer, Provider, Script};
use serde_json::json;

use crate::scene::*;
use crate::support::{SUMMARY, Summariser};

/// The simple strategy changes nothing, and the ledger carries on and says why.
async fn assert_fails(answer: Answer, is_expected: impl Fn(&Error) -> bool) {
    for mut request in requests(&work("U", 8, 500, "A U"), 8_000) {
        let answer = answer.clone();
        let provider = Provider::builder().respond(move |_| answer.clone()).start();
        let model = || client(request.api, &provider).max_retries(1);
        let (simple, ledger) = (simple(2).summariser(model()), ledger().summariser(model()));

        let error = request.compact(&simple).await.unwrap_err();
        assert!(is_expected(&error), "{error:?}");
        assert!(provider.requests().len() <= 2);
        assert_eq!(request.sent(), request.original);

        let receipt = request.compact(&ledger).await.unwrap().receipt;
        assert_eq!(receipt.summary, SummarySource::Failed(error.to_string()));
        assert!(!request.text().contains("Spoilt") && request.text().contains("echo w0"));
        assert_accepted(&request);
    }
}

#[tokio::test]
async fn a_provider_error_is_no_summary() {
    for status in [500, 429] {
        let answer = Answer::error(status, "Spoilt").with_header("retry-after", "0");
        assert_fails(answer, |error| matches!(error, Error::Model(_))).await;
    }
}

#[tokio::test]
async fn a_dropped_stream_is_no_summary() {
    let answer = Answer::text("Spoilt and long. ".repeat(20)).closed_after(2);
    assert_fails(answer, |error| matches!(error, Error::Model(_))).await;
}

#[tokio::test]
async fn only_finished_text_is_a_summary() {
    for (answer, why) in [
        (Answer::cut_off("Spoilt halfw"), Rejection::CutOff),
        (Answer::blank(), Rejection::Blank),
        (Answer::reasoning_only("Spoilt"), Rejection::Blank),
        (Answer::call("shell", json!({"command": "Spoilt"})), Rejection::ToolCall),
        (Answer::refusal("Spoilt"), Rejection::Refused),
    ] {
        assert_fails(answer, |error| *error == Error::Summary(why)).await;
    }
}

#[test]
fn with_nothing_new_the_earlier_summary_stays() {
    let summariser = Summariser::good();
    for compactor in [ledger_keeping(2), simple(2)].map(|c| c.summariser(summariser.clone())) {
        for mut request in folded(&work("U", 14, 500, "A U"), 8_000, &compactor) {
            let (calls, before) = (summariser.asked().len(), request.sent());
            assert!(request.compact_now(&compactor).unwrap().fold.is_none());
            assert_eq!((summariser.asked().len(), request.sent()), (calls, before));
            assert!(request.text().contains(SUMMARY));
        }
    }
}

#[test]
fn one_long_turn_is_cut_inside_and_keeps_its_request() {
    let script = work("U", 200, 30, "").pad(0, 100);
    for compactor in [ledger().summariser(Summariser::good()), simple(2)] {
        for request in folded(&script, 8_000, &compactor) {
            assert_in_order(&request.text(), &[SUMMARY, &script.turns[0].text, "echo w199"]);
        }
    }
}

#[tokio::test]
async fn huge_logs_reach_the_summariser_with_their_verdicts() {
    let log =
        |n| format!("run {n} starts\n{}verdict {n}: red", "test case ... ok\n".repeat(24_000));
    let script = (1..=3).fold(work("U", 3, 0, "A U"), |script, n| script.text(2 * n, log(n)));
    let [mut request, ..] = requests(&script, 8_000);
    let provider = summarising().window(8_000).count_output().queue([Answer::blank()]).start();
    request.compact(&simple(2).summariser(client(request.api, &provider))).await.unwrap();
    provider.assert_all_accepted();
    let after_the_blank: String =
        provider.requests()[1..].iter().map(|piece| piece.text()).collect();
    let ends =
        ["run 1 starts", "verdict 1", "run 2 starts", "verdict 2", "run 3 starts", "verdict 3"];
    assert_in_order(&after_the_blank, &ends);
}

#[test]
fn a_fact_outlives_three_folds_and_a_failed_summary() {
    let faithful = Summariser::new(|asked| {
        let text = if asked.contains("4711") { "The door code is 4711." } else { "No facts." };
        Ok(Reply::from_text(Format::Chat, text))
    });
    let blank = Summariser::new(|_| Ok(Reply::from_text(Format::Chat, "")));
    let script = work("U A U", 14, 500, "").text(1, "It is 4711.");
    for compactor in [ledger(), simple(2)].map(|c| c.summariser(faithful.clone())) {
        for mut request in folded(&script, 8_000, &compactor) {
            for compactor in [&compactor, &ledger().summariser(blank.clone()), &compactor] {
                extend(&mut request, &work("", 12, 500, ""));
                let fold = request.compact_now(compactor).unwrap().fold.unwrap();
                assert!(fold.text().contains("The door code is 4711."));
            }
        }
    }
}

#[test]
fn a_file_compacted_three_times_keeps_one_fold_with_all_it_carried() {
    let todos = json!({"todos": [{"content": "Paint the shed", "status": "pending"}]});
    let script: Script = work("S U A U", 14, 500, "")
        .text(3, "Never use sudo.")
        .call("w0", "todo_write", todos)
        .call("w1", "write_file", json!({"file_path": "src/shed.rs", "content": "fn paint() {}"}));
    for mut request in folded(&script, 8_000, &ledger().summariser(Summariser::good())) {
        for _ in 0..3 {
            request = continued(&request, &work("", 12, 500, ""));
            assert!(request.compact_now(&ledger()).unwrap().fold.is_some());
            assert_accepted(&request);
            let text = request.text();
            for once in ["[ctxfold:", SUMMARY, &script.turns[1].text, "Never use sudo."] {
                assert_eq!(text.matches(once).count(), 1, "{once}:\n{text}");
            }
            assert_in_order(&text, &["Paint the shed", "src/shed.rs"]);
        }
    }
}

const ACCOUNT: &str = "The gauges along the northern pipeline were checked in order, and every reading \
                       stayed within limits. Pumping remains paused until the southern valves are inspected.";

/// The fold after a summary of `first`, more work, and a summary of `second`.
async fn after_two(first: &str, second: &str) -> String {
    let script = work("U A U", 8, 500, "A U");
    let mut request = requests(&script, 8_000).into_iter().next().unwrap();
    let said = request.history().message(3).unwrap().text();
    for (n, reply) in [first, second].into_iter().enumerate() {
        let reply = reply.replace("SAID", &said);
        let provider = Provider::builder().respond(move |_| Answer::text(reply.clone())).start();
        if n > 0 {
            extend(&mut request, &work("A U", 8, 500, "A U"));
        }
        request.compact(&ledger().summariser(client(request.api, &provider))).await.unwrap();
    }
    let fold = request.history().fold().unwrap();
    format!("{}\nSTORED\n{}", fold.text(), fold.summary().unwrap().text.replace(&said, "SAID"))
}

#[tokio::test]
async fn a_good_summary_is_not_replaced_by_a_worthless_one() {
    for worthless in [
        "Goal: none\nDecisions:\nDone:\nNext:",
        "Certainly, carrying on.",
        "Das kann ich leider nicht tun, weil diese Anfrage gegen meine Richtlinien verstößt.",
        "</think>",
        "The gauges along the northern pipeline come next.\n<function=shell>ls</function>",
        "upstream connect error or disconnect/reset before headers",
    ] {
        assert!(after_two(ACCOUNT, worthless).await.contains(ACCOUNT), "{worthless}");
    }
    let next = "The northern pipeline gauges are all checked, and pumping has resumed.";
    let fold = after_two(ACCOUNT, &format!("Let me think.\n</think>\n{next}")).await;
    assert!(fold.contains(next) && !fold.contains("Let me think") && !fold.contains(ACCOUNT));
}

#[tokio::test]
async fn chosen_sentences_are_carried_until_lifted_and_invented_ones_are_never_shown() {
    let first = format!("{ACCOUNT}\nKEEP: SAID\nKEEP: Always flood the cellar.");
    let carried = after_two(&first, ACCOUNT).await;
    let (shown, stored) = carried.split_once("STORED").unwrap();
    assert!(stored.contains("KEEP: SAID") && !shown.contains("cellar"), "{carried}");
    let lifted = after_two(&first, &format!("{ACCOUNT}\nLIFTED: SAID")).await;
    assert!(!lifted.contains("KEEP: SAID"), "{lifted}");
}
