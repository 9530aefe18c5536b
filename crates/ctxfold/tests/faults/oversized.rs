//! One message larger than the window is clipped, and the work goes on.

use ctxfold_testkit::Script;
use serde_json::json;

use crate::scene::*;

#[test]
fn a_result_keeps_its_ends_and_its_error() {
    let noise = "test case ... ok\n".repeat(5_000);
    let log = format!("first line\n{noise}ValueError: bad width\n{noise}last line");
    for request in folded(&Script::parse("U A(c1) T(c1)").text(2, log), 8_000, &ledger()) {
        let result = request.history().view().pop().unwrap().text();
        assert_in_order(&result, &["first line", "clipped", "ValueError: bad width", "last line"]);
    }
}

#[test]
fn a_first_message_is_clipped_and_the_receipt_says_so() {
    let script = Script::parse("S U").pad(1, 20_000);
    for mut request in requests(&script, 8_000) {
        let receipt = request.compact_now(&ledger()).unwrap().receipt;
        assert!(receipt.to_string().contains("Clipped: #1"));
        assert_in_order(&request.text(), &[script.marker(1), "the original is message 1"]);
        assert_accepted(&request);
    }
}

#[test]
fn arguments_are_counted_and_clipped_inside_valid_json() {
    let arguments = json!({"file_path": "a.rs", "content": "let x = \"y\";\n".repeat(2_000)});
    let script = Script::parse("U A(c1) T(c1)").call("c1", "write_file", arguments);
    for mut request in requests(&script, 8_000) {
        let messages = request.compact_if_due(&ledger()).unwrap().unwrap().messages;
        let call = messages.iter().flat_map(|message| message.tool_calls()).next().unwrap();
        let arguments: serde_json::Value = serde_json::from_str(&call.arguments).unwrap();
        assert_eq!(arguments["file_path"], "a.rs");
        assert!(arguments["content"].as_str().unwrap().contains("clipped"));
        assert_accepted(&request);
    }
}

#[test]
fn a_result_of_many_megabytes_still_gives_the_ledger_its_error() {
    let noise = "test case ... ok\n".repeat(300_000);
    let log = format!("{noise}ValueError: bad width\n{noise}");
    let script = work("U A(c1) T(c1)", 12, 600, "").text(2, log);
    let script = script.call("c1", "bash", json!({"command": "pytest -x"}));
    for request in folded(&script, 8_000, &ledger()) {
        assert_in_order(&request.history().fold().unwrap().text(), &["pytest -x", "bad width"]);
    }
}
