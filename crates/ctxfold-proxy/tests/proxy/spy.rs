//! A store that tells what was written to it, and fails on demand.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use ctxfold::store::{
    Conversation, FoldQuery, Found, Listing, Mark, ProxyFold, Removal, StoredFold, StoredMessage,
    Tip, Update,
};
use ctxfold::{MemoryStore, Store, StoreError, async_trait};

pub(crate) struct Spy {
    inner: Box<dyn Store>,
    is_failing: AtomicBool,
    writes: Mutex<Vec<String>>,
    reads: AtomicUsize,
}

impl Spy {
    pub(crate) fn on(inner: impl Store + 'static) -> Arc<Self> {
        Arc::new(Self {
            inner: Box::new(inner),
            is_failing: false.into(),
            writes: Mutex::default(),
            reads: 0.into(),
        })
    }

    pub(crate) fn in_memory() -> Arc<Self> {
        Self::on(MemoryStore::new())
    }

    pub(crate) fn fail(&self, is_failing: bool) {
        self.is_failing.store(is_failing, Ordering::SeqCst);
    }

    /// The name and arguments of each write that has ended, but for the pruning that every proxy does.
    pub(crate) fn writes(&self) -> Vec<String> {
        let is_pruning =
            |write: &&String| write.starts_with("sweep") || write.starts_with("claim(\"pruning");
        self.writes.lock().unwrap().iter().filter(|write| !is_pruning(write)).cloned().collect()
    }

    pub(crate) fn reads(&self) -> usize {
        self.reads.load(Ordering::SeqCst)
    }

    pub(crate) fn count(&self, start: &str) -> usize {
        self.writes().iter().filter(|write| write.starts_with(start)).count()
    }
}

macro_rules! forward {
    ($($kind:ident $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        #[async_trait]
        impl Store for Spy {
            $(async fn $name(&self, $($argument: $type),*) -> Result<$output, StoreError> {
                if self.is_failing.load(Ordering::SeqCst) {
                    return Err(StoreError::Full("the test's store".into()));
                }
                let write = (stringify!($kind) == "write")
                    .then(|| format!("{}{:?}", stringify!($name), ($(&$argument,)*)));
                self.reads.fetch_add(write.is_none().into(), Ordering::SeqCst);
                let outcome = self.inner.$name($($argument),*).await;
                self.writes.lock().unwrap().extend(write);
                outcome
            })*
        }
    };
}

forward! {
    read secret() -> [u8; 32];
    read conversation(name: &str) -> Option<Conversation>;
    read checkpoints(name: &str, from: usize, count: usize) -> Vec<Mark>;
    read messages(tip: Tip, from: usize, bytes: usize) -> Vec<String>;
    read fold(handle: &str) -> Option<StoredFold>;
    read find_fold(query: &FoldQuery) -> Found;
    read fact(key: &str) -> Option<String>;
    read facts(prefix: &str) -> Vec<(String, String)>;
    read named() -> Vec<Listing>;
    read proxy_folds() -> Vec<ProxyFold>;
    write update(update: Update) -> ();
    write add_fold(fold: StoredFold, messages: Vec<StoredMessage>) -> StoredFold;
    write set_fact(key: &str, value: &str, lifetime: Duration) -> ();
    write claim(key: &str, value: &str, lifetime: Duration) -> bool;
    write renew_fold(handle: &str, expires: Option<SystemTime>) -> ();
    write remove(removal: Removal) -> usize;
    write sweep() -> ();
}
