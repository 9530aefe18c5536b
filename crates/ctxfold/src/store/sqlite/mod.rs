//! The default store: one SQLite file, which several processes may share.

mod chains;
mod connections;
mod conversations;
mod entries;
mod open;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params};

use self::connections::{Connections, Queue};
use super::sql::{millis, now};
use super::{
    Conversation, FoldQuery, Found, Listing, Mark, MessageId, ProxyFold, Removal, Store,
    StoreError, StoredFold, StoredMessage, Tip, Update, sql,
};
use crate::Format;

/// How long a sweep waits for other programs to stop reading what it removed.
const ERASE_PATIENCE: Duration = Duration::from_secs(5);

/// A [`Store`] in a SQLite file that only its owner can read. Its clones share their connections.
#[derive(Clone)]
pub struct SqliteStore {
    path: Arc<Path>,
    connections: Arc<Connections>,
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
        let connections = Connections::open(path).map_err(|fault| fault.at(path))?;
        Ok(Self { path: path.into(), connections: Arc::new(connections) })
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
        queue: Queue,
        work: impl FnOnce(&mut Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.connections.run(queue, work).await.map_err(|fault| fault.at(&self.path))
    }

    /// A read that waits for no write.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(Queue::Reads, |db| in_transaction(db, TransactionBehavior::Deferred, work)).await
    }

    /// A read that sees every earlier write, even one whose caller has stopped waiting for it.
    async fn read_after_writes<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(Queue::Writes, |db| in_transaction(db, TransactionBehavior::Deferred, work)).await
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
        self.run(Queue::Writes, |db| in_transaction(db, TransactionBehavior::Immediate, checked))
            .await
    }

    /// One of many writes in a row. SQLite has no queue for its lock, so other processes get it only
    /// if it is left free for a while.
    async fn write_and_pause<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let started = Instant::now();
        let outcome = self.write(work).await?;
        self.pause(started.elapsed().min(sql::SWEEP_SLICE)).await.map(|()| outcome)
    }

    /// It uses no timer, since a store works without a runtime.
    async fn pause(&self, time: Duration) -> Result<(), StoreError> {
        self.run(Queue::Writes, move |_| {
            std::thread::sleep(time);
            Ok(())
        })
        .await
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
            db.prepare_cached("DELETE FROM facts WHERE expires <= $1")?.execute([now()])?;
            let expires = millis(super::expiry(lifetime));
            Ok(db.prepare_cached(statement)?.execute(params![key, value, expires])? > 0)
        })
        .await
    }

    /// Removed text stays in the write-ahead log, and in the file, until the log is emptied.
    async fn erase(&self) -> Result<(), StoreError> {
        while self.write_and_pause(entries::shrink_file).await? {}
        let started = Instant::now();
        while !self.run(Queue::Writes, |db| entries::empty_log(db)).await? {
            if started.elapsed() > ERASE_PATIENCE {
                return Err(StoreError::NotErased(self.path.display().to_string()));
            }
            self.pause(sql::SWEEP_SLICE).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn secret(&self) -> Result<[u8; 32], StoreError> {
        self.read(open::secret).await
    }

    async fn conversation(&self, name: &str) -> Result<Option<Conversation>, StoreError> {
        let name = name.to_owned();
        self.read_after_writes(move |db| conversations::conversation(db, &name)).await
    }

    async fn checkpoints(
        &self,
        name: &str,
        from: usize,
        count: usize,
    ) -> Result<Vec<Mark>, StoreError> {
        let name = name.to_owned();
        self.read_after_writes(move |db| conversations::checkpoints(db, &name, from, count)).await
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

    async fn facts(&self, prefix: &str) -> Result<Vec<(String, String)>, StoreError> {
        let prefix = prefix.to_owned();
        self.read(move |db| {
            let mut query = db.prepare(sql::LIST_FACTS)?;
            let rows = query.query_map(params![prefix, now()], |row| row.try_into())?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn set_fact(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.put_fact("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", key, value, lifetime)
            .await
            .map(drop)
    }

    async fn claim(&self, key: &str, value: &str, lifetime: Duration) -> Result<bool, StoreError> {
        self.put_fact("INSERT OR IGNORE INTO facts VALUES (?, ?, ?)", key, value, lifetime).await
    }

    async fn renew_fold(
        &self,
        handle: &str,
        expires: Option<SystemTime>,
    ) -> Result<(), StoreError> {
        let handle = handle.to_owned();
        self.write(move |db| {
            let renew = format!("UPDATE folds {}", sql::RENEWAL);
            db.execute(&renew, params![now(), expires.map(millis), handle])?;
            Ok(())
        })
        .await
    }

    async fn named(&self) -> Result<Vec<Listing>, StoreError> {
        self.read(entries::named).await
    }

    async fn proxy_folds(&self) -> Result<Vec<ProxyFold>, StoreError> {
        self.read(entries::proxy_folds).await
    }

    async fn remove(&self, removal: Removal) -> Result<usize, StoreError> {
        self.write_and_pause(move |db| entries::remove(db, &removal)).await
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.write(|db| Ok(db.execute(sql::REMOVE_DEAD_FACTS, [now()])?)).await?;
        let mut loose = self.read(entries::loose_branches).await?;
        while !loose.is_empty() {
            loose = self.write_and_pause(|db| entries::trim(db, loose)).await?;
        }
        self.erase().await
    }
}

fn in_transaction<T>(
    db: &mut Connection,
    behaviour: TransactionBehavior,
    work: impl FnOnce(&Connection) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let tx = db.transaction_with_behavior(behaviour)?;
    let outcome = work(&tx)?;
    tx.commit()?;
    Ok(outcome)
}

fn fact(db: &Connection, key: &str) -> Result<Option<String>, Fault> {
    let mut query = db.prepare_cached("SELECT value FROM facts WHERE key = ?1 AND expires > ?2")?;
    Ok(query.query_row(params![key, now()], |row| row.get(0)).optional()?)
}

fn format_at(row: &Row) -> rusqlite::Result<Format> {
    row.get_ref("format")?.as_str()?.parse().map_err(|_| rusqlite::Error::InvalidQuery)
}

fn tip_at(row: &Row) -> rusqlite::Result<Tip> {
    Ok(Tip { id: MessageId::from_bytes(row.get("tip")?), len: row.get::<_, u32>("len")? as usize })
}

impl Fault {
    fn is_read_only(&self) -> bool {
        matches!(self, Self::Sqlite(error) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly))
    }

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

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}
