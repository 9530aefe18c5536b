//! The flags of `serve` and `run`, and the proxy that they describe.

use std::sync::Arc;

use ctxfold::{Model, Store};
use ctxfold_proxy::Proxy;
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
    #[arg(long, env = "CTXFOLD_NO_SUMMARY", value_parser = clap::builder::FalseyValueParser::new())]
    no_summary: bool,

    /// Let all callers share their folds, for one user whose login rotates
    #[arg(long, env = "CTXFOLD_SHARED", value_parser = clap::builder::FalseyValueParser::new())]
    shared: bool,

    #[command(flatten)]
    pub(crate) store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

impl ProxyFlags {
    /// A proxy for each of `upstreams`, all on one store.
    pub(crate) async fn proxies(&self, upstreams: &[String]) -> Result<Vec<Proxy>, Failure> {
        let mut config = self.settings.config()?;
        config.proxy.summaries &= !self.no_summary;
        config.proxy.shared |= self.shared;
        let summary_model =
            self.settings.summary_model(&config)?.map(|model| Arc::new(model) as Arc<dyn Model>);
        let store = self.open_store().await?;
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

    /// An agent is better served from memory than not at all.
    async fn open_store(&self) -> Result<Option<Arc<dyn Store>>, Failure> {
        let why = match self.store.open().await {
            Ok(store) => match store.secret().await {
                Ok(_) => return Ok(Some(store)),
                Err(why) => why.to_string(),
            },
            Err(Failure::Failed(why)) => why,
            Err(usage) => return Err(usage),
        };
        tracing::error!(
            "THE STORE CANNOT BE OPENED, so folds are kept in memory only and cannot be recalled: {why}"
        );
        Ok(None)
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
