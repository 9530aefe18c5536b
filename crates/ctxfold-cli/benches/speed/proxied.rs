//! What the proxy adds to a request, and what it takes to serve many at once.

use std::time::Instant;

use bytes::Bytes;
use ctxfold::internal::http::client_builder;
use reqwest::Client;

use crate::servers::{KEY, Server, upstream};
use crate::session::Session;
use crate::{median, milliseconds, parse_time, peak_memory};

const THIS_BUILD: &str = env!("CARGO_BIN_EXE_ctxfold");
const WARM_UP_STEPS: usize = 3;
const CONVERSATIONS: usize = 200;
const REQUESTS: usize = 10;

pub(crate) async fn delay() {
    let upstream = upstream().await;
    println!("The delay that a proxy adds to a growing request (median, less the direct time)");
    for (bytes, steps) in [(400_000, 41), (4_000_000, 41), (40_000_000, 15)] {
        println!("  {} kB", bytes / 1000);
        for (name, window) in [("all of it fits", "100m"), ("a fold in force", "100k")] {
            let baseline = std::env::var("BASELINE").ok().map(|program| ("baseline", program));
            for (build, program) in [("ctxfold", THIS_BUILD.into())].into_iter().chain(baseline) {
                let server = Server::ctxfold(&program, &upstream, window).await;
                measure(&format!("{build}, {name}"), &server, &upstream, bytes, steps).await;
            }
        }
        if let Some(program) = std::env::var("LITELLM").ok().filter(|_| bytes < 1_000_000) {
            let server = Server::litellm(&program, &upstream).await;
            measure("LiteLLM", &server, &upstream, bytes, steps).await;
        }
    }
}

/// One server at a time, since what one does after a reply would slow the next.
async fn measure(name: &str, server: &Server, upstream: &str, bytes: usize, steps: usize) {
    let (client, mut session) = (client(upstream), Session::new(0, bytes));
    let [mut parses, mut direct, mut proxied]: [Vec<f64>; 3] = Default::default();
    for _ in 0..WARM_UP_STEPS + steps {
        session.step();
        let body = session.body(false);
        parses.push(parse_time(&body));
        let body = Bytes::from(body);
        for (url, times) in [(upstream, &mut direct), (&server.url, &mut proxied)] {
            let started = Instant::now();
            post(&client, url, body.clone()).await.unwrap();
            times.push(milliseconds(started));
        }
    }
    let [parse, direct, proxied] =
        [parses, direct, proxied].map(|mut times| median(times.split_off(WARM_UP_STEPS)));
    let added = proxied - direct;
    println!("    {name:26} {added:7.2} ms, {:5.2} parses of {parse:.2} ms", added / parse);
}

/// The same requests go to a proxy with excerpts and to one without: a question, then a tool's result.
pub(crate) async fn excerpts() {
    let upstream = upstream().await;
    let client = client(&upstream);
    println!(
        "The delay that a proxy adds with excerpts and without (median, less the direct time)"
    );
    for bytes in [1_000_000, 10_000_000] {
        let flags = ["--upstream", &upstream, "--window", "128k", "--no-summary", "--no-excerpts"];
        let with = Server::ctxfold_with(THIS_BUILD, &flags[..5]).await;
        let without = Server::ctxfold_with(THIS_BUILD, &flags).await;
        let (mut session, mut times) = (Session::new(0, bytes), <[[Vec<f64>; 3]; 2]>::default());
        let mut quoted = Vec::new();
        for round in 0..WARM_UP_STEPS + 40 {
            for (kind, times) in times.iter_mut().enumerate() {
                if kind == 0 {
                    session.step()
                } else {
                    session.ask()
                }
                let (body, mut sizes) = (Bytes::from(session.body(false)), [0.0; 3]);
                // Whichever comes second is a little faster, so they take turns.
                for at in [0, 1 + round % 2, 2 - round % 2] {
                    let started = Instant::now();
                    let reply =
                        request(&client, [&upstream, &with.url, &without.url][at], body.clone())
                            .await
                            .unwrap();
                    let size = reply.headers().get("x-ctxfold-tokens-after");
                    sizes[at] = size.map_or(0.0, |size| size.to_str().unwrap().parse().unwrap());
                    reply.text().await.unwrap();
                    times[at].push(milliseconds(started));
                }
                quoted.push(sizes[1] - sizes[2]);
            }
        }
        let cold = times[1][1][0] - times[1][0][0];
        let added = Vec::from_iter(quoted.chunks(2).map(|pair| pair[1] - pair[0]));
        let answered = added.iter().filter(|tokens| **tokens > 0.0).count();
        println!(
            "  {} MB: {answered} of {} questions got excerpts, and the first took {cold:.0} ms",
            bytes / 1_000_000,
            added.len()
        );
        for (name, times) in ["a tool's result", "a question"].into_iter().zip(times) {
            let [direct, with, without] =
                times.map(|mut times| median(times.split_off(WARM_UP_STEPS)));
            let (with, without) = (with - direct, without - direct);
            println!(
                "    {name:16} {with:6.2} ms against {without:6.2} ms, {:.2} times",
                with / without
            );
        }
    }
}

/// Each request adds `steps`, so that every conversation is folded as it streams.
pub(crate) async fn streams(steps: usize, window: &str) {
    let server = Server::ctxfold(THIS_BUILD, &upstream().await, window).await;
    let conversation = |seed| {
        let (client, url) = (client(&server.url), server.url.clone());
        tokio::spawn(async move {
            let (mut session, mut errors) = (Session::new(seed, 0), 0);
            for _ in 0..REQUESTS {
                (0..steps).for_each(|_| session.step());
                let reply = post(&client, &url, session.body(true).into()).await;
                errors += usize::from(!reply.is_ok_and(|text| text.ends_with("[DONE]\n\n")));
            }
            (errors, session.body(true).len())
        })
    };
    let ends = futures_util::future::try_join_all((0..CONVERSATIONS).map(conversation)).await;
    let (errors, sizes): (Vec<usize>, Vec<usize>) = ends.unwrap().into_iter().unzip();
    let metrics = client(&server.url).get(server.url.replace("/v1", "/metrics")).send();
    let metrics = metrics.await.unwrap().text().await.unwrap();
    let folds = metrics.lines().filter(|line| line.starts_with("ctxfold_folds_total"));
    println!(
        "{CONVERSATIONS} conversations streaming at once, {REQUESTS} requests each, growing to {} \
         kB: {} folds, {} errors, {:.0} MB at most",
        sizes.iter().sum::<usize>() / CONVERSATIONS / 1000,
        folds.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum::<usize>(),
        errors.iter().sum::<usize>(),
        peak_memory(server.process.id()),
    );
}

fn client(url: &str) -> Client {
    client_builder(&url.parse().unwrap()).unwrap().build().unwrap()
}

async fn post(client: &Client, url: &str, body: Bytes) -> reqwest::Result<String> {
    request(client, url, body).await?.text().await
}

async fn request(client: &Client, url: &str, body: Bytes) -> reqwest::Result<reqwest::Response> {
    let request = client.post(format!("{url}/chat/completions")).bearer_auth(&*KEY);
    request.header("content-type", "application/json").body(body).send().await?.error_for_status()
}
