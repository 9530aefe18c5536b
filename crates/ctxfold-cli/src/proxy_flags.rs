//! The flags of `serve` and `run`, and the proxy that they describe.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::Model;
use ctxfold::internal::parse_age;
use ctxfold_proxy::{OpenStore, Proxy};
use tokio::sync::OnceCell;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;
use crate::settings::Settings;
use crate::store_flag::StoreFlag;

#[derive(clap::Args)]
pub(crate) struct ProxyFlags {
    /// Ask no model for summaries. By default the upstream's writes them, or the one given by --model
    #[arg(long, env = "CTXFOLD_NO_SUMMARY", value_parser = parse_switch)]
    no_summary: bool,

    /// Let all callers share their folds, for one user whose login rotates
    #[arg(long, env = "CTXFOLD_SHARED", value_parser = parse_switch)]
    shared: bool,

    /// Have a conversation that this proxy folds deleted this long after its last fold, such as 30d [default: never]
    #[arg(long, value_name = "AGE", env = "CTXFOLD_RETENTION", value_parser = parse_age)]
    retention: Option<Duration>,

    /// Store folds without the messages that they stand for, which turns recall off
    #[arg(long, env = "CTXFOLD_NO_MESSAGES", value_parser = parse_switch)]
    no_messages: bool,

    #[command(flatten)]
    pub(crate) store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

impl ProxyFlags {
    /// A proxy for each of `upstreams`, all on one store.
    pub(crate) async fn proxies(&self, upstreams: &[String]) -> Result<Vec<Proxy>, Failure> {
        crate::memory::return_freed_pages();
        let mut config = self.settings.config()?;
        config.proxy.summaries &= !self.no_summary;
        config.proxy.shared |= self.shared;
        config.proxy.keep_messages &= !self.no_messages;
        config.proxy.retention = self.retention.or(config.proxy.retention);
        let summary_model =
            self.settings.summary_model(&config)?.map(|model| Arc::new(model) as Arc<dyn Model>);
        let store = self.opener()?;
        let mut proxies = Vec::new();
        for upstream in upstreams {
            let (upstream, config, window) =
                (upstream.clone(), config.clone(), self.settings.window);
            let (store, summary_model) = (store.clone(), summary_model.clone());
            proxies.push(
                Proxy::new(ctxfold_proxy::Settings {
                    upstream,
                    config,
                    window,
                    store,
                    summary_model,
                })
                .await?,
            );
        }
        Ok(proxies)
    }

    /// The first proxy to open the store does so for all.
    fn opener(&self) -> Result<OpenStore, Failure> {
        let (place, opened) = (self.store.place()?, Arc::new(OnceCell::new()));
        Ok(Arc::new(move || {
            let (place, opened) = (place.clone(), Arc::clone(&opened));
            Box::pin(async move { opened.get_or_try_init(|| place.open()).await.cloned() })
        }))
    }
}

/// A misspelt "false" must not share every caller's folds.
fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("it must be true or false"),
    }
}

/// Only ctxfold's own lines are logged: its libraries' can hold URLs and headers.
pub(crate) fn log_to(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) {
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer);
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("ctxfold", Level::INFO))
        .try_init();
}
