//! The provider, seen over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;

use ctxfold_testkit::*;
use serde_json::{Value, json};

/// HTTP/1.0 spares the test from decoding chunks.
fn send(provider: &Provider, method: &str, path: &str, body: &Value) -> (u16, String) {
    let mut socket = TcpStream::connect(provider.url().trim_start_matches("http://")).unwrap();
    let body = body.to_string();
    let head =
        format!("{method} {path} HTTP/1.0\r\nx-api-key: key\r\ncontent-length: {}", body.len());
    write!(socket, "{head}\r\n\r\n{body}").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

fn post(provider: &Provider, api: Api, script: &Script) -> (u16, String) {
    send(provider, "POST", api.path(), &script.body(api))
}

fn events(stream: &str) -> Vec<Value> {
    stream
        .lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
        .collect()
}

#[test]
fn streams_text_and_arguments_in_pieces() {
    let answer = Answer::call("shell", json!({"command": "ls"})).with_text("你好, world");
    let provider = Provider::builder().respond(move |_| answer.clone()).start();
    for (api, pointer, last) in [
        (Api::Chat, "/choices/0/delta/content", "[DONE]"),
        (Api::Anthropic, "/delta/text", "message_stop"),
        (Api::Responses, "/delta", "response.completed"),
    ] {
        let (_, stream) = post(&provider, api, &Script::parse("U").field("stream", true));
        let events = events(&stream);
        let pieces: Vec<_> = events.iter().filter_map(|e| e.pointer(pointer)?.as_str()).collect();
        assert!(pieces.len() >= 3 && pieces.concat().starts_with("你好, world"), "{stream}");
        assert!(stream.trim_end().lines().last().unwrap().contains(last), "{stream}");
    }
    provider.assert_all_accepted();
}

#[tokio::test]
async fn signed_replies_can_be_sent_back_and_hit_the_cache() {
    let (api, provider) = (Api::Anthropic, Provider::builder().start());
    let script = Script { thinking: Thinking::Enabled, ..Script::parse("S U") };
    let reply: Value = serde_json::from_str(&post(&provider, api, &script).1).unwrap();
    assert_eq!(reply["content"][0]["type"], "thinking");
    let mut body = script.body(api);
    body["messages"].as_array_mut().unwrap().extend([
        json!({"role": "assistant", "content": reply["content"]}),
        json!({"role": "user", "content": "Go on."}),
    ]);
    let reply: Value = serde_json::from_str(&send(&provider, "POST", api.path(), &body).1).unwrap();
    assert_eq!(reply["usage"]["cache_read_input_tokens"], provider.requests()[0].tokens);
}

#[test]
fn overflow_is_reported_in_each_apis_way() {
    let provider = Provider::builder().window(100).start();
    let script = Script::parse("U").pad(0, 200).field("stream", true);
    for (api, status, expected) in [
        (Api::Chat, 400, "maximum context length is 100"),
        (Api::Anthropic, 400, "> 100 maximum"),
        (Api::Responses, 200, "response.failed"),
    ] {
        let response = post(&provider, api, &script);
        assert!(response.0 == status && response.1.contains(expected), "{response:?}");
    }
    assert!(provider.requests().iter().all(|request| request.outcome == Outcome::Overflow));
}

#[test]
fn only_accepted_requests_take_from_the_queue() {
    let queue = [Answer::error(429, "Slow down."), Answer::text("Some text").broken_after(2)];
    let provider = Provider::builder().queue(queue).start();
    let script = Script::parse("U").field("stream", true);
    assert_eq!(post(&provider, Api::Chat, &Script::parse("U U")).0, 400);
    assert_eq!(post(&provider, Api::Chat, &script).0, 429);
    assert_eq!(events(&post(&provider, Api::Chat, &script).1).len(), 2);
}

#[test]
fn serves_listings_to_those_with_the_key() {
    let props = Answer::json(200, json!({"n_ctx": 7}));
    let provider =
        Provider::builder().window(99).list_window().route("/props", props).api_key("key").start();
    let get = |provider, path| send(provider, "GET", path, &Value::Null);
    assert!(get(&provider, "/v1/models").1.contains("\"context_length\":99"));
    assert_eq!(get(&provider, "/props?model=m").1, "{\"n_ctx\":7}");
    assert_eq!(get(&provider, "/other").0, 404);
    let locked = Provider::builder().api_key("another").start();
    assert_eq!(get(&locked, "/v1/models").0, 401);
}
