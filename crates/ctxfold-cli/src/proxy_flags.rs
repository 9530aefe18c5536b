//! The flags of `serve` and `run`, and the proxy that they describe.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::internal::Retention;
use ctxfold::{MemoryStore, Model, Store};
use ctxfold_proxy::{OpenStore, Owner, Proxy};
use tokio::sync::Mutex;

use crate::failure::Failure;
use crate::settings::{Settings, parse_switch};
use crate::store_flag::StoreFlag;

#[derive(clap::Args)]
pub(crate) struct ProxyFlags {
    /// Change no request, store nothing and call for no summary: only count what would have been saved
    #[arg(long, env = "CTXFOLD_SHADOW", value_parser = parse_switch)]
    shadow: bool,

    /// Ask no model for summaries. By default the upstream's writes them, or the one given by --model
    #[arg(long, env = "CTXFOLD_NO_SUMMARY", value_parser = parse_switch)]
    no_summary: bool,

    /// Let all callers share their folds, for one user of `serve` whose login rotates
    #[arg(long, env = "CTXFOLD_SHARED", value_parser = parse_switch)]
    shared: bool,

    /// Delete a conversation this long after its last use, such as 12h, or keep it `forever` [default: 30d]
    #[arg(long, value_name = "AGE", env = "CTXFOLD_RETENTION")]
    retention: Option<Retention>,

    /// Store no readable text: no messages, and folds only encrypted. This turns recall off
    #[arg(long, env = "CTXFOLD_NO_MESSAGES", value_parser = parse_switch)]
    no_messages: bool,

    /// Let web pages of this origin, such as https://app.example, use the proxy
    #[arg(long, value_name = "ORIGIN", env = "CTXFOLD_ALLOW_ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,

    /// Answer requests that reach the proxy by this name, such as gateway.internal
    #[arg(long, value_name = "NAME", env = "CTXFOLD_ALLOW_HOST", value_delimiter = ',')]
    pub(crate) allow_host: Vec<String>,

    #[command(flatten)]
    pub(crate) store: StoreFlag,

    #[command(flatten)]
    settings: Settings,
}

impl ProxyFlags {
    /// A proxy for each of `upstreams`, all on one store.
    pub(crate) async fn proxies(
        &self,
        upstreams: &[String],
        owner: Option<&Owner>,
    ) -> Result<Vec<Proxy>, Failure> {
        crate::resources::return_freed_pages();
        let mut config = self.settings.config()?;
        config.proxy.summaries &= !self.no_summary;
        config.proxy.shared |= self.shared;
        config.proxy.keep_messages &= !self.no_messages;
        config.proxy.retention = self.retention.or(config.proxy.retention);
        config.proxy.allowed_origins.extend_from_slice(&self.allow_origin);
        config.proxy.allowed_hosts.extend_from_slice(&self.allow_host);
        let summary_model =
            self.settings.summary_model(&config)?.map(|model| Arc::new(model) as Arc<dyn Model>);
        if self.shadow {
            // Its folds are kept in memory, where a day is long enough and messages are not needed.
            (config.proxy.shadow, config.proxy.keep_messages) = (true, false);
            config.proxy.retention = Some(Retention::For(Duration::from_secs(24 * 3600)));
        }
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
                    owner: owner.cloned(),
                })
                .await?,
            );
        }
        Ok(proxies)
    }

    /// The first proxy to open the store does so for all, and again if its file is deleted.
    fn opener(&self) -> Result<OpenStore, Failure> {
        let in_memory = self.shadow.then(|| Arc::new(MemoryStore::new()) as Arc<dyn Store>);
        let (place, opened) = (self.store.place()?, Arc::new(Mutex::new(in_memory)));
        Ok(Arc::new(move || {
            let (place, opened) = (place.clone(), Arc::clone(&opened));
            Box::pin(async move {
                let mut opened = opened.lock().await;
                match opened.clone() {
                    Some(store) if store.secret().await.is_ok() => Ok(store),
                    _ => Ok(Arc::clone(opened.insert(place.open().await?))),
                }
            })
        }))
    }
}
