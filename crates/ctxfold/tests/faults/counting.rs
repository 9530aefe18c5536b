//! The whole request is counted, each part at its own price.

use ctxfold::{Measurement, Meter};
use ctxfold_testkit::{Api, Script};
use serde_json::json;

use crate::scene::*;
use crate::support::{Request, Summariser, budget};

fn base64(bytes: usize) -> String {
    let alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let states = std::iter::successors(Some(1u64), |x| {
        Some(x.wrapping_mul(6364136223846793005).wrapping_add(1))
    });
    states.take(bytes).map(|x| alphabet[(x >> 58) as usize] as char).collect()
}

#[test]
fn dense_text_reaches_the_trigger_long_before_four_characters_a_token() {
    let numbers: String = (0..1_500).map(|n| format!("{} ", n * 7919 % 10_007)).collect();
    for output in ["订单队列在重启之后丢失了部分数据，请检查。".repeat(300), numbers, base64(7_000)]
    {
        assert!(output.chars().count() / 4 < 2_000);
        for mut request in requests(&Script::parse("U A(c1) T(c1)").text(2, &output), 4_000) {
            assert!(request.compact_if_due(&ledger()).unwrap().is_some());
            assert_accepted(&request);
        }
    }
}

#[test]
fn an_image_is_priced_as_one_is_kept_and_is_not_sent_to_the_summariser() {
    let url = format!("data:image/png;base64,{}", base64(3_000_000));
    let mut body = work("U(img)", 8, 500, "").body(Api::Chat);
    body["messages"][0]["content"][1]["image_url"]["url"] = json!(url);
    let mut request = Request::of_body(Api::Chat, body, budget(16_000, 2_000));
    assert!(request.compact_if_due(&ledger()).unwrap().is_none());

    let summariser = Summariser::good();
    request.compact_now(&ledger().summariser(summariser.clone())).unwrap().fold.unwrap();
    assert!(request.sent().to_string().contains(&url));
    assert!(summariser.asked()[0].contains("[image]") && summariser.asked()[0].len() < 50_000);
}

#[test]
fn tool_definitions_count() {
    let script = work("U", 10, 450, "");
    let tools = json!([{"name": "shell", "description": "It runs a command. ".repeat(640)}]);
    for (script, is_due) in [(script.clone(), false), (script.field("tools", tools), true)] {
        for mut request in requests(&script, 8_000) {
            assert_eq!(request.compact_if_due(&ledger()).unwrap().is_some(), is_due);
            assert_accepted(&request);
        }
    }
}

#[test]
fn a_fold_fits_as_the_provider_has_been_seen_to_count() {
    let [mut request, ..] = requests(&work("U", 1, 2_000, ""), 8_000);
    let mut meter = Meter::default();
    for _ in 0..3 {
        meter.measure(request.history(), request.history().tokens() * 2);
        extend(&mut request, &work("", 1, 1_000, ""));
    }
    assert!(request.compact_if_due(&ledger()).unwrap().is_none());
    request.budget = request.budget.calibrated(&meter);
    request.compact_if_due(&ledger()).unwrap().unwrap();
    assert!(request.history().tokens() * 2 < 7_000);
}

#[test]
fn a_silently_cut_prompt_is_noticed_and_teaches_nothing() {
    let [request, ..] = requests(&work("U", 16, 500, ""), 32_000);
    let mut meter = Meter::default();
    assert_eq!(meter.measure(request.history(), 2_050), Measurement::Truncated);
    assert_eq!(meter, Meter::default());
}
