//! The bounds on bodies, and the proxy's own pages.

use ctxfold_testkit::Api;
use reqwest::Method;

use crate::socket::Socket;
use crate::support::*;

const LIMIT_MIB: usize = 256;

/// Frames can be joined, so this packs any size at no cost.
fn packed_spaces(mebibytes: usize) -> Vec<u8> {
    zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap().repeat(mebibytes)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stated_length_over_the_limit_gets_413_before_the_body() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    for (path, sent_first) in
        [(Api::Chat.path(), 0), ("/v1/files", 0), (Api::Chat.path(), 32 << 20)]
    {
        let mut client = Socket::connect(&proxy.url).await;
        let length = (LIMIT_MIB << 20) + 1;
        client
            .write(format!(
                "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n"
            ))
            .await;
        client.write(vec![b' '; sent_first]).await;
        assert!(client.head().await.starts_with("HTTP/1.1 413"));
    }
    assert_eq!(provider.all_requests().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn headers_over_the_limit_get_431() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    for (kibibytes, status) in [(60, "200"), (64, "431")] {
        let (mut client, padding) =
            (Socket::connect(&proxy.url).await, "x".repeat(kibibytes << 10));
        client
            .write(format!(
                "GET /healthz HTTP/1.1\r\nhost: localhost\r\npadding: {padding}\r\n\r\n"
            ))
            .await;
        assert!(client.head().await.starts_with(&format!("HTTP/1.1 {status}")), "{kibibytes}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_unpacks_to_more_than_the_limit_gets_413() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let request =
        proxy.request(Method::POST, Api::Responses.path()).body(packed_spaces(LIMIT_MIB + 1));
    let reply = got(request.header("content-encoding", "zstd")).await;
    assert_eq!(reply.status, 413);
    assert!(reply.text.contains("256 MiB"));
    assert_eq!((provider.all_requests().len(), proxy.metric("in_flight_bytes").await), (0, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_proxy_answers_for_its_health_and_its_metrics() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    assert_eq!(
        proxy.get("/healthz").await.ok().json(),
        serde_json::json!({"status": "ok", "store": "ok"})
    );
    proxy.send(Api::Chat, &session(1)).await;
    proxy.send(Api::Chat, &session(18)).await;
    proxy.get("/v1/models").await.ok();

    for handling in ["unfolded", "folded", "passed"] {
        assert_eq!(proxy.metric(&format!("requests_total{{handling=\"{handling}\"}}")).await, 1);
    }
    assert_eq!(proxy.metric("delay_seconds_count").await, 2);
    let received = proxy.metric("tokens_total{side=\"received\"}").await;
    assert!((1..received).contains(&proxy.metric("tokens_total{side=\"sent\"}").await));
    let page = proxy.get("/metrics").await;
    assert!(
        page.header("content-type").unwrap().contains("openmetrics")
            && page.text.ends_with("# EOF\n")
    );
    assert_eq!(provider.all_requests().len(), 3);
}
