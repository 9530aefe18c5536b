//! How the clients turn streams into messages that can be sent back.
#![cfg(feature = "http")]

mod http_support;

use ctxfold::internal::usage_of;
use ctxfold::{Format, Message, Model, Reply, Stop, ToolResult};
use ctxfold_testkit::{Answer, Provider, Rules};
use http_support::*;
use serde_json::{Value, json};

async fn reply_to(format: Format, answer: Answer) -> Reply {
    let (_provider, model) = scripted(format, [answer]);
    ask(&model).await.unwrap()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

#[tokio::test]
async fn a_tool_turn_streams_and_is_accepted_as_history() {
    for format in FORMATS {
        let answer = Answer::text("Looking at 中文 😀 now.")
            .with_reasoning("Two files.")
            .with_call("read", json!({"path": "a.rs"}))
            .with_call("list", json!({}));
        let provider = Provider::builder().rules(Rules::DEEPSEEK).queue([answer]).start();
        let (model, mut prompt) = (model(format, &provider), hello(format));
        let mut heard = String::new();
        let reply = model.complete(&prompt, &mut |text| heard.push_str(text)).await.unwrap();
        assert_eq!(heard, "Looking at 中文 😀 now.");
        assert_eq!((reply.text(), reply.stop), (heard, Stop::Finished));
        let calls = reply.tool_calls();
        let made: Vec<_> = calls.iter().map(|call| (&*call.name, &*call.arguments)).collect();
        assert_eq!(made, [("read", r#"{"path":"a.rs"}"#), ("list", "{}")]);

        let results: Vec<_> = calls.iter().map(|call| ToolResult::ok(&call.id, "done")).collect();
        prompt.messages.extend(reply.messages);
        prompt.messages.extend(Message::tool_results(format, &results));
        prompt.cache = true;
        let usage = send(&model, &prompt).await.unwrap().usage.unwrap();
        let second = &provider.requests()[1];
        assert!(second.body.to_string().contains("Two files."));
        assert_eq!((usage.input, usage.cached_input), (second.tokens, second.cached_tokens));
        assert!(usage.cached_input > 0 && usage.output > 0);
    }
}

#[tokio::test]
async fn stops_are_told_apart_and_an_empty_reply_has_no_messages() {
    for format in FORMATS {
        assert_eq!(reply_to(format, Answer::cut_off("Half")).await.stop, Stop::Length);
        let refused = reply_to(format, Answer::refusal("No.")).await;
        assert_eq!((refused.stop, &*refused.text()), (Stop::Refused, "No."));
        assert_eq!(reply_to(format, Answer::blank()).await.messages, []);
        assert_eq!(reply_to(format, Answer::reasoning_only("Hm.")).await.messages, []);
        assert_eq!(reply_to(format, Answer::text("a").without_usage()).await.usage, None);
    }
}

#[tokio::test]
async fn a_completed_response_that_used_its_whole_cap_was_cut_off() {
    let (_provider, model) = scripted(Format::Responses, []);
    let used = ask(&model).await.unwrap().usage.unwrap().output;
    let mut prompt = hello(Format::Responses);
    for (cap, stop) in [(used, Stop::Length), (used + 1, Stop::Finished)] {
        prompt.max_output_tokens = Some(cap);
        assert_eq!(send(&model, &prompt).await.unwrap().stop, stop);
    }
}

#[tokio::test]
async fn a_server_may_ignore_streaming() {
    let text = json!({"type": "output_text", "text": "Hi"});
    let bodies = [
        json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}),
        json!({"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}),
        json!({"output": [{"type": "message", "role": "assistant", "content": [text]}]}),
    ];
    for (format, body) in FORMATS.into_iter().zip(bodies) {
        let (_provider, model) = scripted(format, [Answer::json(200, body)]);
        let mut heard = String::new();
        let reply = model.complete(&hello(format), &mut |t| heard.push_str(t)).await.unwrap();
        assert_eq!((&*reply.text(), &*heard, reply.stop), ("Hi", "Hi", Stop::Finished));
    }
}

#[tokio::test]
async fn chat_calls_are_joined_from_pieces_with_unknown_fields() {
    let extra = json!({"google": {"thought_signature": "abc"}});
    let piece = |call: Value| delta(json!({"tool_calls": [call]}));
    let stream = events([
        piece(json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": "{\"x\""}})),
        piece(json!({"index": 1, "function": {"name": "g"}})),
        piece(json!({"index": 0, "id": "", "function": {"name": "", "arguments": ":1}"}})),
        piece(json!({"index": 0, "extra_content": extra})),
        piece(json!({"index": 0, "id": "b", "function": {"name": "h", "arguments": {"y": 2}}})),
        finish("tool_calls"),
    ]);
    let reply = reply_to(Format::Chat, stream).await;
    let calls = reply.tool_calls();
    let made: Vec<_> = calls.iter().map(|call| (&*call.name, &*call.arguments)).collect();
    assert_eq!(made, [("f", r#"{"x":1}"#), ("g", "{}"), ("h", r#"{"y":2}"#)]);
    assert_eq!(calls[1].id.len(), 9);
    assert_eq!(json_of(&reply.messages[0])["tool_calls"][0]["extra_content"], extra);
}

#[tokio::test]
async fn anthropic_blocks_come_back_whole() {
    let start =
        |i, block| json!({"type": "content_block_start", "index": i, "content_block": block});
    let more = |i, delta| json!({"type": "content_block_delta", "index": i, "delta": delta});
    let redacted = json!({"type": "redacted_thinking", "data": "xyz"});
    let unknown = json!({"type": "future", "payload": [1]});
    let stream = events([
        start(0, json!({"type": "thinking", "thinking": ""})),
        more(0, json!({"type": "thinking_delta", "thinking": "Hm"})),
        more(0, json!({"type": "signature_delta", "signature": "sig"})),
        start(1, redacted.clone()),
        start(2, json!({"type": "text", "text": "\n"})),
        start(3, json!({"type": "server_tool_use", "id": "s", "name": "web", "input": {}})),
        more(3, json!({"type": "input_json_delta", "partial_json": "{\"q\":1}"})),
        start(4, unknown.clone()),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ]);
    let reply = reply_to(Format::Anthropic, stream).await;
    let thinking = json!({"type": "thinking", "thinking": "Hm", "signature": "sig"});
    let search = json!({"type": "server_tool_use", "id": "s", "name": "web", "input": {"q": 1}});
    assert_eq!(
        json_of(&reply.messages[0])["content"],
        json!([thinking, redacted, search, unknown])
    );
    assert_eq!(reply.stop, Stop::Other);
}

#[tokio::test]
async fn broken_arguments_are_kept_inside_valid_json() {
    let cut = "{\"path\": \"a";
    let function = json!({"name": "f", "arguments": cut});
    let block = json!({"type": "tool_use", "id": "a", "name": "f", "input": {}});
    let item = json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": cut});
    let streams = [
        vec![delta(json!({"tool_calls": [{"id": "a", "function": function}]})), finish("length")],
        vec![
            json!({"type": "content_block_start", "content_block": block}),
            json!({"type": "content_block_delta", "delta": {"partial_json": cut}}),
            json!({"type": "message_stop"}),
        ],
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"output": []}}),
        ],
    ];
    for (format, stream) in FORMATS.into_iter().zip(streams) {
        let calls = reply_to(format, events(stream)).await.tool_calls();
        assert_eq!(calls[0].arguments, json!({"invalid_arguments": cut}).to_string());
    }
}

#[tokio::test]
async fn events_of_any_shape_end_in_an_error_and_no_panic() {
    let odd = [json!(null), json!(7), json!("x"), json!([1]), json!({"function": 1, "type": 2})];
    for format in FORMATS {
        let stream = odd.iter().flat_map(|v| {
            [
                v.clone(),
                json!({"choices": v, "usage": v}),
                delta(json!({"content": v, "tool_calls": [v, {"function": v}]})),
                delta(json!({"reasoning_details": [v, v], "extra_content": v})),
                json!({"type": "content_block_start", "content_block": v, "index": v}),
                json!({"type": "content_block_delta", "delta": v}),
                json!({"type": "response.output_item.done", "item": v, "response": v}),
            ]
        });
        let (_provider, model) = scripted(format, [events(stream)]);
        let error = ask(&model.max_retries(0)).await.unwrap_err();
        assert!(error.to_string().contains("ended before"), "{error}");
    }
}

#[test]
fn usage_is_found_where_compatible_servers_put_it() {
    let kimi = json!({"prompt_tokens": 10, "completion_tokens": 2, "cached_tokens": 8});
    let deepseek = json!({"prompt_tokens": 10, "total_tokens": 12, "prompt_cache_hit_tokens": 8});
    for body in [json!({"choices": [{"usage": kimi}]}), json!({"usage": deepseek})] {
        let usage = usage_of(Format::Chat, body.to_string().as_bytes()).unwrap();
        assert_eq!((usage.input, usage.cached_input, usage.output), (10, 8, 2));
    }
    assert_eq!(usage_of(Format::Chat, br#"{"usage":{"prompt_tokens":0}}"#), None);
}
