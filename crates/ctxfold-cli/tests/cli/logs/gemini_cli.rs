use serde_json::{Value, json};

use super::*;

fn said(id: &str, kind: &str, text: &str) -> Value {
    json!({"id": id, "type": kind, "content": [{"text": text}]})
}

fn response(output: &str) -> Value {
    json!([{"functionResponse": {"id": "a", "name": "read", "response": {"output": output}}}])
}

fn messages() -> Vec<Value> {
    let call = json!({"id": "a", "name": "read", "args": {}, "result": response("rock")});
    vec![
        said("1", "user", "Dig."),
        json!({"id": "2", "type": "gemini", "content": "", "thoughts": [{"description": "Hm."}], "tokens": {"input": 75}, "toolCalls": [call]}),
        said("3", "info", "Saved."),
        json!({"id": "4", "type": "gemini", "content": "Dug."}),
        said("5", "user", "/stats"),
        said("6", "user", "Rake."),
    ]
}

/// Newer versions write a reply again once it has its calls, and its results once more.
pub(super) fn log(hash: &str, more: &[Value]) -> String {
    let mut records = messages();
    records.insert(1, json!({"id": "2", "type": "gemini", "content": ""}));
    records.insert(3, json!({"id": "r", "type": "user", "content": response("rock")}));
    to_lines(&[&[json!({"sessionId": "s", "projectHash": hash})][..], &records, more].concat())
}

fn texts(history: &History) -> String {
    let shown = |message: &ctxfold::Message| {
        message
            .tool_calls()
            .first()
            .map_or_else(|| message.text(), |call| format!("{}()", call.name))
    };
    Vec::from_iter((1..=history.len()).map(|at| shown(history.message(at).unwrap()))).join(" | ")
}

fn after(more: &[Value]) -> String {
    texts(parse(log("h", more)).history())
}

const WHOLE: &str = "Dig. | read() | rock | Dug. | Rake.";

#[test]
fn each_call_and_result_is_read_once_in_both_layouts() {
    let document = json!({"sessionId": "s", "projectHash": "h", "messages": messages()});
    for file in [log("h", &[]), format!("{document:#}")] {
        assert_eq!(texts(parse(&file).history()), WHOLE);
        assert_eq!(parse(&file).recorded_prompt().unwrap().tokens, 75);
        validate(Api::Gemini, &piped("compact", &[], file).success().json()).unwrap();
    }
}

#[test]
fn rewinds_and_patches_change_the_live_context_alone() {
    let masked = json!({"$patch": {"updates": [{"id": "r", "content": response("masked")}], "removeIds": ["6"]}});
    for (edit, expected) in [
        (json!({"$rewindTo": "4"}), "Dig. | read() | rock"),
        (json!({"$set": {"messages": [said("9", "user", "Rake.")]}}), "Rake."),
        (masked, "Dig. | read() | masked | Dug."),
    ] {
        let transcript = parse(log("h", &[edit]));
        assert_eq!(texts(transcript.history()), expected);
        assert_eq!(texts(transcript.full_history()), WHOLE);
    }
}

#[test]
fn its_own_summary_is_no_word_of_the_users() {
    let patch = json!({"$patch": {"removeIds": ["1", "2", "r", "4"], "orderIds": ["7", "6"]}});
    let edits = [said("7", "user", "<state_snapshot>Dug.</state_snapshot>"), patch];
    let live = after(&edits);
    assert!(live.starts_with("<system-reminder>") && live.ends_with("| Rake."), "{live}");
    assert_eq!(parse(log("h", &edits)).session().unwrap().compactions, [5]);
}

#[test]
fn an_unknown_type_of_message_is_refused() {
    assert!(refusal(log("h", &[said("7", "tool", "rock")])).contains("Gemini CLI has no type"));
}
