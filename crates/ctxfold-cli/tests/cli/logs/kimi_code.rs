use serde_json::{Value, json};

use super::*;

fn said(origin: &str, text: &str) -> Value {
    let message = json!({"role": "user", "content": [{"type": "text", "text": text}], "origin": {"kind": origin}});
    json!({"type": "context.append_message", "message": message})
}

fn event(event: Value) -> Value {
    json!({"type": "context.append_loop_event", "event": event})
}

pub(super) fn log(more: &[Value]) -> String {
    let start = [
        json!({"type": "metadata", "protocol_version": "1.5"}),
        json!({"type": "turn.prompt", "input": [{"type": "text", "text": "Dig."}]}),
        said("user", "Dig."),
        event(json!({"type": "step.begin"})),
        event(json!({"type": "step.begin"})),
        event(json!({"type": "content.part", "part": {"type": "text", "text": "Digging."}})),
        event(json!({"type": "tool.call", "toolCallId": "a", "name": "Read", "args": {}})),
        said("hook_result", "Mind the roots."),
        event(
            json!({"type": "tool.result", "toolCallId": "a", "result": {"output": "rock", "isError": true}}),
        ),
        event(json!({"type": "step.end", "usage": {"inputOther": 5, "inputCacheRead": 70}})),
        said("user", "Rake."),
    ];
    to_lines(&[&start, more].concat())
}

#[test]
fn a_step_is_one_message_and_only_what_was_typed_is_the_users() {
    assert_eq!(
        live(log(&[])),
        "U Dig. | A Digging., Read(a) | a!rock | N Mind the roots. | U Rake."
    );
    assert_eq!(parse(log(&[])).recorded_prompt().unwrap().tokens, 75);
    request_for(log(&[]));
}

#[test]
fn undo_and_clear_drop_turns() {
    let undo = |count| json!({"type": "context.undo", "count": count});
    assert!(live(log(&[undo(1)])).ends_with("N Mind the roots."));
    assert_eq!(live(log(&[undo(2), said("user", "Sow.")])), "U Sow.");
    assert_eq!(live(log(&[undo(3)])), live(log(&[])));
    assert_eq!(live(log(&[json!({"type": "context.clear"}), said("user", "Sow.")])), "U Sow.");
}

#[test]
fn a_compaction_keeps_the_users_messages_or_in_older_versions_the_tail() {
    let new = json!({"type": "context.apply_compaction", "summary": "x", "contextSummary": "Dug.", "compactedCount": 5, "keptUserMessageCount": 2});
    assert_eq!(live(log(&[new])), "U Dig. | U Rake. | N Dug.");
    let old = json!({"type": "context.apply_compaction", "summary": "Dug.", "compactedCount": 4.0});
    assert_eq!(live(log(&[old])), "N Dug. | U Rake.");
}
