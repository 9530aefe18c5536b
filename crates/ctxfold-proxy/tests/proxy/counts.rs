//! Which of the provider's counts are believed, and how one is got from a stream that has none.

use ctxfold_testkit::{Answer, Api, Provider, Received};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn asks_for_usage(request: &Received) -> bool {
    request.body["stream_options"]["include_usage"] == true
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chat_stream_is_calibrated_without_the_client_seeing_usage() {
    let twice = |request: &Received| Answer::text("ok").with_prompt_tokens(2 * request.tokens);
    let provider = Provider::builder().respond(twice).start();
    let proxy = Setup::of(&provider).start().await;
    for step in session(14).field("stream", true).prefixes() {
        let reply = proxy.send(Api::Chat, &step).await;
        assert!(!reply.text.contains("prompt_tokens") && reply.text.ends_with("data: [DONE]\n\n"));
        assert!(2 * last(&provider).tokens <= WINDOW);
    }
    assert!(!asks_for_usage(&provider.requests()[0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_refuses_to_give_usage_is_asked_once() {
    let strict = |request: &Received| match asks_for_usage(request) {
        true => Answer::error(422, "Extra inputs are not permitted"),
        false => Answer::text("ok"),
    };
    let provider = Provider::builder().respond(strict).start();
    Setup::of(&provider).start().await.walk(Api::Chat, &session(10).field("stream", true)).await;
    assert_eq!(provider.requests().iter().filter(|request| asks_for_usage(request)).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_count_of_several_rounds_or_of_an_edited_prompt_teaches_nothing() {
    let (summed, edited) = (json!({"input_tokens": 90_000}), json!({"input_tokens": 2048}));
    let whole = |body: Value| Answer::json(200, body);
    let stream = |events: &[Value]| {
        let text: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        Answer::raw(200, "text/event-stream", &text)
    };
    let start = |usage: &Value| json!({"type": "message_start", "message": {"usage": usage}});
    let cleared = json!({"applied_edits": [{"cleared_input_tokens": 7000}]});
    for (api, answer) in [
        (Api::Anthropic, whole(json!({"usage": {"input_tokens": 90_000, "iterations": [{}, {}]}}))),
        (Api::Anthropic, whole(json!({"usage": summed, "content": [{"type": "server_tool_use"}]}))),
        (
            Api::Anthropic,
            stream(&[start(&json!({"input_tokens": 9500})), json!({"usage": summed})]),
        ),
        (Api::Anthropic, whole(json!({"usage": edited, "context_management": cleared}))),
        (
            Api::Anthropic,
            stream(&[start(&edited), json!({"usage": {}, "context_management": cleared})]),
        ),
        (Api::Responses, whole(json!({"usage": summed, "output": [{"type": "web_search_call"}]}))),
        (Api::Responses, whole(json!({"usage": edited}))),
    ] {
        let provider = Provider::builder().queue([answer]).start();
        let proxy = Setup::of(&provider).window(Some(50_000)).start().await;
        let edits = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
        proxy.send(api, &session(18).field("context_management", edits)).await;
        assert_eq!(proxy.send(api, &session(19)).await.handle(), None);
        assert_eq!(provider.requests().len(), 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn token_counting_and_the_vendors_compaction_get_the_view() {
    for (api, end) in [
        (Api::Anthropic, "count_tokens"),
        (Api::Responses, "input_tokens"),
        (Api::Responses, "compact"),
    ] {
        let path = format!("{}/{end}", api.path());
        let provider = strict().route(&path, Answer::json(200, json!({}))).start();
        let proxy = Setup::of(&provider).start().await;
        let forwarded = async || {
            got(proxy
                .request(Method::POST, &path)
                .bearer_auth(KEY)
                .body(session(18).body(api).to_string()))
            .await
            .ok();
            provider.all_requests().pop().unwrap().body
        };
        // Counting makes no fold, since clients count texts that they never send.
        assert_eq!(forwarded().await == session(18).body(api), end != "compact");
        proxy.send(api, &session(18)).await;
        assert_eq!(api.messages(&forwarded().await), api.messages(&last(&provider).body));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_cap_falls_below_a_thinking_budget_unless_the_provider_insists() {
    for (api, budget) in [
        (Api::Anthropic, "/thinking/budget_tokens"),
        (Api::Chat, "/thinking_budget"),
        (Api::Chat, "/reasoning/max_tokens"),
    ] {
        let (key, inner) = budget[1..].split_once('/').unwrap_or((&budget[1..], ""));
        let value = if inner.is_empty() { json!(5000) } else { json!({inner: 5000}) };
        let script = session(9).field("max_tokens", 6000).field(key, value);
        for (provider, budgets) in [(strict(), 1), (strict().count_output(), 2)] {
            let provider = provider.start();
            Setup::of(&provider).start().await.walk(api, &script).await;
            let mut sent = Vec::new();
            for Received { body, .. } in provider.requests() {
                sent.push(body.pointer(budget).unwrap().as_u64());
                assert!(body["max_tokens"].as_u64() > sent[sent.len() - 1]);
            }
            sent.dedup();
            assert!(sent.len() == budgets && overflows(&provider) < budgets, "{sent:?}");
        }
    }
}
