//! A call in a shape that we do not know is refused, and the APIs' own blocks are not.

use serde_json::{Value, json};

use super::*;

fn after_prompt(reply: &Value) -> String {
    to_lines(&[json!({"role": "user", "content": "Dig."}), reply.clone()])
}

fn with_block(block: Value) -> Value {
    json!({"role": "assistant", "content": [block]})
}

#[test]
fn the_refusal_names_what_was_not_understood() {
    let call = json!({"name": "dig", "args": {}});
    for (reply, named) in [
        (with_block(json!({"type": "toolCall", "id": "a"})), "type \"toolCall\""),
        (with_block(json!({"type": "tool_use", "name": "dig"})), "type \"tool_use\""),
        (with_block(json!({"type": "spell", "name": "dig", "input": {}})), "type \"spell\""),
        (with_block(json!({"text": "Hm.", "functionCall": call})), "block with \"functionCall\""),
        (with_block(call.clone()), "block with a name and arguments"),
        (
            json!({"role": "assistant", "content": "", "toolCalls": [{"id": "a"}]}),
            "field \"toolCalls\"",
        ),
        (
            json!({"role": "assistant", "content": "", "kwargs": {"todo": [call]}}),
            "field \"kwargs\"",
        ),
        (json!({"role": "user", "content": "clay", "tool_call_id": "a"}), "field \"tool_call_id\""),
        (json!({"role": "assistant", "text": "Hm."}), "\"text\" where \"content\""),
        (json!({"type": "function_call", "callId": "a", "name": "dig"}), "type \"function_call\""),
    ] {
        let why = refusal(after_prompt(&reply));
        assert!(why.starts_with("line 2: ") && why.contains(named), "{why}");
    }
}

#[test]
fn what_the_apis_have_and_what_is_no_call_is_carried() {
    let output = json!([{"name": "dig", "args": {}}]);
    for reply in [
        with_block(
            json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}),
        ),
        with_block(json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": []})),
        with_block(json!({"type": "mcp_tool_use", "id": "s", "name": "dig", "input": {}})),
        with_block(json!({"type": "hologram", "beam": 3})),
        json!({"type": "web_search_call", "id": "w", "action": {"query": "clay"}}),
        json!({"type": "function_call_output", "name": "clock", "output": "noon"}),
        json!({"type": "mcp_call", "id": "m", "name": "dig", "arguments": "{}"}),
        json!({"role": "assistant", "content": "Hm.", "toolCalls": [], "function_call": null}),
        json!({"role": "tool", "tool_call_id": "a", "content": output}),
    ] {
        assert_eq!(parse(after_prompt(&reply)).history().len(), 2, "{reply}");
    }
}

#[test]
fn a_log_that_only_looks_like_claude_codes_is_refused() {
    let prompt = json!({"type": "user", "message": {"role": "user", "content": "Dig."}});
    let why = refusal(to_lines(&[prompt, json!({"type": "tool_call", "call_id": "a"})]));
    assert!(why.starts_with("line 2: the record of type \"tool_call\""), "{why}");
}

#[test]
fn formats_that_are_not_read_are_refused_by_name() {
    let wire = [
        json!({"type": "metadata", "protocol_version": "1.1"}),
        json!({"message": {"payload": {}}}),
    ];
    for (file, name) in [
        (json!({"role": "user", "message": {"content": []}}).to_string(), "Cursor"),
        (json!([{"id": 0, "source": "user", "action": "message"}]).to_string(), "OpenHands"),
        (json!({"kind": "MessageEvent", "source": "user"}).to_string(), "OpenHands"),
        (to_lines(&wire), "Kimi CLI's wire.jsonl"),
    ] {
        piped("inspect", &[], file).code(1).says(name);
    }
}

#[test]
fn an_item_in_a_codex_log_is_checked_as_one_in_a_request_is() {
    let item = json!({"type": "response_item", "payload": {"type": "tool_call", "id": "a"}});
    assert!(refusal(item).starts_with("line 1: the type \"tool_call\""));
}

#[test]
fn a_call_in_a_field_of_the_message_is_refused_in_any_format() {
    let call = json!([{"name": "read", "input": {}, "output": "rock"}]);
    for (message, field) in [
        (json!({"role": "model", "parts": [{"text": "Hm."}], "toolCalls": call}), "toolCalls"),
        (json!({"role": "assistant", "content": "Hm.", "tools": call}), "tools"),
        (json!({"role": "assistant", "content": "{}", "recipient": "functions.read"}), "recipient"),
    ] {
        assert!(refusal(json!([message])).contains(field));
    }
    let kinds =
        json!([{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Dig."}]}]);
    assert!(refusal(kinds).contains("role"));
}
