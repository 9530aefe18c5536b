//! A connection from the pool. Each statement is one round trip, and needs no state in the session.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use deadpool_postgres::{Object, Pool};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::Fault;
use crate::Format;
use crate::store::{MessageId, Tip};

/// Each lost race is another writer's success, so a few tries are enough.
pub(super) const MAX_TRIES: usize = 10;

/// If it is dropped in the middle of something, it is closed, which also rolls back. In the pool it
/// would make the next caller wait for whatever this one gave up on.
pub(super) struct Db {
    client: Option<Object>,
    is_waiting: AtomicBool,
    is_in_transaction: AtomicBool,
    /// After a failover, only a new connection finds the server that takes writes.
    is_read_only: AtomicBool,
}

/// A value that knows its SQL type, so that the server need not be asked for it first.
pub(super) trait Parameter: Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! parameters {
    ($($rust:ty: $sql:ident),*) => {
        $(impl Parameter for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        })*
    };
}

parameters!(&[u8]: BYTEA, Option<&[u8]>: BYTEA, Vec<&[u8]>: BYTEA_ARRAY);
parameters!(i64: INT8, Option<i64>: INT8, Vec<i64>: INT8_ARRAY);

impl Db {
    pub(super) async fn from(pool: &Pool) -> Result<Self, Fault> {
        let client = Some(pool.get().await?);
        let [is_waiting, is_in_transaction, is_read_only] = Default::default();
        Ok(Self { client, is_waiting, is_in_transaction, is_read_only })
    }

    pub(super) async fn rows(
        &self,
        statement: &str,
        parameters: &[&dyn Parameter],
    ) -> Result<Vec<Row>, Fault> {
        let typed: Vec<_> = parameters.iter().map(|parameter| parameter.typed()).collect();
        // On its own, a statement has the database's default isolation, at which it can lose a race.
        let mut tries = if self.is_in_transaction.load(Relaxed) { MAX_TRIES } else { 1 };
        loop {
            match self.wait(self.client().query_typed(statement, &typed)).await {
                Err(fault) if fault.is_race() && tries < MAX_TRIES => tries += 1,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn row(
        &self,
        statement: &str,
        parameters: &[&dyn Parameter],
    ) -> Result<Option<Row>, Fault> {
        Ok(self.rows(statement, parameters).await?.pop())
    }

    pub(super) async fn script(&self, statements: &str) -> Result<(), Fault> {
        self.wait(self.client().batch_execute(statements)).await
    }

    /// Within it, tables need no schema before their names. The timeout frees the locks of a
    /// process that froze.
    pub(super) async fn begin(&self, first: &str) -> Result<(), Fault> {
        self.is_in_transaction.store(true, Relaxed);
        let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = ctxfold;
                     SET LOCAL idle_in_transaction_session_timeout = '30s'";
        self.script(&format!("{begin}; {first}")).await
    }

    /// Commits a success, and rolls back a failure.
    pub(super) async fn end<T>(&self, outcome: Result<T, Fault>) -> Result<T, Fault> {
        let ended = self.script(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        self.is_in_transaction.store(ended.is_err(), Relaxed);
        outcome.and_then(|value| ended.map(|()| value))
    }

    async fn wait<T>(
        &self,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        self.is_waiting.store(true, Relaxed);
        let answer = answer.await;
        self.is_waiting.store(false, Relaxed);
        answer.map_err(Fault::from).inspect_err(|fault| {
            self.is_read_only.fetch_or(fault.is_read_only(), Relaxed);
        })
    }

    fn client(&self) -> &Object {
        self.client.as_ref().expect("only `drop` takes it")
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if *self.is_waiting.get_mut()
            || *self.is_in_transaction.get_mut()
            || *self.is_read_only.get_mut()
        {
            drop(self.client.take().map(Object::take));
        }
    }
}

pub(super) fn bytes(text: &Option<String>) -> Option<&[u8]> {
    text.as_deref().map(str::as_bytes)
}

pub(super) fn utf8(bytes: Vec<u8>) -> Result<String, Fault> {
    String::from_utf8(bytes).map_err(|_| Fault::Damaged("a text is not UTF-8"))
}

pub(super) fn text_at(row: &Row, column: &str) -> Result<String, Fault> {
    utf8(row.try_get(column)?)
}

pub(super) fn optional_text_at(row: &Row, column: &str) -> Result<Option<String>, Fault> {
    row.try_get::<_, Option<Vec<u8>>>(column)?.map(utf8).transpose()
}

pub(super) fn number_at<T: TryFrom<i64>>(row: &Row, column: &str) -> Result<T, Fault> {
    T::try_from(row.try_get(column)?).map_err(|_| Fault::Damaged("a number is out of range"))
}

pub(super) fn digest_at(row: &Row, column: &str) -> Result<[u8; 32], Fault> {
    let bytes: &[u8] = row.try_get(column)?;
    bytes.try_into().map_err(|_| Fault::Damaged("an id is not 32 bytes long"))
}

pub(super) fn tip_at(row: &Row) -> Result<Tip, Fault> {
    Ok(Tip { id: MessageId::from_bytes(digest_at(row, "tip")?), len: number_at(row, "len")? })
}

pub(super) fn format_at(row: &Row) -> Result<Format, Fault> {
    text_at(row, "format")?.parse().map_err(|_| Fault::Damaged("a fold's format is unknown"))
}
