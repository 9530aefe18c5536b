//! The agent never sees an overflow that compaction can cure.

use ctxfold_testkit::{Answer, Api, Provider, Thinking};
use serde_json::json;

use crate::support::*;

/// The APIs whose output cap takes room in the window.
const CAPPED: [Api; 3] = [Api::Chat, Api::Anthropic, Api::Responses];

#[tokio::test(flavor = "multi_thread")]
async fn a_window_that_is_unknown_or_overstated_is_found() {
    for window in [None, Some(1_000_000)] {
        for (api, script) in modes(&session(26)) {
            let provider = strict().start();
            let proxy = Setup::of(&provider).window(window).start().await;
            for step in script.prefixes().skip(14) {
                proxy.send(api, &step).await;
            }
            assert_eq!(overflows(&provider), 1, "{api:?}, {window:?}");
            assert_eq!(proxy.metric("overflows_total{outcome=\"retried\"}").await, 1);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_history_of_many_windows_is_cured_though_the_error_names_none() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).window(None).start().await;
    let reply = proxy.send(Api::Responses, &session(200).field("stream", true)).await;
    assert_eq!(reply.text.matches("event: response.created").count(), 1);
    assert!(last(&provider).text().contains(OPENING));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overflow_under_200_is_cured_before_anything_is_sent_on() {
    let error = json!({"type": "exceed_context_size_error", "message": "no room", "n_ctx": WINDOW});
    let wrapped = json!({"error": error});
    for (kind, body) in [
        ("text/event-stream", format!(": waiting\n\ndata: {wrapped}\n\n")),
        ("text/event-stream", format!("data: {{\"type\":\"ping\"}}\n\nerror: {error}\n\n")),
        ("text/event-stream", wrapped.to_string()),
        ("text/plain", format!("data: {wrapped}\n\n")),
        ("application/json", wrapped.to_string()),
    ] {
        let provider = Provider::builder().queue([Answer::raw(200, kind, &body)]).start();
        let proxy = Setup::of(&provider).window(None).start().await;
        let reply = proxy.send(Api::Chat, &session(18).field("stream", true)).await;
        assert!(reply.text.ends_with("[DONE]\n\n") && !reply.text.contains("no room"), "{body}");
        assert!(last(&provider).tokens < WINDOW);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overflow_after_text_is_passed_on_and_the_retry_fits() {
    let stream = concat!(
        "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n",
        "data: {\"error\":{\"message\":\"The maximum context length is 8000 tokens\"}}\n\n",
    );
    let provider =
        Provider::builder().queue([Answer::raw(200, "text/event-stream", stream)]).start();
    let proxy = Setup::of(&provider).window(None).start().await;
    assert_eq!(proxy.send(Api::Chat, &session(18)).await.text, stream);
    assert!(proxy.send(Api::Chat, &session(18)).await.handle().is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_too_small_for_the_fixed_part_is_refused_with_one_that_would_do() {
    for api in CAPPED {
        let provider = strict().start();
        let proxy = Setup::of(&provider).start().await;
        let script = session(2).pad(0, 2 * WINDOW).field("max_tokens", 6000);
        let reply = proxy.send_as(KEY, api, &script).await;
        let says = |words| reply.text.contains(words);
        assert!(
            reply.status == 400 && says("in a window of 8000. Use a window of 39000"),
            "{}",
            reply.text
        );
        assert!(says("The provider said: ") && provider.requests()[0].body["max_tokens"] == 6000);
        assert_eq!(proxy.metric("overflows_total{outcome=\"passed_on\"}").await, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_that_only_looks_like_an_overflow_costs_no_context() {
    let provider = Provider::builder().respond(|_| Answer::raw(400, "text/plain", "")).start();
    let proxy = Setup::of(&provider).window(Some(100_000)).start().await;
    provider.push(Answer::text("ok"));
    proxy.send(Api::Chat, &session(17)).await;
    assert_eq!(proxy.send_as(KEY, Api::Chat, &session(18)).await.status, 400);

    provider.push(Answer::text("ok"));
    proxy.send(Api::Chat, &session(18)).await;
    assert_eq!(last(&provider).body, session(18).body(Api::Chat));
}

#[tokio::test(flavor = "multi_thread")]
async fn too_many_bytes_of_images_do_not_shrink_the_window_of_other_conversations() {
    let provider = Provider::builder().queue([Answer::error(413, "too many bytes")]).start();
    let proxy = Setup::of(&provider).window(Some(100_000)).start().await;
    let mut body = session(18).body(Api::Anthropic);
    let source = json!({"type": "base64", "media_type": "image/png", "data": "A".repeat(1 << 20)});
    body["messages"][4]["content"][0]["content"] = json!([{"type": "image", "source": source}]);
    got(proxy.call(Api::Anthropic, &body).bearer_auth(KEY)).await.ok();
    assert!(last(&provider).raw.len() < 1 << 20);
    assert_eq!(proxy.send(Api::Anthropic, &session(30)).await.handle(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_undercounted_request_does_not_shrink_the_window_of_other_conversations() {
    let refusal = Answer::error(400, "prompt is too long: 130000 tokens > 100000 maximum");
    let provider = Provider::builder().queue([refusal]).start();
    let proxy = Setup::of(&provider).window(Some(100_000)).start().await;
    assert!(proxy.send(Api::Anthropic, &session(18)).await.handle().is_some());
    assert_eq!(proxy.send(Api::Anthropic, &session(30).text(1, "Another")).await.handle(), None);
}

fn cap_key(api: Api) -> &'static str {
    match api {
        Api::Chat => "max_completion_tokens",
        Api::Anthropic => "max_tokens",
        Api::Responses => "max_output_tokens",
        Api::Gemini => unreachable!("its window is for the prompt alone"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cap_is_lowered_only_if_it_would_overflow() {
    let provider = strict().count_output().start();
    let proxy = Setup::of(&provider).start().await;
    for api in CAPPED {
        proxy.send(api, &session(2).field(cap_key(api), 5000)).await;
        assert_eq!(last(&provider).body[cap_key(api)], 5000);
        proxy.walk(api, &session(16).field(cap_key(api), 128_000)).await;
    }
    provider.assert_all_accepted();
    for sent in provider.requests() {
        assert!(sent.body[cap_key(sent.api.unwrap())].as_u64().unwrap() >= WINDOW as u64 / 4);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thinking_budget_is_lowered_with_its_cap() {
    let provider = strict().count_output().start();
    let mut script = session(0).field("max_tokens", 32_000);
    script.thinking = Thinking::Enabled;
    let script = script.field("thinking", json!({"type": "enabled", "budget_tokens": 31_999}));
    Setup::of(&provider).start().await.send(Api::Anthropic, &script).await;
    let body = last(&provider).body;
    assert!(body["thinking"]["budget_tokens"].as_u64() < body["max_tokens"].as_u64());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overflow_of_the_cap_alone_costs_no_messages() {
    for steps in [0, 6] {
        for (api, script) in modes(&session(steps)).filter(|(api, _)| CAPPED.contains(api)) {
            let provider = Provider::builder().window(32_000).count_output().start();
            let proxy = Setup::of(&provider).window(None).start().await;
            let reply = proxy.send(api, &script.field(cap_key(api), 128_000)).await;
            assert_eq!(reply.handle(), None, "{api:?}");
            assert!(last(&provider).body[cap_key(api)].as_u64().unwrap() > 8000);
        }
    }
}
