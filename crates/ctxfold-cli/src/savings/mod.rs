//! What a proxy has saved or lost: the receipt of `run`, and what `status` shows.

mod cost;
mod published;
mod text;

use ctxfold::internal::{Origin, OwnPrices};
use ctxfold_proxy::{Proxy, Tally};
use serde::{Deserialize, Serialize};

pub(crate) use self::published::{Published, VARIABLE, running};

/// One process's counts, and all that is needed to word them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Savings {
    /// What `run` started and where, or nothing for `serve`.
    pub(crate) origin: Origin,
    /// What `serve` listens on.
    pub(crate) address: Option<String>,
    pub(crate) tally: Tally,
    is_shadow: bool,
    fold_at: Option<usize>,
    prices: OwnPrices,
    /// What another command needs after its arguments to find the same store.
    store_flag: String,
}

impl Savings {
    /// Gives, then or later, the savings of `proxies`, which share one configuration.
    pub(crate) fn watch(
        proxies: &[Proxy],
        origin: Origin,
        address: Option<String>,
        store_flag: String,
    ) -> impl Fn() -> Self + Send + Sync + use<> {
        let config = proxies.first().map(|proxy| proxy.config().clone()).unwrap_or_default();
        let (is_shadow, fold_at) = (config.proxy.shadow, config.loop_control.fold_at);
        let start = Self {
            origin,
            address,
            tally: Tally::default(),
            is_shadow,
            fold_at,
            prices: config.prices,
            store_flag,
        };
        let tallies = Vec::from_iter(proxies.iter().map(Proxy::watch_tally));
        move || {
            let mut now = start.clone();
            tallies.iter().for_each(|tally| now.tally.merge(tally()));
            now
        }
    }
}
