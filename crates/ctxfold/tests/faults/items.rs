//! Items that carry state, or that refer to others. A fold must not break what relies on them.

use ctxfold_testkit::Api;
use serde_json::{Value, json};

use crate::scene::*;
use crate::support::{Request, budget};

/// The messages that are sent for an opening, `early`, a window's worth of steps, and `late`.
fn sent(api: Api, early: Value, late: Value) -> Vec<Value> {
    let mut body = work("U", 14, 600, "").body(api);
    let list = body[api.messages_key()].as_array_mut().unwrap();
    list.splice(1..1, early.as_array().unwrap().clone());
    list.extend(late.as_array().unwrap().clone());
    let mut request = Request::of_body(api, body, budget(8000, 1000));
    request.compact_if_due(&ledger()).unwrap().unwrap().fold.expect("a fold is made");
    api.messages(&request.sent()).into()
}

fn of_type(value: &Value, kind: &str) -> Vec<Value> {
    let inner: Vec<&Value> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => Vec::new(),
    };
    let own = (value["type"] == kind).then(|| value.clone());
    own.into_iter().chain(inner.into_iter().flat_map(|item| of_type(item, kind))).collect()
}

fn said(role: &str, content: Value) -> Value {
    json!({"role": role, "content": content})
}

fn used(id: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": id, "name": "open", "input": input})
}

fn result(id: &str, content: Value) -> Value {
    json!({"type": "tool_result", "tool_use_id": id, "content": content})
}

fn step(id: &str, input: Value, content: Value) -> [Value; 2] {
    [said("assistant", json!([used(id, input)])), said("user", json!([result(id, content)]))]
}

fn long(words: usize) -> String {
    "lorem ipsum ".repeat(words / 2)
}

#[test]
fn what_stays_in_force_is_carried_whole() {
    let tools = json!([{"type": "function", "name": "ship", "description": long(1800)}]);
    let search = json!({"type": "tool_search_call", "call_id": "s", "arguments": {}});
    let task = json!([{"type": "encrypted_content", "encrypted_content": "c2VhbGVk"}]);
    let change = |kind| said("system", json!([{"type": "text", "text": "Tools."}, {"type": kind}]));
    for (api, items) in [
        (Api::Responses, json!([{"type": "configuration_update", "reasoning": {"effort": "low"}}])),
        (
            Api::Responses,
            json!([{"type": "additional_tools", "role": "developer", "tools": tools}]),
        ),
        (
            Api::Responses,
            json!([search, {"type": "tool_search_output", "call_id": "s", "tools": tools}]),
        ),
        (Api::Responses, json!([{"type": "agent_message", "author": "/root", "content": task}])),
        (Api::Anthropic, json!([change("tool_addition"), change("tool_removal")])),
    ] {
        let (sent, items) = (sent(api, items.clone(), json!([])), items.as_array().unwrap());
        assert!(sent.windows(items.len()).any(|run| run == &items[..]), "{items:?}");
    }
}

#[test]
fn a_vendors_compaction_comes_before_the_fold() {
    let block =
        json!({"type": "compaction", "content": "So far.", "encrypted_content": "c2VhbGVk"});
    let reply = [
        said("assistant", json!([block, {"type": "text", "text": "On."}])),
        said("user", json!("Go.")),
    ];
    for (api, items, first) in [
        (Api::Responses, json!([block]), block.clone()),
        (Api::Anthropic, json!(reply), said("assistant", json!([block]))),
    ] {
        let sent = sent(api, items, json!([]));
        assert!(sent[0] == first && sent[1].to_string().contains("compacted context"));
    }
}

#[test]
fn a_tool_that_a_search_loaded_stays_loaded_in_a_valid_request() {
    let reference = json!({"type": "tool_reference", "tool_name": "ship"});
    let by_server = json!([
        {"type": "server_tool_use", "id": "s", "name": "tool_search_tool_regex", "input": {}},
        {"type": "tool_search_tool_result", "tool_use_id": "s", "content": {"tool_references": [reference]}},
    ]);
    for early in [
        json!(step("s", json!({}), json!([reference]))),
        json!([said("assistant", by_server), said("user", json!("Go."))]),
    ] {
        let body = json!({"model": "m", "max_tokens": 9, "messages": sent(Api::Anthropic, early, json!([]))});
        assert_eq!(of_type(&body, "tool_reference"), std::slice::from_ref(&reference));
        assert_eq!(ctxfold_testkit::validate(Api::Anthropic, &body), Ok(()));
    }
}

#[test]
fn a_reminder_that_has_expired_is_not_carried() {
    let reminder =
        json!({"role": "system", "clear_at": "next_user_message", "content": "Only now."});
    assert!(!sent(Api::Anthropic, json!([reminder]), json!([])).contains(&reminder));
}

#[test]
fn work_that_is_still_running_is_left_whole_and_gets_no_invented_result() {
    let (caller, rows) = (json!({"type": "program", "caller_id": "p"}), long(30_000));
    let call = |id, more: (&str, Value)| json!({"type": "function_call", "call_id": id, "name": "n", "arguments": "{}", more.0: more.1});
    let output = |id| json!({"type": "function_call_output", "call_id": id, "output": rows});
    let paused = json!([{"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}]);
    let mut running = step("slow", json!({}), json!("Started."));
    running[1]["content"][0]["status"] = "running".into();
    let mut later = step("quick", json!({}), json!(long(1500)));
    later[1]["content"].as_array_mut().unwrap().push(result("slow", json!("Passed.")));
    for (api, late) in [
        (
            Api::Responses,
            json!([{"type": "program", "call_id": "p", "code": "run()"}, call("a", ("caller", caller.clone())), output("a"), call("b", ("caller", caller)), output("b")]),
        ),
        (
            Api::Responses,
            json!([call("a", ("async", true.into())), said("user", json!("Meanwhile?"))]),
        ),
        (Api::Anthropic, json!([said("assistant", paused)])),
        (Api::Anthropic, json!([running, later].concat())),
        (Api::Chat, json!([said("user", json!(long(3000))), said("assistant", json!("Thought:"))])),
    ] {
        assert!(sent(api, json!([]), late.clone()).ends_with(late.as_array().unwrap()), "{api:?}");
    }
}

#[test]
fn a_stand_in_or_a_clipped_result_has_its_calls_shape() {
    let output = |kind: &str, answer: Option<Value>, of: &str| {
        let call = json!({"type": kind, "call_id": "x", "action": {}});
        let late = json!([call, answer.unwrap_or(said("user", json!("Stop.")))]);
        of_type(&sent(Api::Responses, json!([]), late).into(), of).remove(0)
    };
    assert!(output("shell_call", None, "shell_call_output")["output"][0]["outcome"].is_object());
    assert_eq!(
        output("computer_call", None, "computer_call_output")["output"]["type"],
        "computer_screenshot"
    );
    assert_eq!(output("apply_patch_call", None, "apply_patch_call_output")["status"], "failed");
    assert_eq!(output("tool_search_call", None, "tool_search_output")["tools"], json!([]));

    let chunk = json!({"stdout": long(20_000), "stderr": "", "outcome": {"type": "timeout"}});
    let answer = json!({"type": "shell_call_output", "call_id": "x", "output": [chunk]});
    let clipped = &output("shell_call", Some(answer), "shell_call_output")["output"][0];
    assert!(
        clipped["stdout"].as_str().unwrap().contains("clipped")
            && clipped["outcome"] == chunk["outcome"]
    );
}

#[test]
fn a_stub_brings_the_result_that_it_points_at_back_into_view_once() {
    let text = "Opening hours are nine to five, but for the first Monday of each month.";
    let stub =
        |id, input| step(id, input, json!("The file has not changed since the previous read."));
    let early = json!(step("r1", json!({"path": "hours.txt"}), json!(text)));
    let late = json!(
        [
            stub("r2", json!({"path": "hours.txt", "limit": 99})),
            stub("r3", json!({"path": "hours.txt"}))
        ]
        .concat()
    );
    let results = of_type(&sent(Api::Anthropic, early, late).into(), "tool_result");
    assert_eq!(results.iter().filter(|result| result.to_string().contains(text)).count(), 1);
}

#[test]
fn a_citation_goes_with_its_source() {
    let cited = json!({"type": "text", "text": "Nine.", "citations": [{"url": "https://a.test", "cited_text": "9"}]});
    let search = [
        json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}),
        json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "https://a.test"}]}),
    ];
    let turn =
        |blocks: &[Value]| json!([said("assistant", blocks.into()), said("user", json!("Go."))]);
    let has_citation = |sent: Vec<Value>| of_type(&sent.into(), "text").contains(&cited);
    assert!(!has_citation(sent(Api::Anthropic, turn(&search), turn(std::slice::from_ref(&cited)))));
    assert!(has_citation(sent(
        Api::Anthropic,
        json!([]),
        turn(&[&search[..], std::slice::from_ref(&cited)].concat())
    )));
}

#[test]
fn documents_and_unknown_blocks_in_the_newest_step_reach_the_model_when_it_becomes_text() {
    let document =
        json!({"type": "document", "source": {"type": "text", "data": "The fee is nine."}});
    let unknown = json!({"type": "hologram", "shape": "cube"});
    let mut late = step("x", json!({}), json!([document, {"type": "reading", "dial": "seven"}]));
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    late[0]["content"].as_array_mut().unwrap().insert(0, thought);
    late[1]["content"].as_array_mut().unwrap().push(unknown.clone());
    let sent = Value::from(sent(Api::Anthropic, json!([]), json!(late)));
    assert_in_order(&sent.to_string(), &["The fee is nine.", "seven"]);
    assert_eq!(of_type(&sent, "hologram"), [unknown]);
}
