//! Whose folds a caller gets, and what becomes of its credential.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::{Format, HttpModel, SqliteStore, Store};
use ctxfold_testkit::{Answer, Api, Provider};
use reqwest::Method;
use serde_json::json;

use crate::spy::Spy;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_credential_has_its_own_folds_whichever_header_it_comes_in() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let body = session(18).body(Api::Chat);
    let handle_of = async |request| got(request).await.ok().handle().unwrap().to_owned();
    let first = handle_of(proxy.call(Api::Chat, &body).bearer_auth(KEY)).await;
    let second = handle_of(proxy.call(Api::Chat, &body).bearer_auth(OTHER_KEY)).await;
    let nobodys = handle_of(proxy.call(Api::Chat, &body)).await;
    assert!(first != second && first != nobodys && second != nobodys);

    for name in [
        "x-api-key",
        "api-key",
        "api_key",
        "x-api-token",
        "x-auth-key",
        "x-goog-api-key",
        "ocp-apim-subscription-key",
        "cf-aig-authorization",
    ] {
        let request = proxy.call(Api::Chat, &body).header("idempotency-key", name);
        assert_eq!(handle_of(request.header(name, KEY)).await, first, "{name}");
    }
    let in_query = proxy.request(Method::POST, &format!("{}?key={KEY}", Api::Chat.path()));
    assert_eq!(handle_of(in_query.body(body.to_string())).await, first);
}

#[tokio::test(flavor = "multi_thread")]
async fn any_headers_can_be_named_as_credentials_and_each_counts_by_its_name() {
    let provider = strict().start();
    let config = "[proxy]\ncredential_headers = ['X-Org', 'x-user']";
    let proxy = Setup::of(&provider).config(config).start().await;
    let handle_of = async |org, user| {
        let request = proxy.call(Api::Chat, &session(18).body(Api::Chat)).header("x-org", org);
        got(request.header("x-user", user)).await.ok().handle().unwrap().to_owned()
    };
    let first = handle_of("1", "2").await;
    assert!(first != handle_of("2", "1").await && first == handle_of("1", "2").await);
}

/// NEVER CHANGE THESE VALUES. If they differ, users' stored folds are no longer found or recalled.
#[tokio::test(flavor = "multi_thread")]
async fn scopes_lookups_and_handles_are_those_that_stores_already_hold() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::write(&path, include_bytes!("../../../ctxfold/tests/fixtures/store-v1.db")).unwrap();
    let store = Spy::on(SqliteStore::open(path).unwrap());
    // The upstream is part of a lookup, so it is one that is always the same and never answers.
    let proxy = Setup { store: store.clone(), ..Setup::at("http://127.0.0.1:0/v1".into()) };
    store.set_fact("accepted s1djvvvdnkh8pey3", "true", Duration::MAX).await.unwrap();
    let turn = [("assistant", "A row. ".repeat(1000)), ("user", "More.".into())];
    let messages =
        [("user", "List the rows.".to_owned())].into_iter().chain(turn.into_iter().cycle().take(8));
    let messages =
        Vec::from_iter(messages.map(|(role, text)| json!({"role": role, "content": text})));
    let request = proxy.start().await.call(Api::Chat, &json!({"model": "m", "messages": messages}));
    assert_eq!(got(request.bearer_auth(KEY)).await.status, 502);

    let fold = store.fold("z0rt9ebhkbw3qymf").await.unwrap().unwrap();
    assert_eq!(
        (&*fold.scope, fold.lookup.as_deref()),
        ("s1djvvvdnkh8pey3", Some("evwr2w42ssysessx"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn shared_folds_outlast_a_rotated_login() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).config("[proxy]\nshared = true").start().await;
    proxy.send(Api::Anthropic, &session(18)).await;
    let before = last(&provider);
    proxy.send_as(OTHER_KEY, Api::Anthropic, &session(19)).await.ok();
    let after = &provider.requests()[1];
    assert!(extends(after, &before));
    assert_eq!(after.header("authorization").unwrap(), format!("Bearer {OTHER_KEY}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_credential_reaches_the_store() {
    let provider = strict().api_key(KEY).start();
    let setup = Setup::of(&provider).window(None).config("");
    setup.start().await.walk(Api::Chat, &session(30)).await;
    for kind in ["add_fold", "claim", "set_fact(\"summary", "set_fact(\"window", "set_fact(\"count"]
    {
        until(async || setup.store.count(kind) > 0).await;
    }
    assert!(!setup.store.writes().iter().any(|write| write.contains(&KEY[3..])));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_credential_leaves_nothing_and_spends_no_summary_key() {
    for config in ["", "[proxy]\nshared = true", "[compaction]\nstrategy = \"simple\""] {
        let (provider, writer) = (strict().api_key(KEY).start(), Provider::builder().start());
        let model = HttpModel::new(Format::Chat, &writer.url(), "writer").unwrap();
        let setup = Setup { summary_model: Some(Arc::new(model)), ..Setup::of(&provider) };
        let setup = setup.config(config);
        let proxy = setup.start().await;
        proxy.send(Api::Chat, &session(1)).await;
        until(async || setup.store.count("set_fact(\"accepted") == 1).await;
        for (api, steps) in Api::ALL.into_iter().flat_map(|api| [(api, 11), (api, 12), (api, 18)]) {
            assert_eq!(proxy.send_as(OTHER_KEY, api, &session(steps)).await.status, 401);
        }
        proxy.settle().await;
        assert_eq!(setup.store.writes().len(), 1, "{config}");
        assert_eq!(writer.all_requests().len(), 0, "{config}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_credential_is_no_longer_trusted_by_any_replica() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let (proxy, other) = (setup.start().await, setup.start().await);
    proxy.send(Api::Chat, &session(1)).await;
    for (replica, steps, verdicts) in [(&proxy, 2, 1), (&proxy, 18, 2), (&other, 18, 2)] {
        until(async || setup.store.count("set_fact(\"accepted") == verdicts).await;
        provider.push(Answer::error(401, "revoked"));
        assert_eq!(replica.send_as(KEY, Api::Chat, &session(steps)).await.status, 401);
    }
    assert_eq!(setup.store.writes().len(), 2);
}
