//! What only Gemini's API has: the model in the path, wrapped requests, explicit caches and streams
//! that are one list.

use ctxfold_testkit::{Answer, Api, Provider, Received};
use reqwest::Method;
use serde_json::{Value, json};

use crate::socket::{Socket, listen};
use crate::support::*;

const API: Api = Api::Gemini;

async fn post(proxy: &Running, path: &str, body: &Value) -> Got {
    let request = proxy.request(Method::POST, path).header("x-goog-api-key", KEY);
    got(request.body(body.to_string())).await.ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_path_names_the_model_and_its_fold_serves_each_of_its_endpoints() {
    let provider = strict().start();
    let config = format!("proxy.summaries = false\nmodels.a.max_context_size = {WINDOW}");
    let proxy = Setup::of(&provider).window(None).config(&config).start().await;
    let (body, at) = (session(18).body(API), |end| format!("/v1beta/models/{end}"));
    let first = post(&proxy, &at("a:generateContent"), &body).await;
    provider.assert_all_accepted();
    let folded = last(&provider);
    let streamed = post(&proxy, &at("a:streamGenerateContent?alt=sse"), &body).await;
    assert_eq!(streamed.handle().unwrap(), first.handle().unwrap());

    for asked in [body.clone(), json!({"generateContentRequest": body})] {
        let counted = post(&proxy, &at("a:countTokens"), &asked).await;
        assert_eq!(counted.json()["totalTokens"], folded.tokens);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_is_asked_for_as_a_stream_with_the_key_from_the_query() {
    let provider = strict().list_window().api_key(KEY).start();
    let proxy = Setup::of(&provider).window(None).config("").start().await;
    for step in session(18).prefixes() {
        let request = proxy.request(Method::POST, &format!("{}?key={KEY}", API.path()));
        got(request.body(step.body(API).to_string())).await.ok();
        proxy.settle().await;
    }
    provider.assert_all_accepted();
    let summary = provider.requests().into_iter().find(Received::is_streamed).unwrap();
    assert!(summary.path.ends_with(&format!(":streamGenerateContent?key={KEY}&alt=sse")));
    assert!(summary.cached_tokens > summary.tokens / 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_must_be_answered_in_json_is_not_reused_for_a_summary() {
    let provider = strict().start();
    let config = json!({"response_mime_type": "application/json"});
    let script = session(18).field("generation_config", config);
    Setup::of(&provider).config("").start().await.walk(API, &script).await;
    let summary = provider.requests().into_iter().find(Received::is_streamed).unwrap();
    assert!(summary.body.get("generation_config").is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_explicit_cache_takes_its_room_in_the_window() {
    let hidden = WINDOW / 3;
    let with_cache =
        move |sent: &Received| Answer::text("ok").with_prompt_tokens(sent.tokens + hidden);
    let provider = Provider::builder().respond(with_cache).start();
    let script = session(24).field("cachedContent", "cachedContents/c1");
    Setup::of(&provider).start().await.walk(API, &script).await;
    for sent in provider.requests() {
        assert!(
            sent.tokens + hidden <= WINDOW && sent.body["cachedContent"] == "cachedContents/c1"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn contents_that_go_on_from_the_middle_of_a_cached_turn_are_left_alone() {
    let provider = Provider::builder().route(API.path(), Answer::json(200, json!({}))).start();
    let mut body = session(18).field("cachedContent", "cachedContents/c1").body(API);
    body["contents"].as_array_mut().unwrap().drain(..2);
    post(&Setup::of(&provider).start().await, API.path(), &body).await;
    assert_eq!(last(&provider).body, body);
}

#[tokio::test(flavor = "multi_thread")]
async fn code_assists_wrapped_request_is_folded_in_place_and_its_usage_is_read() {
    let usage = json!({"response": {"usageMetadata": {"promptTokenCount": 3210}}});
    let path = "/v1internal:generateContent";
    let provider = Provider::builder().route(path, Answer::json(200, usage)).start();
    let proxy = Setup::of(&provider).start().await;
    let body = json!({"model": "m", "project": "p", "request": session(18).body(API)});
    post(&proxy, path, &body).await.handle().unwrap();
    let sent = last(&provider).body;
    assert_eq!(sent["project"], "p");
    assert_eq!(ctxfold_testkit::validate(API, &sent["request"]), Ok(()));
    assert!(sent["request"]["contents"][0].to_string().contains(FOLD));
    assert_eq!(
        ctxfold::internal::usage_of(
            ctxfold::Format::Gemini,
            post(&proxy, path, &body).await.text.as_bytes()
        )
        .unwrap()
        .input,
        3210
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_is_one_list_is_passed_on_as_it_comes() {
    let (listener, url) = listen().await;
    let proxy = Setup::at(url).start().await;
    let request = proxy.request(Method::POST, "/v1beta/models/m:streamGenerateContent");
    let call = tokio::spawn(request.body(session(18).body(API).to_string()).send());
    let mut upstream = Socket::accept(&listener).await;
    upstream
        .write("HTTP/1.0 200 OK\r\ncontent-type: application/json\r\n\r\n[{\"candidates\":[]}")
        .await;
    let mut response = call.await.unwrap().unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "[{\"candidates\":[]}");
}
