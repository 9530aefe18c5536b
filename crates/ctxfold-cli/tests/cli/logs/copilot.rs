use serde_json::{Value, json};

use super::*;

fn event(kind: &str, data: Value) -> Value {
    json!({"type": kind, "data": data})
}

pub(super) fn log(folder: &str, more: &[Value]) -> String {
    let call = json!({"toolCallId": "a", "name": "bash", "arguments": "{\"command\":\"ls\"}"});
    let mut start = [
        event("session.start", json!({"context": {"cwd": folder}})),
        event(
            "user.message",
            json!({"content": "Dig.", "transformedContent": "<date>May</date>\n\nDig."}),
        ),
        event("session.usage_record", json!({"usage": {"inputTokens": 800}})),
        event("assistant.message", json!({"content": "", "toolRequests": [call]})),
        event("tool.execution_start", call.clone()),
        event("assistant.message", json!({"content": "Sub.", "parentToolCallId": "a"})),
        json!({"type": "user.message", "agentId": "sub", "data": {"content": "Sub."}}),
        event(
            "tool.execution_complete",
            json!({"toolCallId": "a", "success": false, "error": {"message": "rock"}}),
        ),
    ];
    start.iter_mut().enumerate().for_each(|(at, event)| event["id"] = at.to_string().into());
    to_lines(&[&start, more].concat())
}

#[test]
fn sub_agents_are_left_out_and_what_the_agent_adds_is_a_note() {
    let file = log(
        "/",
        &[event("user.message", json!({"content": "Use gloves.", "source": "skill-soil"}))],
    );
    assert_eq!(live(&file), "N <date>May</date>, U Dig. | bash(a) | a!rock | N Use gloves.");
    assert_eq!(parse(&file).recorded_prompt().unwrap().tokens, 800);
    assert_eq!(request_for(&file)["messages"][1]["content"][0]["input"], json!({"command": "ls"}));
}

#[test]
fn a_compaction_keeps_the_prompts_and_what_happened_while_it_ran() {
    let compacted = |success| {
        let end = json!({"success": success, "summaryContent": "Dug."});
        live(log(
            "/",
            &[
                event("session.compaction_start", json!({})),
                event("assistant.message", json!({"content": "Meanwhile."})),
                event("session.compaction_complete", end),
            ],
        ))
    };
    assert_eq!(compacted(true), "N <date>May</date>, U Dig. | N Dug. | A Meanwhile.");
    assert!(compacted(false).ends_with("a!rock | A Meanwhile."));
}

#[test]
fn a_rewind_drops_its_events() {
    let rewind = event("session.snapshot_rewind", json!({"upToEventId": "3"}));
    assert_eq!(live(log("/", &[rewind])), "N <date>May</date>, U Dig.");
}
