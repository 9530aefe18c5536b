//! The store's two connections, each with a thread that keeps disk waits off the async runtime.
//! With one for reads and one for writes, no read waits behind a write that waits for the lock.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;

use rusqlite::Connection;

use super::{Fault, open};
use crate::StoreError;

/// Each queue runs its calls in their order.
#[derive(Clone, Copy)]
pub(super) enum Queue {
    Writes,
    Reads,
}

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Connections {
    file: Arc<OpenFile>,
    queues: Vec<mpsc::Sender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

struct OpenFile {
    /// The store's file, then those beside it.
    paths: [PathBuf; 3],
    secret: [u8; 32],
    /// One for each [`Queue`], opened when it is first needed.
    connections: [Mutex<Option<Connection>>; 2],
    /// What the paths led to when the connections were opened.
    opened: Mutex<Option<[Option<FileId>; 3]>>,
}

/// A file's device, inode and mode.
type FileId = (u64, u64, u32);

impl Connections {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let db = open::open(path)?;
        let (paths, secret) = (open::files(path), open::secret(&db)?);
        let opened = Mutex::new(Some(identify(&paths)));
        let connections = [Some(db), None].map(Mutex::new);
        let file = Arc::new(OpenFile { paths, secret, connections, opened });
        let (mut queues, mut threads) = (Vec::new(), Vec::new());
        for name in ["ctxfold-writes", "ctxfold-reads"] {
            let (queue, jobs) = mpsc::channel::<Job>();
            let work = move || jobs.into_iter().for_each(|job| job());
            let thread = std::thread::Builder::new().name(name.into()).spawn(work);
            let failed = |why| StoreError::Other(format!("cannot start the store's thread: {why}"));
            threads.push(thread.map_err(failed)?);
            queues.push(queue);
        }
        Ok(Self { file, queues, threads })
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        queue: Queue,
        work: impl FnOnce(&mut Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let ((reply, outcome), file) = (tokio::sync::oneshot::channel(), Arc::clone(&self.file));
        let job = move || drop(reply.send(file.with_connection(queue, work)));
        let _ = self.queues[queue as usize].send(Box::new(job));
        outcome.await.map_err(|_| StoreError::Other("the store's thread has stopped".into()))?
    }
}

impl OpenFile {
    /// SQLite would go on writing to a file that was deleted, and refusing to write to one that has
    /// become writable. So when the files change, they are opened again.
    fn with_connection<T>(
        &self,
        queue: Queue,
        work: impl FnOnce(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if lock(&self.opened).is_some_and(|opened| opened != identify(&self.paths)) {
            self.close();
        }
        let mut slot = lock(&self.connections[queue as usize]);
        let outcome = work(match &mut *slot {
            Some(db) => db,
            closed => closed.insert(self.reconnect()?),
        });
        drop(slot);
        // A disk that was read-only may not be at the next call.
        if outcome.as_ref().is_err_and(Fault::is_read_only) {
            self.close();
        }
        outcome
    }

    fn reconnect(&self) -> Result<Connection, Fault> {
        let path = &self.paths[0];
        let gone = || StoreError::Gone(path.display().to_string()).into();
        if path.try_exists().is_ok_and(|exists| !exists) {
            return Err(gone());
        }
        let (db, version) = open::connect(path)?;
        if version == 0 || open::secret(&db)? != self.secret {
            return Err(gone());
        }
        lock(&self.opened).get_or_insert_with(|| identify(&self.paths));
        Ok(db)
    }

    /// Connections of one process share their view of the log, so both must close before either
    /// opens again.
    fn close(&self) {
        let mut slots = self.connections.each_ref().map(lock);
        slots.iter_mut().for_each(|slot| **slot = None);
        *lock(&self.opened) = None;
    }
}

#[cfg(unix)]
fn identify(paths: &[PathBuf; 3]) -> [Option<FileId>; 3] {
    use std::os::unix::fs::MetadataExt;
    paths
        .each_ref()
        .map(|path| path.metadata().ok().map(|file| (file.dev(), file.ino(), file.mode())))
}

/// Windows lets nobody delete or replace a file that SQLite has open.
#[cfg(not(unix))]
fn identify(_paths: &[PathBuf; 3]) -> [Option<FileId>; 3] {
    [None; 3]
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Connections {
    /// Waits for the writes in the queue. SQLite then closes the file.
    fn drop(&mut self) {
        self.queues.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
