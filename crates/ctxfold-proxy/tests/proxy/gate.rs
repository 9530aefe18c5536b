//! Which web pages and host names the proxy serves.

use ctxfold_testkit::Api;
use reqwest::Method;

use crate::support::*;

async fn call_with(proxy: &Running, headers: &[(&str, &str)]) -> Got {
    let request = proxy.call(Api::Chat, &session(1).body(Api::Chat));
    got(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_and_foreign_hosts_reach_no_route_and_are_told_the_flag() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    for (name, value, flag) in [
        ("origin", "https://page.example", "--allow-origin"),
        ("origin", "http://127.0.0.1:1", "--allow-origin"),
        ("origin", "null", "--allow-origin"),
        ("sec-fetch-site", "cross-site", "--allow-origin"),
        ("sec-fetch-site", "same-site", "--allow-origin"),
        ("host", "page.example", "--allow-host"),
        ("host", "localhost.page.example:80", "--allow-host"),
        ("host", "192.0.2.1", "--allow-host"),
    ] {
        for path in [Api::Chat.path(), "/v1/models", "/ctxfold/recall", "/metrics"] {
            for method in [Method::GET, Method::POST, Method::OPTIONS] {
                let reply = got(proxy.request(method, path).header(name, value)).await;
                assert!(reply.status == 403 && reply.text.contains(flag), "{value} {path}");
                assert_eq!(reply.header("access-control-allow-origin"), None);
            }
        }
    }
    assert_eq!(provider.all_requests().len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn programs_on_this_machine_need_no_flag() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    for header in [
        ("host", "localhost:8484"),
        ("host", "LOCALHOST."),
        ("host", "[::1]:8484"),
        // Node's `fetch` sends this one.
        ("sec-fetch-mode", "cors"),
        ("sec-fetch-site", "none"),
        ("origin", &proxy.url),
    ] {
        call_with(&proxy, &[header]).await.ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_named_origin_or_host_is_let_in_and_no_other() {
    let provider = strict().start();
    let config = "[proxy]
        allowed_origins = ['https://App.example:443/']
        allowed_hosts = ['Gateway.internal']";
    let (proxy, page) = (Setup::of(&provider).config(config).start().await, "https://app.example");
    let asking = proxy.request(Method::OPTIONS, Api::Chat.path()).header("origin", page);
    let asking = asking.header("access-control-request-method", "POST");
    let allowed = got(asking.header("access-control-request-headers", "authorization")).await;
    assert_eq!(allowed.header("access-control-allow-headers"), Some("authorization"));

    let reply = call_with(&proxy, &[("origin", page), ("host", "gateway.internal:443")]).await;
    assert_eq!(reply.ok().header("access-control-allow-origin"), Some(page));
    for header in [
        ("origin", "http://app.example"),
        ("origin", "https://app.example.org"),
        ("host", "app.example"),
    ] {
        assert_eq!(call_with(&proxy, &[header]).await.status, 403, "{header:?}");
    }
    assert_eq!(provider.all_requests().len(), 1);
}
