//! Codex's rollouts.

use ctxfold::Transcript;
use ctxfold_testkit::{Api, validate};
use serde_json::{Value, json};

use crate::claude_code::texts;
use crate::support::*;

fn record(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload})
}

fn meta(instructions: &str) -> Value {
    record("session_meta", json!({"base_instructions": {"text": instructions}}))
}

fn message(role: &str, text: &str) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]})
}

fn item(payload: Value) -> Value {
    record("response_item", payload)
}

pub(crate) fn said(role: &str, text: &str) -> Value {
    item(message(role, text))
}

pub(crate) fn counted(input: usize, total: usize) -> Value {
    let info = json!({
        "last_token_usage": {"input_tokens": input},
        "total_token_usage": {"input_tokens": total},
        "model_context_window": 5000,
    });
    record("event_msg", json!({"type": "token_count", "info": info}))
}

fn parse(records: &[Value]) -> Transcript {
    Transcript::parse(to_lines(records)).unwrap()
}

#[test]
fn only_response_items_are_history() {
    let log = parse(&[
        meta("Be brief."),
        said("developer", "No network."),
        said("user", "Go."),
        record("event_msg", json!({"type": "user_message", "message": "Go."})),
        item(json!({"type": "ghost_snapshot", "ghost_commit": {"id": "abc"}})),
        item(json!({"type": "reasoning", "summary": [], "content": null})),
        record("kind_from_the_future", json!([1])),
        said("assistant", ""),
        said("assistant", "Gone."),
    ]);
    assert_eq!((log.kind(), log.history().fixed().len()), ("codex", 1));
    assert_eq!(texts(log.history()), ["Go.", "Gone."]);
    assert!(log.history().fixed_tokens() > log.history().fixed()[0].tokens());
}

#[test]
fn instructions_that_are_a_message_too_are_counted_once() {
    let prompt = "Mind the greenhouse. ".repeat(50);
    let tokens = |apart: &str| {
        parse(&[meta(apart), said("developer", &prompt), said("user", "Go.")]).history().tokens()
    };
    assert!(tokens(&prompt) < tokens("Be brief."));
}

#[test]
fn a_compaction_restarts_the_live_context_and_repeats_nothing_in_the_full_one() {
    let kept = [message("user", "Go."), message("user", "Summary.")];
    let listed = json!({"message": "", "replacement_history": kept});
    for compaction in [listed, json!({"message": "Summary."})] {
        let log = parse(&[
            said("user", "Go."),
            said("assistant", "Gone."),
            counted(900, 900),
            record("compacted", compaction),
            counted(0, 900),
            said("user", "Go."),
        ]);
        assert_eq!(texts(log.history()), ["Go.", "Summary.", "Go."]);
        assert_eq!(texts(log.full_history()), ["Go.", "Gone.", "Summary.", "Go."]);
        assert_eq!(log.recorded_prompt(), None);
    }
}

#[test]
fn a_rollback_counts_the_users_own_turns() {
    let log = parse(&[
        said("user", "Pick."),
        said("assistant", "Which?"),
        said("user", "Red."),
        said("user", "<turn_aborted>Stopped.</turn_aborted>"),
        record("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
        said("user", "Blue."),
    ]);
    assert_eq!(texts(log.history()), ["Pick.", "Which?", "Blue."]);
    assert_eq!(log.full_history().len(), 5);
}

#[test]
fn the_recorded_size_is_the_last_new_count() {
    let log = parse(&[
        said("user", "Go."),
        said("assistant", "Gone."),
        counted(700, 9000),
        said("user", "Again."),
        said("assistant", "Gone again."),
        counted(700, 9000),
        record("event_msg", json!({"type": "token_count", "info": null})),
    ]);
    let prompt = log.recorded_prompt().unwrap();
    assert_eq!((prompt.tokens, prompt.estimate), (700, log.history().message(1).unwrap().tokens()));
    assert_eq!(log.recorded_window(), Some(5000));
}

#[test]
fn a_forks_request_is_valid_and_has_its_own_instructions() {
    let thought = |sealed: Value| {
        let summary = [json!({"type": "summary_text", "text": "Hm."})];
        item(json!({"type": "reasoning", "summary": summary, "encrypted_content": sealed}))
    };
    let log = [
        meta("The fork's."),
        meta("The parent's."),
        record("turn_context", json!({"model": "gpt-x"})),
        said("user", "Go."),
        thought(Value::Null),
        item(json!({"type": "web_search_call", "status": "completed"})),
        item(json!({
            "type": "function_call", "id": "fc_1", "call_id": "a", "name": "ls", "arguments": "{}",
        })),
        said("user", "Stop."),
        thought("c2VhbGVk".into()),
        said("user", "Patch it."),
        item(json!({"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "+x"})),
    ];
    let flags = ["--if-needed", "--window", "100k"];
    let body = piped("compact", &flags, to_lines(&log)).success().json();
    assert_eq!(validate(Api::Responses, &body), Ok(()), "{body}");
    assert_eq!([&body["model"], &body["instructions"]], ["gpt-x", "The fork's."]);
    let input = body["input"].as_array().unwrap();
    assert!(input.iter().all(|item| item["type"] != "reasoning"));
    assert_eq!(input.last().unwrap()["type"], "custom_tool_call_output");
}

#[test]
fn an_approval_does_not_part_a_call_from_its_result() {
    let log = parse(&[
        said("user", "Go."),
        item(json!({"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"})),
        said("developer", "Approved."),
        item(json!({"type": "function_call_output", "call_id": "a", "output": "A"})),
    ]);
    assert_eq!(texts(log.history())[2..], ["A", "Approved."]);
}

#[test]
fn a_hand_over_note_has_nothing_that_is_only_for_codex() {
    let sealed = json!({"type": "compaction", "encrypted_content": "c2VhbGVk"});
    let kept = [message("user", "Go."), message("developer", "Ask to escalate."), sealed];
    let mut log = vec![
        meta("Be brief."),
        said("user", "Forgotten."),
        record("compacted", json!({"replacement_history": kept})),
    ];
    for step in 0..30 {
        let reply = format!("Row {step} is fine. ").repeat(40);
        log.extend([said("assistant", &reply), said("user", "And the next?")]);
    }
    let note =
        |flags: &[&str]| piped("compact", &[&["--to", "markdown"], flags].concat(), to_lines(&log));
    let (folded, whole) = (note(&["--window", "4k"]), note(&["--if-needed", "--window", "1m"]));
    assert!(folded.says("recall --live").out().contains("\n## Latest messages\n"));
    assert!(whole.out().starts_with("## The conversation so far\n"));
    for text in [folded.out(), whole.out()] {
        assert!(text.contains("Go.") && text.contains("Row 29"));
        assert!(!["Be brief", "escalate", "c2VhbGVk"].iter().any(|own| text.contains(own)));
    }
}
