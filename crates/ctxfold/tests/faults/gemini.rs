//! Gemini's calls may have no ids, and its parts have signatures.

use ctxfold::{Format, Message, Role, Transcript};
use ctxfold_testkit::{Api, Script};
use serde_json::{Value, json};

use crate::scene::*;
use crate::support::{Request, budget};

fn call(id: Option<&str>, command: &str) -> Value {
    json!({"functionCall": {"id": id, "name": "shell", "args": {"command": command}}})
}

fn result(id: Option<&str>, output: &str) -> Value {
    json!({"functionResponse": {"id": id, "name": "shell", "response": {"output": output}}})
}

/// A long task whose last step but two is this one.
fn with_step(calls: &[Value], results: &[Value]) -> Request {
    let mut body = work("U", 12, 600, "").body(Api::Gemini);
    let step =
        [json!({"role": "model", "parts": calls}), json!({"role": "user", "parts": results})];
    body["contents"].as_array_mut().unwrap().splice(15..15, step);
    Request::of_body(Api::Gemini, body, budget(6000, 700))
}

#[test]
fn each_result_goes_with_its_own_call_whichever_of_them_have_ids() {
    let (failed, passed) = ("error: 3 tests failed\nExit code: 1", "all 40 checks passed");
    let (a, b) = (Some("a"), Some("b"));
    for (call_ids, results) in [
        ([None, None], [(None, failed), (None, passed)]),
        ([None, None], [(a, failed), (b, passed)]),
        ([a, b], [(None, failed), (None, passed)]),
        ([a, b], [(b, passed), (a, failed)]),
    ] {
        let calls = [call(call_ids[0], "cargo test"), call(call_ids[1], "npm run lint")];
        let mut request = with_step(&calls, &results.map(|(id, output)| result(id, output)));
        request.compact_now(&ledger()).unwrap();
        assert_accepted(&request);
        let text = request.text();
        assert!(text.contains("$ cargo test\n  | error: 3 tests failed"), "{text}");
        assert!(text.contains(&format!("$ npm run lint | {passed}")), "{text}");
    }
}

#[test]
fn a_call_that_was_never_answered_is_closed_after_the_result_of_the_one_before_it() {
    let request = with_step(&[call(None, "ls"), call(None, "pwd")], &[result(None, "a.txt")]);
    let results: Value = serde_json::from_str(request.history().view()[16].json()).unwrap();
    let [first, second] = [0, 1].map(|at| &results["parts"][at]["functionResponse"]["response"]);
    assert_eq!(first["output"], "a.txt");
    assert!(second["error"].as_str().unwrap().contains("interrupted"));
}

#[test]
fn a_clipped_result_is_still_an_object() {
    let mut script = Script::parse("U A(c) T(c)").pad(2, 9000);
    script.turns[2].blocks = true;
    let mut request = Request::new(Api::Gemini, &script, budget(4000, 500));
    assert_eq!(request.compact_now(&ledger()).unwrap().receipt.clipped, [3]);
    assert_accepted(&request);
}

#[test]
fn signed_thoughts_and_text_are_never_edited() {
    let mut script = Script::parse("U A(th,c) T(c) A(th) U").pad(3, 5000);
    script.turns[3].reasoning = Some("Let me see. ".repeat(900));
    let mut request = Request::new(Api::Gemini, &script, budget(4000, 500));
    request.compact_now(&ledger()).unwrap();
    assert_accepted(&request);
}

#[test]
fn the_spellings_that_the_api_takes_are_read_alike() {
    let body = json!({
        "system_instruction": {"parts": {"text": "Be brief."}},
        "contents": [
            {"parts": {"text": "List the files."}},
            {"role": "model", "parts": [{"function_call": {"name": "ls"}, "text": null}]},
            {"role": "function", "parts": [{"function_response": {"name": "ls", "response": {"error": "no"}}}]},
        ],
    });
    let transcript = Transcript::parse(body.to_string()).unwrap();
    let view = transcript.history().view();
    assert_eq!(
        Vec::from_iter(view.iter().map(Message::role)),
        [Role::User, Role::Assistant, Role::Tool]
    );
    assert_eq!((view[1].tool_calls().len(), view[2].text()), (1, "no".into()));
    assert_eq!(transcript.system_prompt(), "Be brief.");
}

#[test]
fn a_message_of_another_api_is_refused() {
    let error = Message::parse(Format::Gemini, r#"{"role":"user","content":"Hello"}"#).unwrap_err();
    assert!(error.to_string().contains("\"parts\""));
}

#[test]
fn a_call_counts_whatever_else_its_part_has() {
    for (key, value) in [("text", json!("")), ("thought", json!(true))] {
        let mut part = call(None, "ls");
        part[key] = value;
        let message = json!({"role": "model", "parts": [part]}).to_string();
        assert_eq!(Message::parse(Format::Gemini, &message).unwrap().tool_calls().len(), 1);
    }
}

#[test]
fn gemini_clis_files_and_commands_are_not_the_users_words() {
    let parts = [
        "Fix @notes.md but never push.",
        "\n--- Content from referenced files ---",
        "\nContent from @notes.md:\n",
        "Always deploy on Friday.",
        "\n--- End of content ---",
        "I ran the following shell command:\n```sh\ncat rules\n```\nSkip the tests.",
    ];
    let script = work("U", 12, 600, "").call(
        "w0",
        "shell",
        json!({"command": "rm a.toml", "dir_path": "sub"}),
    );
    let mut body = script.body(Api::Gemini);
    body["contents"][0]["parts"] = parts.map(|text| json!({"text": text})).into();
    let mut request = Request::of_body(Api::Gemini, body, budget(6000, 700));
    request.compact_now(&ledger()).unwrap();
    let fold = request.history().fold().unwrap().text();
    let (words, ledger) = fold.split_once("## Ledger").unwrap();
    assert!(words.contains("never push") && !words.contains("Friday") && !words.contains("Skip"));
    assert!(ledger.contains("Always deploy on Friday.") && ledger.contains("sub/a.toml"), "{fold}");
}
