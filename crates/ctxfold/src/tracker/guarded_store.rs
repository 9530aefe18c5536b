//! The store, kept from ever stopping a request.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::{Store, StoreError};

const DEADLINE: Duration = Duration::from_secs(2);
/// A first fold can bring hundreds of megabytes with it. A failing store is not given this long.
const FOLD_DEADLINE: Duration = Duration::from_secs(20);
/// After a failure the store is left alone this long, so that not every step waits for it.
const REST: Duration = Duration::from_secs(3);
const SUSPICION: Duration = Duration::from_secs(30);

/// A store whose calls have deadlines, and whose failures are reported instead of returned.
pub struct GuardedStore {
    /// Handles and scopes are derived from this.
    pub secret: [u8; 32],
    /// `None` if there is none, or it could not be opened.
    store: Option<Arc<dyn Store>>,
    /// When each kind of [`Access`] last failed.
    failed: Mutex<[Option<Instant>; 4]>,
    /// The facts that a task is writing, each with the value that it is to write next.
    unwritten: Mutex<HashMap<String, Option<String>>>,
    /// Tells that the store's file was deleted or replaced.
    pub gone: Notify,
    on_failure: Box<dyn Fn(String) + Send + Sync>,
}

/// A store that is full, read-only or being swept still has its folds, so a failure stops only calls
/// of its own kind. If a read fails, all stop.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Access {
    Read,
    WriteFact,
    WriteFold,
    Recall,
}

/// The store did not do it. Only a conflict leaves it in good standing.
#[derive(Debug, PartialEq)]
pub enum Missed {
    /// What the write builds on is gone.
    Conflict,
    /// It failed, or was not asked.
    Down,
}

impl GuardedStore {
    /// `on_failure` is given a sentence for each failure.
    pub fn new(
        store: Option<Arc<dyn Store>>,
        secret: [u8; 32],
        on_failure: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        let (failed, unwritten, gone) = Default::default();
        Self { secret, store, failed, unwritten, gone, on_failure: Box::new(on_failure) }
    }

    /// Whether it has gone without a failure lately.
    pub fn is_working(&self) -> bool {
        self.store.is_some() && self.failures().iter().flatten().all(|at| at.elapsed() >= SUSPICION)
    }

    /// For work that no step waits for, and whose slowness says nothing of the store's health.
    pub fn unguarded(&self) -> Option<Arc<dyn Store>> {
        self.store.clone()
    }

    /// One task writes each key, so that an earlier value never lands after a later one.
    pub fn set_fact_in_background(
        self: &Arc<Self>,
        key: String,
        value: String,
        lifetime: Duration,
    ) {
        if self.unwritten().insert(key.clone(), Some(value)).is_some() {
            return;
        }
        let guarded = Arc::clone(self);
        tokio::spawn(async move {
            while let Some(value) = guarded.take_unwritten(&key) {
                let _ = guarded
                    .call(Access::WriteFact, |store| store.set_fact(&key, &value, lifetime))
                    .await;
            }
        });
    }

    fn take_unwritten(&self, key: &str) -> Option<String> {
        let mut unwritten = self.unwritten();
        unwritten.get_mut(key)?.take().or_else(|| unwritten.remove(key)?)
    }

    fn unwritten(&self) -> MutexGuard<'_, HashMap<String, Option<String>>> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a call, unless calls of its kind have just failed.
    pub async fn call<'a, T, F>(
        &'a self,
        access: Access,
        call: impl FnOnce(&'a dyn Store) -> F,
    ) -> Result<T, Missed>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let store = self
            .store
            .as_deref()
            .filter(|_| !self.failed_within(access, REST))
            .ok_or(Missed::Down)?;
        let deadline = match access {
            Access::WriteFold if !self.failed_within(access, SUSPICION) => FOLD_DEADLINE,
            _ => DEADLINE,
        };
        let why = match tokio::time::timeout(deadline, call(store)).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(StoreError::Conflict)) => return Err(Missed::Conflict),
            Ok(Err(error)) => {
                if matches!(error, StoreError::Gone(_)) {
                    self.gone.notify_one();
                }
                error.to_string()
            }
            Err(_) => format!("it did not answer within {} s", deadline.as_secs()),
        };
        self.report(access, &why);
        Err(Missed::Down)
    }

    /// One bad record says nothing of the others, so the store stays in use.
    pub(super) fn report_damage(&self, why: impl Display) {
        (self.on_failure)(format!("a stored fold is damaged, so another is made: {why}"));
    }

    /// Notes a failure of this kind.
    pub fn report(&self, access: Access, why: impl Display) {
        self.failures()[access as usize] = Some(Instant::now());
        let effect = match access {
            Access::Recall => "a recall was not answered",
            _ => "new folds may be kept in memory only, where they cannot be recalled",
        };
        (self.on_failure)(format!("THE STORE IS FAILING, so {effect}: {why}"));
    }

    fn failed_within(&self, access: Access, time: Duration) -> bool {
        let failures = [Access::Read, access].map(|kind| self.failures()[kind as usize]);
        failures.iter().flatten().any(|at| at.elapsed() < time)
    }

    fn failures(&self) -> MutexGuard<'_, [Option<Instant>; 4]> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_that_hangs_stops_no_read_but_a_read_that_hangs_stops_all() {
        let store = Arc::new(crate::MemoryStore::new());
        let guarded = GuardedStore::new(Some(store), [0; 32], drop);
        let kinds = [Access::Read, Access::WriteFact, Access::WriteFold];
        for (hanging, expected) in
            [(Access::WriteFold, [true, true, false]), (Access::Read, [false; 3])]
        {
            let hung = guarded.call(hanging, |_| std::future::pending::<Result<(), _>>()).await;
            assert!(hung == Err(Missed::Down) && !guarded.is_working());
            for (access, works) in kinds.into_iter().zip(expected) {
                assert_eq!(guarded.call(access, |store| store.secret()).await.is_ok(), works);
            }
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_last_value_of_a_fact_is_the_one_that_stays() {
        let store = Arc::new(crate::MemoryStore::new());
        let guarded = Arc::new(GuardedStore::new(Some(store.clone()), [0; 32], drop));
        let writes = async move {
            for value in 1..=50 {
                guarded.set_fact_in_background("k".into(), value.to_string(), SUSPICION);
            }
            while !guarded.unwritten().is_empty() {
                tokio::task::yield_now().await;
            }
        };
        tokio::spawn(writes).await.unwrap();
        assert_eq!(store.fact("k").await.unwrap().as_deref(), Some("50"));
    }
}
