//! Replies are passed on as they come, and end when either side does.

use ctxfold_testkit::{Answer, Api};

use crate::socket::{Socket, listen};
use crate::support::*;

fn first_text(api: Api) -> &'static str {
    match api {
        Api::Chat => "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n",
        Api::Anthropic => "event: message_start\r\ndata: {\"type\":\"message_start\"}\r\n\r\n",
        Api::Gemini => {
            "data: {\"candidates\":[{\"content\":{\"parts\":[{\"text\":\"a\"}]}}]}\r\n\r\n"
        }
        Api::Responses => concat!(
            "event: response.created\ndata: {\"type\":\"response.created\"}\n\n",
            "data: {\"type\":\"response.output_text.delta\",\"delta\":\"a\"}\n\n",
        ),
    }
}

async fn expect(response: &mut reqwest::Response, text: &str) {
    let mut read = Vec::new();
    while read.len() < text.len() {
        read.extend(response.chunk().await.unwrap().unwrap());
    }
    assert_eq!(String::from_utf8(read).unwrap(), text);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_piece_arrives_before_the_next_is_sent() {
    let (listener, url) = listen().await;
    let proxy = Setup::at(url).start().await;
    for api in Api::ALL {
        let call = tokio::spawn(
            proxy.call(api, &with_usage(session(18)).field("stream", true).body(api)).send(),
        );
        let mut upstream = Socket::accept(&listener).await;
        upstream.start_stream().await;
        upstream.write(first_text(api)).await;
        let mut response = call.await.unwrap().unwrap();
        assert!(response.headers().contains_key("x-ctxfold-handle"));
        expect(&mut response, first_text(api)).await;
        for piece in
            [": a comment\n\n", "data: {\"half", " an event\": \"谢\"}\n\n", "data: [DONE]"]
        {
            upstream.write(piece).await;
            expect(&mut response, piece).await;
        }
        drop(upstream);
        assert_eq!(response.chunk().await.unwrap(), None);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_is_unchanged_whatever_its_size_or_kind() {
    let provider = strict().start();
    let proxy = Setup::of(&provider).start().await;
    for (kind, body) in [
        ("application/json", "{ \"error\" : null,\n\"z\":1.0, \"a\":\"\\u00e9\" }".to_owned()),
        ("text/event-stream", "event: x\ndata: not json\n\ndata: {\"new\":1}\n\n".into()),
        ("application/json", format!("\"{}\"", "x".repeat(5 << 20))),
        ("text/html", String::new()),
    ] {
        provider.push(Answer::raw(200, kind, &body).with_header("request-id", "req_7"));
        let reply = proxy.send(Api::Chat, &session(18)).await;
        assert!(reply.text == body, "{kind}");
        assert_eq!(
            ["content-type", "request-id"].map(|name| reply.header(name)),
            [Some(kind), Some("req_7")]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_breaks_off_does_not_look_complete() {
    let provider = strict().respond(|_| Answer::text("cut").broken_after(1)).start();
    let proxy = Setup::of(&provider).start().await;
    for (api, script) in modes(&session(2)) {
        let read = async { proxy.call(api, &script.body(api)).send().await?.bytes().await };
        assert!(read.await.is_err_and(|error| !error.is_timeout()), "{api:?}");
    }
    assert_eq!(provider.requests().len(), 2 * Api::ALL.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hang_up_cancels_the_upstreams_call() {
    let (listener, url) = listen().await;
    let proxy = Setup::at(url).start().await;
    let body = session(2).field("stream", true).body(Api::Chat).to_string();
    for path in [Api::Chat.path(), "/v1/completions"] {
        for has_begun in [false, true] {
            let mut client = Socket::connect(&proxy.url).await;
            let length = body.len();
            client
                .write(format!(
                    "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n{body}"
                ))
                .await;
            let mut upstream = Socket::accept(&listener).await;
            if has_begun {
                upstream.start_stream().await;
                upstream.write(first_text(Api::Chat)).await;
                client.head().await;
            }
            drop(client);
            assert!(upstream.is_hung_up().await, "{path}, begun: {has_begun}");
        }
    }
    proxy.settle().await;
}
