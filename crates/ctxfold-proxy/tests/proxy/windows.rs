//! Where the window comes from, and how long it is believed.

use std::time::Duration;

use ctxfold::Store;
use ctxfold_proxy::{learnt_windows, reset_windows};
use ctxfold_testkit::{Answer, Api, Provider, Received};
use serde_json::Value;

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
    let is_listing = |path: &str| ["/v1/models", "/v1beta/models"].contains(&path);
    provider.all_requests().iter().filter(|request| is_listing(&request.path)).count()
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
    assert_eq!(elsewhere.send(api, &another(6)).await.handle(), None);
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

    let key = write.split('"').nth(1).unwrap();
    let mut stored: Value = setup.store.fact(key).await.unwrap().unwrap().parse().unwrap();
    stored["learnt"]["expires"] = stored["learnt"]["since"].clone();
    setup.store.set_fact(key, &stored.to_string(), Duration::from_secs(600)).await.unwrap();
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
async fn a_prompt_that_was_silently_cut_is_folded_and_sent_again() {
    let as_ollama = |request: &Received| match request.tokens {
        0..=4096 => Answer::text("read it all"),
        _ => Answer::text("read a part").with_prompt_tokens(2050),
    };
    for (api, script) in modes(&session(11)) {
        let provider = Provider::builder().respond(as_ollama).start();
        let proxy = Setup::of(&provider).window(Some(100_000)).start().await;
        let reply = proxy.send(api, &script.prefix(10)).await;
        assert_eq!(proxy.metric("truncations_total").await, 1);
        // The other streams give their usage last, when the client has had the reply.
        if api == Api::Anthropic || script.extra["stream"] == false {
            assert!(reply.handle().is_some() && last(&provider).tokens <= 2050);
        }
        proxy.send(api, &script).await;
        assert!(last(&provider).tokens <= 2050);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_with_no_reason_that_does_not_come_again_changes_nothing() {
    for (status, body) in [(400, ""), (413, "<html>Request Entity Too Large</html>")] {
        let provider = Provider::builder().queue([Answer::raw(status, "text/html", body)]).start();
        let setup = Setup::of(&provider).window(None);
        assert_eq!(setup.start().await.send(Api::Chat, &another(0)).await.handle(), None);
        assert!(provider.requests()[0].raw == last(&provider).raw);
        assert!(learnt_windows(&*setup.store).await.unwrap().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_that_is_never_explained_does_not_override_the_users_window() {
    let gateway = |request: &Received| match request.tokens {
        0..=WINDOW => Answer::text("ok"),
        _ => Answer::raw(413, "text/html", "<html>Too large</html>"),
    };
    for (window, sent_whole) in [(None, 2), (Some(100_000), 4)] {
        let provider = Provider::builder().respond(gateway).start();
        let proxy = Setup::of(&provider).window(window).start().await;
        proxy.send(Api::Chat, &another(0)).await;
        proxy.send(Api::Chat, &another(1)).await;
        assert_eq!(
            provider.requests().iter().filter(|sent| sent.tokens > WINDOW).count(),
            sent_whole
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn too_many_images_are_folded_away_and_teach_no_window() {
    let refusal = Answer::error(400, "At most 4 image(s) may be provided in one prompt");
    let provider = Provider::builder().queue([refusal]).start();
    let proxy = Setup::of(&provider).window(None).start().await;
    assert!(proxy.send(Api::Chat, &another(0)).await.handle().is_some());
    assert_eq!(proxy.send(Api::Chat, &another(1)).await.handle(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_proxy_hears_of_a_reset() {
    let provider = strict().start();
    let setup = Setup::of(&provider).window(None);
    let proxy = setup.start().await;
    proxy.send(Api::Chat, &another(0)).await;
    until(async || setup.store.count("set_fact(\"window") == 1).await;
    let [window] = &learnt_windows(&*setup.store).await.unwrap()[..] else { panic!("one window") };
    assert_eq!((window.model.as_str(), window.learnt.tokens), (Provider::MODEL, WINDOW));

    assert_eq!(reset_windows(&*setup.store, Some("another model")).await, Ok(0));
    assert_eq!(reset_windows(&*setup.store, None).await, Ok(1));
    proxy.send(Api::Chat, &another(1)).await;
    assert_eq!(overflows(&provider), 2);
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

#[tokio::test(flavor = "multi_thread")]
async fn a_doubtful_window_clips_nothing_that_the_provider_would_take() {
    let outage = [(); 3].map(|()| Answer::raw(400, "text/plain", ""));
    let provider = Provider::builder().queue(outage).start();
    let setup = Setup::of(&provider).window(None);
    let proxy = setup.start().await;
    let [first, second] = [5000, 20_000].map(|tokens| session(0).pad(1, tokens));
    proxy.send(Api::Chat, &first).await;
    assert!(last(&provider).text().contains("clipped"));
    proxy.send(Api::Chat, &second).await;
    assert_eq!(last(&provider).body, second.body(Api::Chat));

    until(async || reset_windows(&*setup.store, None).await == Ok(1)).await;
    proxy.send(Api::Chat, &first).await;
    assert_eq!(last(&provider).body, first.body(Api::Chat));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_count_that_stops_growing_shows_a_server_that_drops_old_messages() {
    let stalling =
        |request: &Received| Answer::text("ok").with_prompt_tokens(request.tokens.min(6300));
    let provider = Provider::builder().respond(stalling).start();
    Setup::of(&provider).window(None).start().await.walk(Api::Chat, &session(24)).await;
    assert!(provider.requests().iter().filter(|request| request.tokens > 6300).count() <= 3);
}
