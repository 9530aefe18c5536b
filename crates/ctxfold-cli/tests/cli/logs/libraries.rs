//! The AI SDK, Bedrock's Converse and ShareGPT.

use serde_json::{Value, json};

use super::*;

pub(super) fn bedrock() -> Value {
    json!({"modelId": "m", "system": [{"text": "Garden."}], "messages": [
        {"role": "user", "content": [{"text": "Dig."}, {"image": {"format": "png", "source": {"bytes": "AAAA"}}}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "dig", "input": {}}}]},
        {"role": "user", "content": [
            {"toolResult": {"toolUseId": "a", "status": "error", "content": [{"json": {"hit": "rock"}}]}},
            {"cachePoint": {"type": "default"}},
        ]},
    ]})
}

#[test]
fn bedrocks_blocks_are_told_by_their_keys() {
    let expected = r#"U Dig., image | dig(a) | a!{"hit":"rock"}"#;
    assert_eq!([live(bedrock()), live(&bedrock()["messages"])], [expected; 2]);
    assert_eq!(request_for(bedrock())["system"], "Garden.");
}

#[test]
fn bedrocks_text_is_read_wherever_its_api_has_some() {
    let mut file = bedrock();
    let source = json!({"content": [{"text": "Clay."}, {"text": "Sand."}]});
    file["system"] = json!([{"guardContent": {"text": {"text": "Garden."}}}]);
    file["messages"][0]["content"][1] = json!({"document": {"name": "soil", "source": source}});
    file["messages"][2]["content"][0]["toolResult"]["content"] =
        json!([{"document": {"name": "log", "source": {"text": "Rock."}}}]);
    file["messages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"role": "system", "content": "Go slowly."}));
    assert_eq!(live(&file), "U Dig., N Clay.\nSand. | dig(a) | a!Rock. | N Go slowly.");
    assert_eq!(request_for(&file)["system"], "Garden.");

    file["messages"][3]["content"] = json!([{"toolUse": {}}]);
    let error = ctxfold::Transcript::parse(file.to_string()).unwrap_err().to_string();
    assert!(error.contains("system block \"toolUse\""), "{error}");
}

#[test]
fn a_log_with_a_call_in_its_text_gets_a_warning() {
    let mut file = bedrock();
    let reply = json!({"role": "assistant", "content": [{"text": "<tool_call>{}</tool_call>"}]});
    file["messages"].as_array_mut().unwrap().push(reply);
    assert!(parse(file).warnings()[0].contains("as text in 1 of the replies, first in message 4"));
}

#[test]
fn the_ai_sdks_model_messages_are_read_in_versions_4_and_5() {
    let file = |result: Value| {
        json!([
            {"role": "user", "content": "Dig."},
            {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "a", "toolName": "dig", "args": {}}]},
            {"role": "tool", "content": [result]},
        ])
    };
    let new = file(
        json!({"type": "tool-result", "toolCallId": "a", "output": {"type": "error-text", "value": "rock"}}),
    );
    assert_eq!(live(&new), "U Dig. | dig(a) | a!rock");
    assert_eq!(
        live(file(json!({"type": "tool-result", "toolCallId": "a", "result": 7}))),
        "U Dig. | dig(a) | a=7"
    );
    request_for(new);
}

#[test]
fn a_message_for_the_screen_is_split_into_its_steps() {
    let file = json!([
        {"role": "user", "parts": [{"type": "text", "text": "Dig."}]},
        {"role": "assistant", "parts": [
            {"type": "step-start"},
            {"type": "tool-dig", "toolCallId": "a", "state": "output-available", "input": {}, "output": "clay"},
            {"type": "dynamic-tool", "toolName": "sow", "toolCallId": "b", "state": "output-error", "errorText": "dry"},
            {"type": "step-start"},
            {"type": "data-weather", "data": {}},
            {"type": "text", "text": "Done."},
        ]},
    ]);
    assert_eq!(live(&file), "U Dig. | dig(a), sow(b) | a=clay, b!dry | A Done.");
    request_for(file);
}

#[test]
fn sharegpts_results_are_paired_by_order() {
    let file = json!({"tools": r#"[{"name": "dig"}]"#, "conversations": [
        {"from": "human", "value": "Dig."},
        {"from": "function_call", "value": r#"[{"name": "dig"}, {"name": "sow"}]"#},
        {"from": "observation", "value": r#"["clay", "dry"]"#},
        {"from": "gpt", "value": "Done."},
    ]});
    let expected = "U Dig. | dig(call_2_1), sow(call_2_2) | call_2_1=clay, call_2_2=dry | A Done.";
    assert_eq!(live(&file), expected);
    assert_eq!(request_for(&file)["tools"][0]["name"], "dig");
    assert!(refusal(json!([file, file])).contains("ShareGPT file has several conversations"));
}
