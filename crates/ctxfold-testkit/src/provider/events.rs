//! Takes a whole reply apart into server-sent events, so the two forms cannot disagree.

use serde_json::{Value, json};

use crate::Api;
use crate::json::{list, string};

pub(super) fn stream(api: Api, request: &Value, reply: &Value) -> String {
    match api {
        Api::Chat => {
            let chunks = chat(reply, request["stream_options"]["include_usage"] == true);
            let lines = chunks.iter().map(|chunk| format!("data: {chunk}\n\n"));
            lines.chain(["data: [DONE]\n\n".into()]).collect()
        }
        Api::Anthropic => anthropic(reply).iter().map(named).collect(),
        Api::Responses => numbered(responses(reply)),
        Api::Gemini => {
            super::gemini::chunks(reply).iter().map(|chunk| format!("data: {chunk}\n\n")).collect()
        }
    }
}

/// A Responses stream that fails after its 200.
pub(super) fn failure(error: &Value) -> String {
    let failed = json!({
        "id": "resp_failed", "object": "response", "status": "failed", "output": [],
        "error": {"code": error["code"], "message": error["message"]},
    });
    let mut events = responses(&failed);
    events.insert(events.len() - 1, json!({"type": "error", "error": error}));
    numbered(events)
}

fn named(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", string(&event["type"]))
}

fn numbered(events: Vec<Value>) -> String {
    events.iter().zip(0..).map(|(e, n)| named(&with(e, json!({"sequence_number": n})))).collect()
}

fn with(base: &Value, fields: Value) -> Value {
    let mut merged = base.clone();
    for (key, value) in fields.as_object().into_iter().flatten() {
        merged[key] = value.clone();
    }
    merged
}

/// Up to three pieces, cut between characters.
pub(super) fn pieces(text: &Value) -> Vec<String> {
    let chars: Vec<char> = string(text).chars().collect();
    chars.chunks(chars.len().div_ceil(3).max(1)).map(String::from_iter).collect()
}

fn chat(reply: &Value, include_usage: bool) -> Vec<Value> {
    let choice = &reply["choices"][0];
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    for key in ["reasoning_content", "content", "refusal"] {
        deltas.extend(pieces(&choice["message"][key]).iter().map(|piece| json!({key: piece})));
    }
    for (index, call) in list(&choice["message"]["tool_calls"]).iter().enumerate() {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        deltas.push(
            json!({"tool_calls": [with(call, json!({"index": index, "function": function}))]}),
        );
        for piece in pieces(&call["function"]["arguments"]) {
            deltas
                .push(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}));
        }
    }
    let base = with(reply, json!({"object": "chat.completion.chunk", "usage": null}));
    let chunk = |delta: &Value, finish: &Value| {
        with(&base, json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))
    };
    let mut chunks: Vec<_> = deltas.iter().map(|delta| chunk(delta, &Value::Null)).collect();
    chunks.push(chunk(&json!({}), &choice["finish_reason"]));
    if include_usage && !reply["usage"].is_null() {
        chunks.push(with(&base, json!({"choices": [], "usage": reply["usage"]})));
    }
    chunks
}

fn anthropic(reply: &Value) -> Vec<Value> {
    let mut start = with(reply, json!({"content": [], "stop_reason": null}));
    let delta = json!({"stop_reason": reply["stop_reason"], "stop_sequence": null});
    let mut end = json!({"type": "message_delta", "delta": delta});
    if let Some(usage) = reply.get("usage") {
        start["usage"]["output_tokens"] = 1.into();
        end["usage"] = json!({"output_tokens": usage["output_tokens"]});
    }
    let mut events =
        vec![json!({"type": "message_start", "message": start}), json!({"type": "ping"})];
    for (index, block) in list(&reply["content"]).iter().enumerate() {
        let (empty, kind, key, text) = match string(&block["type"]) {
            "text" => (json!({"text": ""}), "text_delta", "text", block["text"].clone()),
            "thinking" => {
                let empty = json!({"thinking": "", "signature": ""});
                (empty, "thinking_delta", "thinking", block["thinking"].clone())
            }
            _ => {
                let input = block["input"].to_string().into();
                (json!({"input": {}}), "input_json_delta", "partial_json", input)
            }
        };
        let mut deltas: Vec<_> =
            pieces(&text).iter().map(|p| json!({"type": kind, key: p})).collect();
        if !string(&block["signature"]).is_empty() {
            deltas.push(json!({"type": "signature_delta", "signature": block["signature"]}));
        }
        let empty = with(block, empty);
        events.push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.extend([end, json!({"type": "message_stop"})]);
    events
}

fn responses(reply: &Value) -> Vec<Value> {
    let pending = json!({
        "status": "in_progress", "output": [], "usage": null, "error": null, "incomplete_details": null,
    });
    let pending = with(reply, pending);
    let mut events = vec![
        json!({"type": "response.created", "response": pending}),
        json!({"type": "response.in_progress", "response": pending}),
    ];
    for (index, item) in list(&reply["output"]).iter().enumerate() {
        let place = json!({"output_index": index, "item_id": item["id"]});
        events.extend(item_events(item).into_iter().map(|(name, fields)| {
            with(&with(&place, fields), json!({"type": format!("response.{name}")}))
        }));
    }
    events
        .push(json!({"type": format!("response.{}", string(&reply["status"])), "response": reply}));
    events
}

fn item_events(item: &Value) -> Vec<(String, Value)> {
    let (empty, middle) = match string(&item["type"]) {
        "function_call" => {
            let events = text_events("function_call_arguments", item, "arguments", &json!({}));
            (json!({"arguments": "", "status": "in_progress"}), events)
        }
        "custom_tool_call" => {
            let events = text_events("custom_tool_call_input", item, "input", &json!({}));
            (json!({"input": "", "status": "in_progress"}), events)
        }
        "reasoning" => {
            let names = ["reasoning_summary_part", "reasoning_summary_text", "summary_index"];
            (json!({"summary": []}), part_events(&item["summary"][0], names))
        }
        _ => {
            let part = &item["content"][0];
            let names = ["content_part", string(&part["type"]), "content_index"];
            (json!({"content": [], "status": "in_progress"}), part_events(part, names))
        }
    };
    let added = ("output_item.added".into(), json!({"item": with(item, empty)}));
    [vec![added], middle, vec![("output_item.done".into(), json!({"item": item}))]].concat()
}

fn part_events(part: &Value, [name, text_name, index]: [&str; 3]) -> Vec<(String, Value)> {
    let key = if part["type"] == "refusal" { "refusal" } else { "text" };
    let added = (format!("{name}.added"), json!({index: 0, "part": with(part, json!({key: ""}))}));
    let done = (format!("{name}.done"), json!({index: 0, "part": part}));
    [vec![added], text_events(text_name, part, key, &json!({index: 0})), vec![done]].concat()
}

fn text_events(name: &str, holder: &Value, key: &str, place: &Value) -> Vec<(String, Value)> {
    let delta = |piece| (format!("{name}.delta"), with(place, json!({"delta": piece})));
    let done = (format!("{name}.done"), with(place, json!({key: holder[key]})));
    pieces(&holder[key]).into_iter().map(delta).chain([done]).collect()
}
