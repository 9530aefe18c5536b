//! Errors that are not the proxy's to cure.

use ctxfold_testkit::{Answer, Api, Provider};
use reqwest::Method;

use crate::socket::{Socket, listen};
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn other_errors_pass_through_once_with_their_retry_headers() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let advice = [("retry-after", "7"), ("retry-after-ms", "7000"), ("x-should-retry", "true")];
    for (api, script) in modes(&with_usage(session(18))) {
        for (status, body) in [
            (429, r#"{"error":{"message":"Too many tokens, please wait"}}"#),
            (529, r#"{"type":"error","error":{"type":"overloaded_error"}}"#),
            (400, r#"{"error":{"message":"temperature is out of range"}}"#),
            (502, "<html>Bad gateway</html>"),
            (200, "data: {\"error\":{\"code\":\"insufficient_quota\"}}\n\n"),
        ] {
            let answer = Answer::raw(status, "text/plain", body);
            provider.push(
                advice.iter().fold(answer, |answer, (name, value)| answer.with_header(name, value)),
            );
            let reply = proxy.send_as(KEY, api, &script).await;
            assert_eq!((reply.status, reply.text.as_str()), (status, body));
            advice.iter().for_each(|(name, value)| assert_eq!(reply.header(name), Some(*value)));
        }
    }
    let sent = provider.requests();
    assert_eq!(sent.len(), 10 * Api::ALL.len());
    assert!(sent.chunks(5).all(|retries| retries.iter().all(|retry| retry.raw == retries[0].raw)));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_redirect_is_followed() {
    let elsewhere = Provider::builder().start();
    let moved =
        Answer::raw(307, "text/plain", "").with_header("location", &elsewhere.endpoint(Api::Chat));
    let provider = strict().route("/v1/models", moved.clone()).queue([moved]).start();
    let proxy = Setup::of(&provider).window(None).start().await;
    assert_eq!(proxy.send_as(KEY, Api::Chat, &session(4)).await.status, 307);
    assert_eq!(proxy.get("/v1/models").await.status, 307);
    assert_eq!(elsewhere.all_requests().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upstream_that_does_not_answer_is_a_502_without_its_secrets() {
    let (listener, url) = listen().await;
    let upstream = url.replace("//", "//me:hunter2@") + "/v1?key=hunter2";
    let proxy = Setup::at(upstream).start().await;
    let call = tokio::spawn(got(proxy.call(Api::Chat, &session(1).body(Api::Chat))));
    drop(Socket::accept(&listener).await);
    let reply = call.await.unwrap();
    assert_eq!(reply.status, 502);
    assert!(reply.json()["error"]["message"].as_str().unwrap().contains(&url));
    assert!(!reply.text.contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_websocket_upgrade_gets_426() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let request = proxy.request(Method::GET, "/v1/responses").header("connection", "Upgrade");
    assert_eq!(got(request.header("upgrade", "WebSocket")).await.status, 426);
    assert_eq!(provider.all_requests().len(), 0);
}
