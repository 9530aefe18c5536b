//! The default store: one SQLite file, which several processes may share.

mod chains;
mod conversations;
mod open;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params};

use super::upkeep::{Argument, Removal, millis, now};
use super::{
    Conversation, FoldQuery, Found, Listing, Mark, MessageId, Store, StoreError, StoredFold,
    StoredMessage, Tip, Update, upkeep,
};

/// A [`Store`] in a SQLite file that only its owner can read. Its clones share one connection.
#[derive(Clone)]
pub struct SqliteStore {
    path: Arc<Path>,
    worker: Arc<Worker>,
}

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

/// A thread of its own keeps disk waits off the async runtime, and runs calls in their order.
struct Worker {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

/// A failure that does not yet name the file.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl SqliteStore {
    /// Opens the store at `path`, creating it and its folder if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        let mut db = open::open(path).map_err(|fault| fault.at(path))?;
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || queue.into_iter().for_each(|job| job(&mut db));
        let thread = std::thread::Builder::new().name("ctxfold-store".into()).spawn(work);
        let thread = thread
            .map_err(|why| StoreError::Other(format!("cannot start the store's thread: {why}")))?;
        Ok(Self {
            path: path.into(),
            worker: Arc::new(Worker { jobs: Some(jobs), thread: Some(thread) }),
        })
    }

    /// Opens the store at [`SqliteStore::default_path`].
    pub fn open_default() -> Result<Self, StoreError> {
        Self::open(Self::default_path()?)
    }

    /// `ctxfold/store.db` in the user's data folder.
    pub fn default_path() -> Result<PathBuf, StoreError> {
        let unknown =
            || StoreError::Other("this user has no data folder: give the store a path".into());
        Ok(dirs::data_local_dir().ok_or_else(unknown)?.join("ctxfold").join("store.db"))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let job: Job = Box::new(move |db| drop(reply.send(work(db))));
        let _ = self.worker.jobs.as_ref().map(|jobs| jobs.send(job));
        let outcome = outcome
            .await
            .map_err(|_| StoreError::Other("the store's thread has stopped".into()))?;
        outcome.map_err(|fault| fault.at(&self.path))
    }

    async fn transaction<T: Send + 'static>(
        &self,
        behaviour: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(move |db| {
            let tx = db.transaction_with_behavior(behaviour)?;
            let outcome = work(&tx)?;
            tx.commit()?;
            Ok(outcome)
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.transaction(TransactionBehavior::Deferred, work).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let path = Arc::clone(&self.path);
        let checked = move |db: &Connection| {
            // A later release may have migrated the file since it was opened.
            open::version(db, &path.display().to_string())?;
            work(db)
        };
        self.transaction(TransactionBehavior::Immediate, checked).await
    }

    async fn put_fact(
        &self,
        statement: &'static str,
        key: &str,
        value: &str,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        let (key, value) = (key.to_owned(), value.to_owned());
        self.write(move |db| {
            db.prepare_cached(upkeep::FORGET_EXPIRED_FACTS)?.execute([now()])?;
            let expires = millis(super::expiry(lifetime));
            Ok(db.prepare_cached(statement)?.execute(params![key, value, expires])? > 0)
        })
        .await
    }

    /// Says how many entries went.
    async fn remove(&self, removal: Removal) -> Result<usize, StoreError> {
        let removed = self.write(move |db| {
            let argument: &dyn rusqlite::ToSql = match &removal.argument {
                Argument::Name(name) => name,
                Argument::Cutoff(cutoff) => cutoff,
            };
            let count = || db.query_row(&upkeep::count(), [], |row| row.get::<_, u32>(0));
            let before = count()?;
            if let Some(statement) = removal.of_conversations {
                db.execute(statement, [argument])?;
            }
            let lookups: HashSet<String> = db
                .prepare(removal.of_folds)?
                .query_map([argument], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            for lookup in lookups.iter().filter(|_| removal.takes_summaries) {
                db.execute(upkeep::FORGET_FACTS_WITH_PREFIX, [super::summaries_prefix(lookup)])?;
            }
            db.execute(upkeep::FORGET_EXPIRED_FACTS, [now()])?;
            db.execute_batch(upkeep::SWEEP)?;
            Ok((before - count()?) as usize)
        });
        let removed = removed.await?;
        // Forgotten text must also leave the file's free pages and its log.
        self.run(|db| {
            db.prepare("PRAGMA incremental_vacuum")?
                .query_map([], |_| Ok(()))?
                .collect::<Result<(), _>>()?;
            Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
        })
        .await?;
        Ok(removed)
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn secret(&self) -> Result<[u8; 32], StoreError> {
        self.read(|db| Ok(db.query_row("SELECT bytes FROM secret", [], |row| row.get(0))?)).await
    }

    async fn conversation(&self, name: &str) -> Result<Option<Conversation>, StoreError> {
        let name = name.to_owned();
        self.read(move |db| conversations::conversation(db, &name)).await
    }

    async fn checkpoints(
        &self,
        name: &str,
        from: usize,
        count: usize,
    ) -> Result<Vec<Mark>, StoreError> {
        let name = name.to_owned();
        self.read(move |db| conversations::checkpoints(db, &name, from, count)).await
    }

    async fn update(&self, update: Update) -> Result<(), StoreError> {
        self.write(move |db| conversations::update(db, &update)).await
    }

    async fn messages(
        &self,
        tip: Tip,
        from: usize,
        bytes: usize,
    ) -> Result<Vec<String>, StoreError> {
        self.read(move |db| chains::messages(db, tip, from, bytes)).await
    }

    async fn fold(&self, handle: &str) -> Result<Option<StoredFold>, StoreError> {
        let handle = handle.to_owned();
        self.read(move |db| chains::fold(db, &handle)).await
    }

    async fn add_fold(
        &self,
        fold: StoredFold,
        messages: Vec<StoredMessage>,
    ) -> Result<StoredFold, StoreError> {
        self.write(move |db| {
            if let Some(winner) = chains::fold(db, &fold.handle)? {
                return Ok(winner);
            }
            chains::add_messages(db, &messages)?;
            chains::put_fold(db, &fold).map(|()| fold)
        })
        .await
    }

    async fn find_fold(&self, query: &FoldQuery) -> Result<Found, StoreError> {
        let query = query.clone();
        self.read(move |db| {
            let handle = chains::find_fold(db, &query.lookup, &query.tips)?;
            let fold = query.lacks(handle.as_deref()).map(|handle| chains::fold(db, handle));
            let facts = query.facts.iter().map(|key| fact(db, key)).collect::<Result<_, _>>()?;
            Ok(Found { fold: fold.transpose()?.flatten(), handle, facts })
        })
        .await
    }

    async fn fact(&self, key: &str) -> Result<Option<String>, StoreError> {
        let key = key.to_owned();
        self.read(move |db| fact(db, &key)).await
    }

    async fn set_fact(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.put_fact("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", key, value, lifetime)
            .await
            .map(drop)
    }

    async fn claim(&self, key: &str, value: &str, lifetime: Duration) -> Result<bool, StoreError> {
        self.put_fact("INSERT OR IGNORE INTO facts VALUES (?, ?, ?)", key, value, lifetime).await
    }

    async fn list(&self) -> Result<Vec<Listing>, StoreError> {
        self.read(list).await
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        Ok(self.remove(Removal::forget(name)).await? > 0)
    }

    async fn prune(&self, cutoff: SystemTime) -> Result<usize, StoreError> {
        self.remove(Removal::prune(cutoff)).await
    }

    async fn prune_expired(&self) -> Result<usize, StoreError> {
        let is_due = self.write(|db| {
            db.execute(upkeep::FORGET_EXPIRED_FACTS, [now()])?;
            Ok(db.prepare(upkeep::FIND_EXPIRED_FOLD)?.exists([now()])?)
        });
        if is_due.await? { self.remove(Removal::expired()).await } else { Ok(0) }
    }
}

fn fact(db: &Connection, key: &str) -> Result<Option<String>, Fault> {
    let mut query = db.prepare_cached("SELECT value FROM facts WHERE key = ?1 AND expires > ?2")?;
    Ok(query.query_row(params![key, now()], |row| row.get(0)).optional()?)
}

fn list(db: &Connection) -> Result<Vec<Listing>, Fault> {
    let read = |row: &Row| {
        let (name, len, fold, updated): (String, i64, _, i64) = row.try_into()?;
        Ok(Listing::new(name, len as usize, fold, upkeep::time(updated)))
    };
    Ok(db.prepare(upkeep::LIST)?.query_map([], read)?.collect::<Result<_, _>>()?)
}

fn tip_at(row: &Row) -> rusqlite::Result<Tip> {
    Ok(Tip { id: MessageId::from_bytes(row.get("tip")?), len: row.get::<_, u32>("len")? as usize })
}

impl Fault {
    fn at(self, path: &Path) -> StoreError {
        let place = path.display();
        match self {
            Self::Store(error) => error,
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => StoreError::Full(place.to_string()),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                    StoreError::Damaged(format!(
                        "{place} is damaged or not a ctxfold store, and was left as it is: {error}"
                    ))
                }
                Some(ErrorCode::SystemIoFailure) => {
                    StoreError::Other(format!("{place}: {error}; is the disk full?"))
                }
                Some(_) => StoreError::Other(format!("{place}: {error}")),
            },
        }
    }
}

impl Drop for Worker {
    /// Waits for the writes in the queue, and for SQLite to close the file.
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}
