//! A reply, as each client and the proxy read it. How it is cut into chunks must change nothing.
//!
//! The first line has a byte for the API, a byte for the content type, and each chunk's size.
#![no_main]

use std::sync::LazyLock;

use ctxfold::{Compactor, Format, HttpModel, Message, Meter, Model, ModelError, Reply};
use ctxfold_proxy::fuzzing::relay;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use reqwest::{Body, Response};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// They are handed their responses, and connect to nothing.
static CLIENTS: LazyLock<[HttpModel; 4]> = LazyLock::new(|| {
    [Format::Chat, Format::Anthropic, Format::Responses, Format::Gemini]
        .map(|format| HttpModel::new(format, "http://model.invalid", "model").unwrap())
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    ctxfold_fuzz::mutate(data, size, max_size, seed)
});

fuzz_target!(|input: &[u8]| {
    let Some(([api, label, sizes @ ..], body)) = ctxfold_fuzz::split(input) else { return };
    let client = &CLIENTS[usize::from(*api) % CLIENTS.len()];
    let label = ["text/event-stream", "application/json"][usize::from(*label) % 2];
    let (whole, cut) = (|| response(label, body, &[]), || response(label, body, sizes));

    RUNTIME.block_on(async {
        let reply = client.read_response(cut()).await;
        assert_eq!(gist(&reply), gist(&client.read_response(whole()).await));
        for message in reply.iter().flat_map(|reply| &reply.messages) {
            assert!(!message.json().contains('\n'), "a message must be one line of a transcript");
            assert_eq!(Message::parse(client.format(), message.json()).as_ref(), Ok(message));
        }

        let relayed = relay(client.format(), cut()).await;
        assert_eq!(relayed.body, body);
        assert_eq!(relayed, relay(client.format(), whole()).await);
        for tokens in relayed.prompt_tokens {
            let mut meter = Meter::default();
            meter.measure(&ctxfold_fuzz::conversation(), tokens);
            let budget = Compactor::default().budget(4000, Some(200)).unwrap();
            ctxfold_fuzz::check_budget(budget.calibrated(&meter));
        }
    });
});

fn response(label: &str, mut body: &[u8], sizes: &[u8]) -> Response {
    let (mut sizes, mut chunks) = (sizes.iter().cycle(), Vec::new());
    while !body.is_empty() {
        let size = sizes.next().map_or(body.len(), |size| usize::from(size % 48) + 1);
        let (chunk, rest) = body.split_at(size.min(body.len()));
        chunks.push(std::io::Result::Ok(chunk.to_vec()));
        body = rest;
    }
    let body = Body::wrap_stream(futures_util::stream::iter(chunks));
    http::Response::builder().header("content-type", label).body(body).unwrap().into()
}

/// All but the ids, which are made up for calls that lack one, and the wording of an error.
fn gist(reply: &Result<Reply, ModelError>) -> String {
    match reply {
        Ok(reply) => {
            let calls = reply.tool_calls().into_iter().map(|call| (call.name, call.arguments));
            format!("{:?}", (reply.stop, reply.usage, reply.text(), calls.collect::<Vec<_>>()))
        }
        Err(ModelError::Overflow { window, .. }) => format!("an overflow of {window:?}"),
        Err(ModelError::Signature(_)) => "a refused signature".into(),
        Err(_) => "an error".into(),
    }
}
