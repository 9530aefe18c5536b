//! Recall over HTTP.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ctxfold::{Recall, RecallRequest, Store};
use ctxfold_proxy::RemoteRecall;
use ctxfold_testkit::{Answer, Api};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

async fn ask(proxy: &Running, route: &str, key: Option<&str>, body: Value) -> (u16, String) {
    let request = proxy.request(Method::POST, &format!("/ctxfold/{route}")).body(body.to_string());
    let reply = got(key.into_iter().fold(request, |r, key| r.header("x-api-key", key))).await;
    (reply.status, reply.text)
}

async fn folded(proxy: &Running) -> String {
    proxy.send(Api::Chat, &session(18)).await.handle().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn any_replica_gives_a_caller_what_the_store_would() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let handle = folded(&setup.start().await).await;
    until(async || setup.store.count("set_fact(\"accepted") == 1).await;
    let local = Recall::of_handle(setup.store.clone(), &handle).await.unwrap().max_tokens(500);
    let remote = RemoteRecall::new(&format!("{}/v1/", setup.start().await.url), Some(KEY)).unwrap();

    for request in [RecallRequest::search("谢谢"), RecallRequest::message(3)] {
        assert_eq!(remote.answer(&handle, &request, 500).await, local.answer(&request).await);
    }
    assert_eq!(remote.search(&handle, OPENING).await.unwrap()[0], 1);
    for number in [0, 1, local.len(), local.len() + 1] {
        assert_eq!(remote.message(&handle, number).await, local.message(number).await);
    }
    assert_eq!(provider.all_requests().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn anothers_handle_is_answered_as_an_unknown_one() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let handle = folded(&proxy).await;
    proxy.send_as(OTHER_KEY, Api::Chat, &session(18)).await.ok();
    for route in ["recall", "search", "message"] {
        let asking = |handle: &str| json!({"handle": handle, "query": "till", "message": 1});
        let unknown = ask(&proxy, route, Some(KEY), asking("0123456789abcdef")).await;
        assert_eq!(unknown.0, 404);
        for key in [Some(OTHER_KEY), Some(""), None] {
            assert_eq!(ask(&proxy, route, key, asking(&handle)).await, unknown);
        }
        assert_eq!(ask(&proxy, route, Some(KEY), asking(&handle)).await.0, 200);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shared_folds_are_for_any_key_that_the_upstream_has_accepted() {
    let provider = strict().start();
    let setup = Setup::of(&provider).config("[proxy]\nshared = true");
    let (one, other) = (setup.start().await, setup.start().await);
    let asking = json!({"handle": folded(&one).await, "message": 1});
    assert_eq!(ask(&other, "recall", Some(OTHER_KEY), asking.clone()).await.0, 404);
    one.send_as(OTHER_KEY, Api::Chat, &session(1)).await.ok();
    until(async || ask(&other, "recall", Some(OTHER_KEY), asking.clone()).await.0 == 200).await;
    assert_eq!(ask(&other, "recall", None, asking).await.0, 404);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_messages_kept_recall_says_it_is_off_until_a_fold_has_them() {
    let provider = strict().start();
    let keeping = Setup::of(&provider);
    let setup = keeping.clone().config("[proxy]\nsummaries = false\nkeep_messages = false");
    let (off, on) = (setup.start().await, keeping.start().await);
    let mut tools = session(1).body(Api::Chat)["tools"].take();
    let properties = json!({"query": {"type": "string"}, "message": {"type": "integer"}});
    tools[0]["function"]["name"] = "recall".into();
    tools[0]["function"]["parameters"] = json!({"type": "object", "properties": properties});
    let script = session(36).field("tools", tools);
    let handle = off.send(Api::Chat, &script.prefix(18)).await.handle().unwrap().to_owned();
    assert!(!last(&provider).text().contains("`recall`"));
    assert!(!setup.store.writes().concat().contains("StoredMessage"));
    for (proxy, status) in [(&off, 403), (&on, 404)] {
        let reply = ask(proxy, "recall", Some(KEY), json!({"handle": handle, "message": 1})).await;
        assert!(reply.0 == status && reply.1.contains("recall is off"), "{reply:?}");
    }

    let reply = on.send(Api::Chat, &script).await;
    assert!(last(&provider).text().contains("`recall`"));
    let asking = json!({"handle": reply.handle(), "message": 1});
    assert!(ask(&on, "recall", Some(KEY), asking).await.1.contains(OPENING));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_call_is_told_why_and_a_failing_store_is_not_named() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let proxy = setup.start().await;
    let handle = folded(&proxy).await;
    for (route, body, status, cause) in [
        ("recall", json!({"query": "till"}), 400, "missing field `handle`"),
        ("recall", json!({"handle": handle, "page": -1}), 400, "whole number"),
        ("recall", json!({"handle": handle, "query": "x".repeat(70_000)}), 400, "64 KiB"),
        ("recall", json!({"handle": handle}), 400, "give a query"),
        ("search", json!({"handle": handle, "qeury": "till"}), 400, "give a query"),
        ("message", json!({"handle": handle}), 400, "number"),
        ("messages", json!({}), 404, "the routes are"),
    ] {
        let reply = ask(&proxy, route, Some(KEY), body).await;
        assert!(reply.0 == status && reply.1.contains(cause), "{reply:?}");
    }
    setup.store.fail(true);
    let reply = ask(&proxy, "recall", Some(KEY), json!({"handle": handle, "message": 1})).await;
    assert!(reply.0 == 503 && !reply.1.contains("the test's store"), "{reply:?}");
    assert_eq!((proxy.metric("store_up").await, proxy.metric("store_errors_total").await), (0, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_with_no_key_is_told_so_and_a_login_in_the_url_is_sent_beside_the_key() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let request = proxy.call(Api::Chat, &session(18).body(Api::Chat)).basic_auth("me", Some("pw"));
    let reply = got(request.header("x-api-key", KEY)).await;
    let url = proxy.url.replace("//", "//me:pw@");
    let first =
        async |key| RemoteRecall::new(&url, key).unwrap().message(reply.handle().unwrap(), 1).await;
    assert!(first(None).await.unwrap_err().to_string().contains("CTXFOLD_API_KEY"));
    assert_eq!(first(Some(KEY)).await.unwrap().text(), OPENING);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_the_upstream_has_refused_recalls_nothing_on_any_replica() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let (one, other) = (setup.start().await, setup.start().await);
    let asking = json!({"handle": folded(&one).await, "message": 1});
    let status = async |proxy| ask(proxy, "recall", Some(KEY), asking.clone()).await.0;
    until(async || status(&other).await == 200).await;

    provider.push(Answer::error(401, "revoked"));
    assert_eq!(other.send_as(KEY, Api::Chat, &session(1)).await.status, 401);
    assert_eq!(status(&other).await, 403);
    until(async || status(&one).await == 403).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_was_last_accepted_over_an_hour_ago_must_be_accepted_again() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let handle = folded(&setup.start().await).await;
    until(async || setup.store.count("set_fact(\"accepted") == 1).await;
    let key = format!("accepted {}", setup.store.fold(&handle).await.unwrap().unwrap().scope);
    let (proxy, asking) = (setup.start().await, json!({"handle": handle, "message": 1}));
    for (minutes, status) in [(50, 200), (61, 403)] {
        let at = SystemTime::now() - Duration::from_secs(60 * minutes);
        let verdict = format!("true {}", at.duration_since(UNIX_EPOCH).unwrap().as_millis());
        setup.store.set_fact(&key, &verdict, Duration::MAX).await.unwrap();
        assert_eq!(ask(&proxy, "recall", Some(KEY), asking.clone()).await.0, status);
    }
    proxy.send(Api::Chat, &session(1)).await;
    assert_eq!(ask(&proxy, "recall", Some(KEY), asking).await.0, 200);
}
