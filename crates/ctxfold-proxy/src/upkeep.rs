//! The proxy's work in the background: opening a store that was not there or has gone, and pruning
//! what has expired.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ctxfold::internal::{Access, retention_time};
use ctxfold::{Store, StoreError};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::settings::OpenStore;
use crate::state::State;

/// Serving starts after this long, with a store or without.
const FIRST_OPEN_DEADLINE: Duration = Duration::from_secs(5);
/// Long enough for a migration.
const OPEN_DEADLINE: Duration = Duration::from_secs(600);
const OPEN_INTERVAL: Duration = Duration::from_secs(1);
const LEAST_PRUNE_INTERVAL: Duration = Duration::from_secs(1);
const MOST_PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// Asking for the turn to prune also shows an idle replica that its store is failing.
const CLAIM_INTERVAL: Duration = Duration::from_secs(20);

/// A store and its secret.
type Opened = (Arc<dyn Store>, [u8; 32]);

pub(crate) async fn open_first(opener: &OpenStore) -> Result<Opened, String> {
    open(opener, FIRST_OPEN_DEADLINE).await.inspect_err(|why| report_unopened(why))
}

async fn open(opener: &OpenStore, deadline: Duration) -> Result<Opened, String> {
    let opening = async {
        let store = opener().await?;
        store.secret().await.map(|secret| (store, secret))
    };
    match timeout(deadline, opening).await {
        Ok(outcome) => outcome.map_err(|why| why.to_string()),
        Err(_) => Err(format!("it did not answer within {} s", deadline.as_secs())),
    }
}

fn report_unopened(why: &str) {
    tracing::error!(
        "THE STORE CANNOT BE OPENED, so folds are kept in memory and cannot be recalled until it is: {why}"
    );
}

/// A store that opens late, or takes the place of a deleted one, gets a state of its own. Requests
/// under way end on the old one. `unopened` is why the first state has no store.
pub(crate) async fn run(
    current: watch::Sender<Arc<State>>,
    mut unopened: Option<String>,
) -> Infallible {
    loop {
        let proxy = Arc::clone(&current.borrow());
        if unopened.is_none() {
            tokio::select! {
                () = proxy.store.gone.notified() => {}
                never = prune_in_turns(&proxy) => match never {},
            }
        }
        let (store, secret) = open_at_last(&proxy.settings.store, unopened.take()).await;
        current.send_replace(Arc::new(proxy.with_store(store, secret)));
        tracing::info!("the store is open");
    }
}

async fn prune_in_turns(proxy: &State) -> Infallible {
    let interval = retention_time(proxy.settings.config.proxy.retention)
        .map_or(Duration::MAX, |retention| retention / 10);
    let interval = interval.clamp(LEAST_PRUNE_INTERVAL, MOST_PRUNE_INTERVAL);
    // Replicas take turns, but a proxy with a long retention must not hold off one with a short one.
    let turn = format!("pruning {}", interval.as_secs());
    loop {
        let claim = proxy.store.call(Access::WriteFact, |store| store.claim(&turn, "", interval));
        if claim.await == Ok(true) {
            prune(proxy).await;
        }
        sleep(interval.min(CLAIM_INTERVAL)).await;
    }
}

async fn open_at_last(opener: &OpenStore, mut reported: Option<String>) -> Opened {
    loop {
        sleep(OPEN_INTERVAL).await;
        match open(opener, OPEN_DEADLINE).await {
            Ok(opened) => return opened,
            Err(why) if reported.as_ref() == Some(&why) => {}
            Err(why) => {
                report_unopened(&why);
                reported = Some(why);
            }
        }
    }
}

async fn prune(proxy: &State) {
    let (Some(store), started) = (proxy.store.unguarded(), Instant::now()) else { return };
    match timeout(MOST_PRUNE_INTERVAL, store.prune_expired()).await {
        Ok(Ok(0)) => proxy.metrics.prune(true),
        Ok(Ok(conversations)) => {
            proxy.metrics.prune(true);
            tracing::info!(conversations, ms = started.elapsed().as_millis() as u64, "pruned");
        }
        // A backup may be running. The next prune clears what this one could not.
        Ok(Err(why @ StoreError::NotErased(_))) => {
            proxy.metrics.prune(false);
            tracing::warn!("the prune is not finished: {why}");
        }
        failed => {
            proxy.metrics.prune(false);
            let why = failed.ok().and_then(Result::err).map(|why| why.to_string());
            tracing::error!("cannot prune: {}", why.as_deref().unwrap_or("it took too long"));
        }
    }
}
