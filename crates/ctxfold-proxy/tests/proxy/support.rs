//! A proxy on a loopback port, and conversations to send through it.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::internal::http::client_builder;
use ctxfold::{Config, Model};
use ctxfold_proxy::{OpenStore, Proxy, Settings};
use ctxfold_testkit::{Api, Outcome, Provider, ProviderBuilder, Received, Script};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::spy::Spy;

pub(crate) const WINDOW: usize = 8000;
pub(crate) const KEY: &str = "sk-first-0123456789";
pub(crate) const OTHER_KEY: &str = "sk-second-9876543210";
pub(crate) const OPENING: &str = "Fix the café's till, 谢谢 🎉";
pub(crate) const FOLD: &str = "[ctxfold: compacted context]";
/// Turns a wait that would never end into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A proxy's settings. Those that are cloned from one another share a store.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) upstream: String,
    pub(crate) window: Option<usize>,
    pub(crate) config: Config,
    pub(crate) store: Arc<Spy>,
    pub(crate) summary_model: Option<Arc<dyn Model>>,
}

pub(crate) struct Running {
    pub(crate) url: String,
    client: Client,
}

pub(crate) struct Got {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Setup {
    /// With [`WINDOW`] as its flag, and no summaries.
    pub(crate) fn at(upstream: String) -> Self {
        let mut config = Config::default();
        config.proxy.summaries = false;
        Self {
            upstream,
            window: Some(WINDOW),
            config,
            store: Spy::in_memory(),
            summary_model: None,
        }
    }

    pub(crate) fn of(provider: &Provider) -> Self {
        Self::at(provider.url())
    }

    pub(crate) fn window(self, window: Option<usize>) -> Self {
        Self { window, ..self }
    }

    pub(crate) fn config(self, toml: &str) -> Self {
        Self { config: Config::from_toml(toml).unwrap(), ..self }
    }

    pub(crate) async fn start(&self) -> Running {
        let Self { upstream, window, config, store, summary_model } = self.clone();
        let store: OpenStore =
            Arc::new(move || Box::pin(std::future::ready(Ok(store.clone() as _))));
        let settings = Settings { upstream, config, window, store, summary_model, owner: None };
        let proxy = Proxy::new(settings).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(proxy.serve(listener, std::future::pending()));
        let client = client_builder(&url.parse().unwrap()).unwrap().timeout(PATIENCE);
        Running { url, client: client.build().unwrap() }
    }
}

impl Running {
    /// The same client, for another server.
    pub(crate) fn at(&self, url: String) -> Self {
        Self { url, client: self.client.clone() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// A call with no credential yet.
    pub(crate) fn call(&self, api: Api, body: &Value) -> RequestBuilder {
        let (path, body) = api.posted(body.clone());
        let request = self.request(Method::POST, path);
        request.header("content-type", "application/json").body(body.to_string())
    }

    pub(crate) async fn send_as(&self, key: &str, api: Api, script: &Script) -> Got {
        got(self.call(api, &script.body(api)).bearer_auth(key)).await
    }

    /// Sends a request that must succeed.
    pub(crate) async fn send(&self, api: Api, script: &Script) -> Got {
        self.send_as(KEY, api, script).await.ok()
    }

    /// Sends each of a conversation's requests in turn, letting any summary end in between.
    pub(crate) async fn walk(&self, api: Api, script: &Script) {
        for step in script.prefixes() {
            self.send(api, &step).await;
            self.settle().await;
        }
    }

    /// A summary holds its request's bytes until it ends.
    pub(crate) async fn settle(&self) {
        until(async || self.metric("in_flight_bytes").await == 0).await;
    }

    pub(crate) async fn get(&self, path: &str) -> Got {
        got(self.request(Method::GET, path)).await
    }

    /// A counter that was never raised is 0.
    pub(crate) async fn metric(&self, name: &str) -> usize {
        let (text, start) = (self.get("/metrics").await.text, format!("ctxfold_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&start)).map_or(0, |n| n.parse().unwrap())
    }
}

impl Got {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.status, 200, "{}", self.text);
        assert!(!self.text.contains("context_length_exceeded"), "{}", self.text);
        self
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn handle(&self) -> Option<&str> {
        self.header("x-ctxfold-handle")
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

pub(crate) async fn got(request: RequestBuilder) -> Got {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Got { status, headers, text: response.text().await.unwrap() }
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("it comes to hold");
}

/// A provider that refuses what is over [`WINDOW`], but does not list it.
pub(crate) fn strict() -> ProviderBuilder {
    Provider::builder().window(WINDOW)
}

#[track_caller]
pub(crate) fn last(provider: &Provider) -> Received {
    provider.requests().pop().unwrap()
}

pub(crate) fn overflows(provider: &Provider) -> usize {
    provider.requests().iter().filter(|request| request.outcome == Outcome::Overflow).count()
}

/// One request and then tool steps of about 500 tokens each, so that 16 fill [`WINDOW`].
pub(crate) fn session(steps: usize) -> Script {
    session_of(steps, "")
}

/// A [`session`] whose assistant turns all have these options, such as `th,`.
pub(crate) fn session_of(steps: usize, options: &str) -> Script {
    let letters: String = (1..=steps).map(|n| format!("A({options}c{n}) T(c{n}) ")).collect();
    let script = Script::parse(&format!("S U {letters}")).text(1, OPENING);
    (1..=steps).fold(script, |script, step| script.pad(1 + 2 * step, 470))
}

/// Every API, streaming and not.
pub(crate) fn modes(script: &Script) -> impl Iterator<Item = (Api, Script)> {
    let both = |api| [false, true].map(|on| (api, script.clone().field("stream", on)));
    Api::ALL.into_iter().flat_map(both)
}

/// `script` as a client that reads usage sends it, so that the proxy need not ask for that.
pub(crate) fn with_usage(script: Script) -> Script {
    script.field("stream_options", serde_json::json!({"include_usage": true}))
}

/// Whether the provider's prompt cache would serve all of `earlier` to `later`.
pub(crate) fn extends(later: &Received, earlier: &Received) -> bool {
    let api = later.api.unwrap();
    api.messages(&later.body).starts_with(api.messages(&earlier.body))
}
