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
fn a_call_has_its_arguments_whole_or_not_at_all() {
    let arguments = json!({"file_path": "a.rs", "content": "let x = \"y\";\n".repeat(2_000)});
    for (letters, calls) in [("U A(c1) T(c1)", &[][..]), ("U A(c1)", &["{}"])] {
        let script = Script::parse(letters).call("c1", "write_file", arguments.clone());
        for mut request in requests(&script, 8_000) {
            let messages = request.compact_if_due(&ledger()).unwrap().unwrap().messages;
            let kept = messages.iter().flat_map(|message| message.tool_calls());
            assert_eq!(Vec::from_iter(kept.map(|call| call.arguments)), calls);
            assert!(!calls.is_empty() || request.text().contains("a.rs"));
        }
    }
}

#[test]
fn the_newest_message_is_whole_if_the_window_has_room_for_it() {
    for (after, newest) in
        [("A(c1) T(c1)", 26), ("A(th,c1) T(c1)", 26), ("A U", 26), ("A(c1) T(c1) U", 26)]
    {
        let script = work("U", 12, 600, after).pad(newest, 5_600);
        for mut request in requests(&script, 8_000) {
            request.compact_if_due(&ledger()).unwrap().unwrap().fold.unwrap();
            assert!(request.text().contains(&script.turns[newest].text), "{after}");
            assert_accepted(&request);
        }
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
