//! Where the window comes from, and how long it is believed.

use std::time::Duration;

use ctxfold::Store;
use ctxfold_testkit::{Answer, Api, Provider, Received};
use serde_json::json;

use crate::support::*;

const CONFIG: &str = "
    [proxy]
    summaries = false
    [providers.local]
    base_url = 'http://127.0.0.1:9'
    [models.mine]
    provider = 'local'
    model = 'test-model'
    max_context_size = 8000";

fn listings(provider: &Provider) -> usize {
    provider.all_requests().iter().filter(|request| request.path == "/v1/models").count()
}

fn another(number: usize) -> ctxfold_testkit::Script {
    session(18).text(1, format!("Task {number}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_flag_beats_the_configuration_which_beats_the_listing() {
    let provider = Provider::builder().list_window().start();
    let configured = Setup::of(&provider).config(CONFIG);
    for (window, is_folded) in [(Some(100_000), false), (None, true)] {
        let proxy = configured.clone().window(window).start().await;
        assert_eq!(proxy.send(Api::Chat, &session(18)).await.handle().is_some(), is_folded);
    }
    assert_eq!(listings(&provider), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_listing_is_read_once_with_the_callers_key() {
    for api in Api::ALL {
        let provider = strict().list_window().api_key(KEY).start();
        Setup::of(&provider).window(None).start().await.walk(api, &session(18)).await;
        provider.assert_all_accepted();
        assert_eq!(listings(&provider), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_window_is_asked_for_again_once_the_model_has_been_loaded() {
    let provider = Provider::builder().start();
    let proxy = Setup::of(&provider).window(None).start().await;
    for (steps, expected) in [(3, 1), (4, 2), (5, 2)] {
        proxy.send(Api::Chat, &session(steps)).await;
        assert_eq!(listings(&provider), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_learnt_window_is_for_one_upstream_model_scope_and_beta_header() {
    let provider = strict().start();
    let setup = Setup::of(&provider).window(None);
    let (proxy, api) = (setup.start().await, Api::Anthropic);
    proxy.send(api, &another(0)).await;
    proxy.send(api, &another(1)).await;
    until(async || setup.store.count("set_fact(\"window") == 1).await;
    setup.start().await.send(api, &another(2)).await;
    assert_eq!(overflows(&provider), 1);

    proxy.send(api, &another(3).field("model", "other")).await;
    proxy.send_as(OTHER_KEY, api, &another(4)).await.ok();
    let request = proxy.call(api, &another(5).body(api)).bearer_auth(KEY);
    got(request.header("anthropic-beta", "context-1m")).await.ok();
    assert_eq!(overflows(&provider), 4);

    let large = Provider::builder().start();
    let elsewhere = Setup { upstream: large.url(), ..setup }.start().await;
    assert_eq!(elsewhere.send(api, &another(0)).await.handle(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_learnt_window_expires() {
    let provider = strict().start();
    let setup = Setup::of(&provider).window(None);
    setup.start().await.send(Api::Chat, &another(0)).await;
    until(async || setup.store.count("set_fact(\"window") == 1).await;
    let writes = setup.store.writes();
    let write = writes.iter().find(|write| write.starts_with("set_fact(\"window")).unwrap();
    assert!(write.ends_with("21600s)"), "{write}");

    let (key, expired) = (write.split('"').nth(1).unwrap(), json!([WINDOW, 1e9]).to_string());
    setup.store.set_fact(key, &expired, Duration::from_secs(600)).await.unwrap();
    setup.start().await.send(Api::Chat, &another(1)).await;
    assert_eq!(overflows(&provider), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_larger_success_raises_a_learnt_window() {
    let refusal = Answer::error(400, "prompt is too long: 9000 tokens > 8000 maximum");
    let provider = Provider::builder().queue([refusal]).start();
    let proxy = Setup::of(&provider).window(None).start().await;
    proxy.send(Api::Chat, &another(0)).await;
    assert!(proxy.send(Api::Chat, &another(1)).await.handle().is_some());

    // A system prompt cannot be folded, so it is sent though it is over the window.
    proxy.send(Api::Chat, &session(0).pad(0, 2 * WINDOW)).await;
    assert_eq!(proxy.send(Api::Chat, &another(2)).await.handle(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn silent_truncation_is_reported_and_the_next_request_fits() {
    let as_ollama = |request: &Received| {
        Answer::text("ok").with_prompt_tokens(if request.tokens > 4096 {
            2050
        } else {
            request.tokens
        })
    };
    for (api, script) in modes(&session(11).field("stream_options", json!({"include_usage": true})))
    {
        let provider = Provider::builder().respond(as_ollama).start();
        let proxy = Setup::of(&provider).window(Some(100_000)).start().await;
        proxy.send(api, &script.prefix(10)).await;
        assert_eq!(proxy.metric("truncations_total").await, 1);
        proxy.send(api, &script).await;
        assert!(last(&provider).tokens <= 2050);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_count_that_leaves_out_cached_tokens_does_not_shrink_the_window() {
    let provider = Provider::builder().start();
    let proxy = Setup::of(&provider).window(Some(100_000)).start().await;
    proxy.send(Api::Chat, &session(18)).await;
    provider.push(Answer::text("ok").with_prompt_tokens(1024));
    proxy.send(Api::Chat, &session(20)).await;
    assert_eq!(proxy.send(Api::Chat, &session(21)).await.handle(), None);
}
