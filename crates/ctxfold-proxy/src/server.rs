//! Starting a proxy.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::HeaderName;
use axum::{Router, middleware};
use ctxfold::{Config, Error, MemoryStore, Store};
use futures_util::future::select_all;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::gate::{self, Gate};
use crate::metrics::Metrics;
use crate::routes::States;
use crate::settings::Settings;
use crate::state::State;
use crate::tally::Tally;
use crate::upstream::Upstream;
use crate::{connections, routes, upkeep};

/// A proxy for one upstream, or for one of each API.
pub struct Proxy {
    state: State,
    gate: Gate,
    /// Why it has no store.
    unopened: Option<String>,
    /// What serves Anthropic's API, if that has an upstream of its own, and why that has no store.
    anthropic: Option<(State, Option<String>)>,
}

impl Proxy {
    /// Checks the settings. Nothing is sent to the upstream yet.
    pub async fn new(settings: Settings) -> Result<Self, Error> {
        settings.config.loop_control.validate(settings.window)?;
        let names = &settings.config.proxy.credential_headers;
        if names.iter().any(|name| HeaderName::try_from(name).is_err()) {
            return Err(Error::Config("credential_headers must list only names of headers".into()));
        }
        let (upstream, gate) = (Upstream::new(&settings.upstream)?, Gate::new(&settings)?);
        // An agent is better served from memory than not at all.
        let (store, secret, unopened) = match upkeep::open_first(&settings.store).await {
            Ok((store, secret)) => (Some(store), secret, None),
            Err(why) => (None, MemoryStore::new().secret().await?, Some(why)),
        };
        let state = State::new(settings, upstream, Arc::new(Metrics::new()), store, secret);
        Ok(Self { state, gate, unopened, anthropic: None })
    }

    /// This proxy, with the requests for Anthropic's API going to the upstream of `other`.
    #[must_use]
    pub fn with_anthropic(self, other: Self) -> Self {
        let (metrics, in_flight) =
            (Arc::clone(&self.state.metrics), Arc::clone(&self.state.in_flight));
        let State { settings, upstream, store, .. } = other.state;
        let state = State::new(settings, upstream, metrics, store.unguarded(), store.secret);
        Self { anthropic: Some((State { in_flight, ..state }, other.unopened)), ..self }
    }

    /// The upstream's URL, without any credentials in it.
    pub fn upstream(&self) -> String {
        self.state.upstream.to_string()
    }

    /// Its thresholds, strategy and `[proxy]` table.
    pub fn config(&self) -> &Config {
        &self.state.settings.config
    }

    /// Tells, then or later, whether any request has come.
    pub fn watch_use(&self) -> impl Fn() -> bool + use<> {
        let metrics = Arc::clone(&self.state.metrics);
        move || metrics.has_requests()
    }

    /// Gives, then or later, what it has sent and spent.
    pub fn watch_tally(&self) -> impl Fn() -> Tally + Send + Sync + use<> {
        let metrics = Arc::clone(&self.state.metrics);
        move || metrics.tally().clone()
    }

    /// Gives, then or later, the last warning about a window that is too small.
    pub fn watch_warning(&self) -> impl Fn() -> Option<String> + use<> {
        let warning = Arc::clone(&self.state.warning);
        move || warning.lock().ok()?.clone()
    }

    /// Serves until `shutdown` completes and the replies under way have ended.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let Self { state, gate, unopened, anthropic } = self;
        let own = listener.local_addr().unwrap_or(SocketAddr::from(([127, 0, 0, 1], 0)));
        let gate = (Arc::new(gate.listening_on(own.ip())), Arc::clone(&state.metrics));
        let admits = state.settings.owner.as_ref().map(|owner| owner.admits);
        let admits = move |peer| admits.is_none_or(|admits| admits(peer, own));
        let start = |(state, unopened)| {
            let (replace, current) = watch::channel(Arc::new(state));
            (current, Box::pin(upkeep::run(replace, unopened)))
        };
        let ((main, upkeep), (anthropic, more_upkeep)) =
            (start((state, unopened)), anthropic.map(start).unzip());
        let routes =
            Router::new().fallback(routes::dispatch).with_state(States { main, anthropic });
        let routes = routes.layer(middleware::from_fn_with_state(gate, gate::guard));
        tokio::select! {
            () = connections::serve(listener, admits, routes, shutdown) => {}
            (never, ..) = select_all([upkeep].into_iter().chain(more_upkeep)) => match never {},
        }
    }
}
