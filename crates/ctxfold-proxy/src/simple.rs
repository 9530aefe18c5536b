//! The simple strategy. Its fold is nothing but a summary, so the step waits for one, and steps
//! that race take turns so that only one is paid for.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::{CompactOptions, CompactionResult, Model, Strategy};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::folds::Known;
use crate::guarded::Access;
use crate::step::Step;

/// How long a replica that died holds up the others. A live one renews its lease.
const LEASE: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);

pub(crate) enum Turn {
    /// The turn ends when this is dropped.
    Ours(oneshot::Sender<()>),
    /// Another step made the fold.
    Over(Arc<Known>),
}

/// Waits until the fold with this handle is made, or nobody else is making it.
pub(crate) async fn turn(step: &Step, handle: &str) -> Turn {
    let proxy = &step.proxy;
    let (key, store) = (format!("folding {handle}"), Arc::clone(&proxy.store));
    loop {
        let claim = store.call(Access::WriteFact, |store| store.claim(&key, "", LEASE)).await;
        if let Some(known) = proxy.folds.load(handle, &step.request).await {
            return Turn::Over(known);
        }
        if claim != Ok(false) {
            break;
        }
        sleep(POLL).await;
    }
    let (lease, mut ended) = oneshot::channel();
    tokio::spawn(async move {
        let hold = |time| {
            store.call(Access::WriteFact, {
                let key = &key;
                move |store| store.set_fact(key, "", time)
            })
        };
        while timeout(RENEWAL, &mut ended).await.is_err() {
            let _ = hold(LEASE).await;
        }
        hold(Duration::ZERO).await
    });
    Turn::Ours(lease)
}

impl Step {
    /// The model that writes this step's fold, if the strategy is the simple one.
    pub(crate) fn simple_writer(&self) -> Option<Arc<dyn Model>> {
        let proxy = &self.proxy;
        if proxy.config.compaction.strategy != Strategy::Simple || !proxy.config.proxy.summaries {
            return None;
        }
        match &proxy.summaries.separate {
            Some(model) => proxy.verdicts.is_accepted(&self.caller)?.then(|| Arc::clone(model)),
            None => Some(Arc::new(self.upstream_model()?)),
        }
    }

    pub(crate) async fn fold_simply(
        &mut self,
        writer: Option<Arc<dyn Model>>,
        options: &CompactOptions,
    ) -> Option<CompactionResult> {
        let compactor = self.proxy.compactor.clone().summariser(writer?);
        let result = compactor.compact(&mut self.request.history, options).await;
        result
            .inspect_err(|why| {
                tracing::warn!("the simple strategy failed, so the ledger makes this fold: {why}")
            })
            .ok()
    }
}
