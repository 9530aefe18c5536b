//! What goes through as it came.

use std::io::Write;

use ctxfold_testkit::{Answer, Api, Provider};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn packings(plain: &[u8]) -> [(&'static str, Vec<u8>); 4] {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(plain).unwrap();
    zlib.write_all(plain).unwrap();
    // Brotli's stored form: a block's header with its length, the bytes, and an empty last block.
    assert!(plain.len() <= 1 << 16);
    let header = ((plain.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes();
    [
        ("gzip", gzip.finish().unwrap()),
        ("deflate", zlib.finish().unwrap()),
        ("zstd", zstd::encode_all(plain, 1).unwrap()),
        ("br", [&header[..3], plain, &[3]].concat()),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_fits_is_forwarded_byte_for_byte() {
    let provider = strict().start();
    let setup = Setup::of(&provider);
    let proxy = setup.start().await;
    for (api, script) in modes(&with_usage(session(4)).field("unknown", json!({"z": 1, "a": [2]})))
    {
        let (path, body) = api.posted(script.body(api));
        let body = format!(" {body:#}\r\n").replace("é", "\\u00e9");
        let reply = got(proxy.request(Method::POST, path).body(body.clone())).await.ok();
        assert_eq!(String::from_utf8(last(&provider).raw).unwrap(), body);
        assert_eq!(reply.handle(), None);
        let tokens = reply.header("x-ctxfold-tokens-after").unwrap();
        assert_eq!(reply.header("x-ctxfold-tokens-before"), Some(tokens));
    }
    assert!(setup.store.writes().iter().all(|write| write.starts_with("set_fact(\"accepted")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compressed_request_that_fits_stays_compressed() {
    let provider = strict().route(Api::Chat.path(), Answer::json(200, json!({}))).start();
    let proxy = Setup::of(&provider).start().await;
    for (encoding, packed) in packings(session(2).body(Api::Chat).to_string().as_bytes()) {
        let request = proxy.request(Method::POST, Api::Chat.path()).body(packed.clone());
        let reply = got(request.header("content-encoding", encoding)).await.ok();
        assert!(reply.header("x-ctxfold-tokens-after").is_some(), "{encoding} was not read");
        let sent = last(&provider);
        assert_eq!((sent.header("content-encoding"), &sent.raw), (Some(encoding), &packed));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compressed_request_gets_the_same_view_as_a_plain_one() {
    let provider = strict().respond(|_| Answer::text("ok").without_usage()).start();
    let proxy = Setup::of(&provider).start().await;
    for api in Api::ALL {
        let body = session(18).body(api);
        got(proxy.call(api, &body)).await.ok();
        let plain = last(&provider).raw;
        for (encoding, packed) in packings(body.to_string().as_bytes()) {
            got(proxy.call(api, &body).body(packed).header("content-encoding", encoding))
                .await
                .ok();
            let sent = last(&provider);
            assert_eq!((sent.header("content-encoding"), &sent.raw), (None, &plain), "{encoding}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_cannot_be_read_gets_the_upstreams_own_answer() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let whole = session(18).body(Api::Chat).to_string().into_bytes();
    for (encoding, body) in [
        ("identity", &whole[..whole.len() - 1]),
        ("identity", b"\xff\xfe{\0}\0"),
        ("identity", b""),
        ("identity", b"[1]"),
        ("identity", br#"{"model":"m","messages":"hi"}"#),
        ("gzip", &whole),
        ("unheard-of", &whole),
    ] {
        let request = proxy.request(Method::POST, Api::Chat.path()).body(body.to_vec());
        let reply = got(request.header("content-encoding", encoding)).await;
        assert_eq!(last(&provider).raw, body);
        assert!(reply.status == 400 && !reply.text.contains("ctxfold"), "{}", reply.text);
    }
    assert_eq!(provider.requests().len(), 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn history_that_the_vendor_holds_is_left_alone() {
    let provider = Provider::builder().start();
    let proxy = Setup::of(&provider).start().await;
    let long = session(18);
    let with_field = |api, name, value| (api, long.clone().field(name, value).body(api));
    let with_item = |item| {
        let mut body = long.body(Api::Responses);
        body["input"].as_array_mut().unwrap().push(item);
        (Api::Responses, body)
    };
    for (api, body) in [
        with_field(Api::Responses, "previous_response_id", json!("resp_1")),
        with_field(Api::Responses, "conversation", json!("conv_1")),
        with_item(json!({"type": "item_reference", "id": "msg_1"})),
        with_field(
            Api::Anthropic,
            "thread",
            json!({"type": "continue", "previous_message_id": "m"}),
        ),
    ] {
        got(proxy.call(api, &body)).await;
        assert!(last(&provider).raw == body.to_string().as_bytes());
    }
    for (api, body) in [
        with_field(Api::Responses, "previous_response_id", json!(null)),
        with_field(Api::Responses, "context_management", json!([{"type": "compaction"}])),
        with_item(json!({"type": "compaction_trigger"})),
        with_field(Api::Anthropic, "compaction", json!({"type": "summarize"})),
        with_field(
            Api::Anthropic,
            "context_management",
            json!({"edits": [{"type": "clear_thinking"}]}),
        ),
    ] {
        assert!(got(proxy.call(api, &body)).await.ok().handle().is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn other_routes_pass_through() {
    let provider = strict().route("/api/tags", Answer::raw(203, "text/plain", "tags")).start();
    let proxy = Setup::at(provider.base_url()).start().await;
    let long = session(18).body(Api::Anthropic).to_string();
    for (method, path, body, status) in [
        (Method::POST, "/v1/messages/count_tokens?beta=true", long.as_str(), 200),
        (Method::POST, "/v1/responses/compact", &long, 404),
        (Method::POST, "/v1/threads/t1/messages", &long, 404),
        (Method::GET, "/v1/models?limit=2", "", 200),
        (Method::DELETE, "/v1/responses/resp_1", "", 404),
        (Method::GET, "/api/tags", "", 203),
    ] {
        let reply = got(proxy.request(method.clone(), path).body(body.to_owned())).await;
        let sent = provider.all_requests().pop().unwrap();
        assert_eq!((sent.method.as_str(), sent.path.as_str()), (method.as_str(), path));
        assert!(sent.raw == body.as_bytes() && sent.header("transfer-encoding").is_none());
        assert_eq!(reply.status, status, "{path}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn v1_is_optional_on_either_side() {
    let provider = strict().start();
    for upstream in [provider.url(), provider.base_url(), provider.base_url() + "/"] {
        let proxy = Setup::at(upstream).start().await;
        for api in Api::ALL {
            let bare = api.path().strip_prefix("/v1").filter(|rest| rest.starts_with('/'));
            for path in [api.path()].into_iter().chain(bare) {
                let body = session(1).body(api).to_string();
                got(proxy.request(Method::POST, path).body(body)).await.ok();
            }
        }
    }
    assert_eq!(provider.requests().len(), 21);
}

#[tokio::test(flavor = "multi_thread")]
async fn headers_and_the_query_go_with_a_view_but_not_those_of_the_hop_or_the_old_body() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    let kept = [
        ("x-api-key", KEY),
        ("anthropic-beta", "a,b"),
        ("anthropic-version", "2023-06-01"),
        ("user-agent", "agent/1"),
    ];
    let dropped = [
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("proxy-authorization", "Basic eA=="),
        ("content-md5", "old"),
    ];
    let request = proxy.request(Method::POST, "/v1/messages?beta=true");
    let request = kept
        .iter()
        .chain(&dropped)
        .fold(request, |request, (name, value)| request.header(*name, *value));
    got(request.body(session(18).body(Api::Anthropic).to_string())).await.ok();

    let sent = last(&provider);
    assert_eq!(sent.path, "/v1/messages?beta=true");
    assert_eq!(sent.header("host"), provider.url().strip_prefix("http://"));
    kept.iter().for_each(|(name, value)| assert_eq!(sent.header(name), Some(*value)));
    dropped.iter().for_each(|(name, _)| assert_eq!(sent.header(name), None));
}

#[tokio::test(flavor = "multi_thread")]
async fn with_auto_off_nothing_is_compacted_even_on_overflow() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).config("[compaction]\nauto = false").start().await;
    assert_eq!(proxy.send_as(KEY, Api::Chat, &session(18)).await.status, 400);
    let [sent] = &provider.requests()[..] else { panic!("it was sent again") };
    assert_eq!(sent.body, session(18).body(Api::Chat));
}
