//! Taking turns at a fold of the simple strategy. Its step waits for a summary, so of several steps
//! that race, only one should pay for that.

use std::sync::Arc;
use std::time::Duration;

use ctxfold::History;
use ctxfold::internal::{Access, GuardedStore, Tracked};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

/// How long a replica that died holds up the others. A live one renews its lease.
const LEASE: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);

/// Waits until nobody else is making this step's fold, and gives a lease that ends when it is dropped.
/// `None` means that another step has made the fold, which is now in force.
pub(crate) async fn acquire(
    store: &Arc<GuardedStore>,
    tracked: &mut Tracked,
    history: &mut History,
) -> Option<oneshot::Sender<()>> {
    let (key, store) = (format!("folding {}", tracked.next_handle()), Arc::clone(store));
    loop {
        let claim = store.call(Access::WriteFact, |store| store.claim(&key, "", LEASE)).await;
        if tracked.load_next(history).await {
            return None;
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
    Some(lease)
}
