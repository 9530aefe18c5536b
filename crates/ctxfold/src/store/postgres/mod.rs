//! The store that replicas share: the schema `ctxfold` of a PostgreSQL database.

mod chains;
mod connection;
mod conversations;
mod entries;
mod fault;
mod schema;
mod tls;
mod url;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use deadpool_postgres::{Hook, Manager, ManagerConfig, Pool, RecyclingMethod, Runtime};
use tokio::sync::Semaphore;
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::url::postgres_place;

use self::connection::{Db, MAX_TRIES};
use self::fault::{Fault, describe};
use self::schema::VERSION;
use self::url::Address;
use super::sql::{millis, now};
use super::{
    Conversation, FoldQuery, Found, Listing, Mark, ProxyFold, Removal, Store, StoreError,
    StoredFold, StoredMessage, Tip, Update, sql,
};

/// A [`Store`] in PostgreSQL, for many processes on many machines. Its clones share one pool.
#[derive(Clone)]
pub struct PostgresStore {
    pool: Pool,
    /// Writers wait for a sweep. They get half of the pool, so that readers need not wait too.
    writers: Arc<Semaphore>,
    secret: [u8; 32],
    place: Arc<str>,
}

impl PostgresStore {
    /// Connects to a `postgres://` URL, and creates or migrates the store there if need be. The URL
    /// is libpq's, and `pool_size` in it sets the most connections, which is 8 by default.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let store = Self::unconnected(url)?;
        let found = store.run(async |db| schema::find(&db).await).await?;
        store.up_to_date(found).await
    }

    /// [`PostgresStore::connect`], but `None` if the database has no store.
    pub async fn connect_existing(url: &str) -> Result<Option<Self>, StoreError> {
        let store = Self::unconnected(url)?;
        match store.run(async |db| schema::find(&db).await).await? {
            None => Ok(None),
            found => store.up_to_date(found).await.map(Some),
        }
    }

    fn unconnected(url: &str) -> Result<Self, StoreError> {
        let Address { config, tls, pool_size, place } = Address::parse(url)?;
        // The driver's own timeout is for each host, and does not cover the handshake.
        let hosts = config.get_hosts().len() as u32;
        let timeout = config.get_connect_timeout().map(|each| each.saturating_mul(hosts + 1));
        // A check of the connection at each use would be a second round trip.
        let unchecked = ManagerConfig { recycling_method: RecyclingMethod::Fast };
        let manager = Manager::from_config(config, MakeRustlsConnect::new(tls), unchecked);
        let pool = Pool::builder(manager).max_size(pool_size).create_timeout(timeout);
        // A backend that waits for a lock does not otherwise notice that we have given up on it,
        // and the pool would open one after another. Servers before 14 refuse the setting.
        let pool = pool.post_create(Hook::async_fn(|client, _| {
            Box::pin(async move {
                let _ = client.batch_execute("SET client_connection_check_interval = 1000").await;
                Ok(())
            })
        }));
        let pool = pool.runtime(Runtime::Tokio1).build();
        Ok(Self {
            pool: pool.map_err(|why| StoreError::Other(format!("{place}: {why}")))?,
            writers: Arc::new(Semaphore::new(pool_size / 2)),
            secret: [0; 32],
            place: place.into(),
        })
    }

    async fn up_to_date(self, found: Option<schema::Header>) -> Result<Self, StoreError> {
        let secret = self.run(async |db| schema::bring_up_to_date(&db, found).await).await?;
        Ok(Self { secret, ..self })
    }

    async fn run<T, F>(&self, work: impl FnOnce(Arc<Db>) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let outcome = async { work(Arc::new(Db::from(&self.pool).await?)).await };
        outcome.await.map_err(|fault| fault.at(&self.place))
    }

    /// Runs `work` in a transaction that holds `lock`, and again if it loses a race.
    async fn write<T, F>(&self, lock: &str, work: impl Fn(Arc<Db>) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let _turn = self.writers.acquire().await;
        self.run(|db| async move {
            let mut tries = 1;
            loop {
                db.begin(lock).await?;
                schema::header(&db).await?.check(&self.secret)?;
                match db.end(work(Arc::clone(&db)).await).await {
                    Err(fault) if fault.is_race() && tries < MAX_TRIES => tries += 1,
                    outcome => return outcome,
                }
            }
        })
        .await
    }

    /// Keeps a fact, in place of an older one only if that meets `condition`. True if it did.
    async fn put_fact(
        &self,
        key: &str,
        value: &str,
        lifetime: Duration,
        condition: &str,
    ) -> Result<bool, StoreError> {
        let put = format!(
            "WITH put AS (
                 INSERT INTO ctxfold.facts
                 SELECT $1, $2, $3 FROM ctxfold.store WHERE version = {VERSION} AND secret = $5
                 ON CONFLICT (key) DO UPDATE SET (value, expires) = ($2, $3) WHERE {condition}
                 RETURNING 1
             )
             SELECT *, EXISTS (SELECT FROM put) AS is_put FROM ctxfold.store"
        );
        self.run(|db| async move {
            let (key, value, expires) =
                (key.as_bytes(), value.as_bytes(), millis(super::expiry(lifetime)));
            let row = db.row(&put, &[&key, &value, &expires, &now(), &&self.secret[..]]).await?;
            schema::header_at(row.as_ref())?.check(&self.secret)?;
            Ok(row.map_or(Ok(false), |row| row.try_get("is_put"))?)
        })
        .await
    }

    /// Runs `work` in a transaction that takes no lock.
    async fn read<T, F>(&self, work: impl FnOnce(Arc<Db>) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        self.run(|db| async move {
            // Compiling these statements would take the server longer than running them.
            db.begin("SET LOCAL jit = off").await?;
            db.end(work(Arc::clone(&db)).await).await
        })
        .await
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn secret(&self) -> Result<[u8; 32], StoreError> {
        Ok(self.secret)
    }

    async fn conversation(&self, name: &str) -> Result<Option<Conversation>, StoreError> {
        self.run(|db| async move { conversations::conversation(&db, name).await }).await
    }

    async fn checkpoints(
        &self,
        name: &str,
        from: usize,
        count: usize,
    ) -> Result<Vec<Mark>, StoreError> {
        self.run(|db| async move { conversations::checkpoints(&db, name, from, count).await }).await
    }

    async fn update(&self, update: Update) -> Result<(), StoreError> {
        let update = &update;
        self.write(schema::SHARED, |db| async move { conversations::update(&db, update).await })
            .await
    }

    async fn messages(
        &self,
        tip: Tip,
        from: usize,
        bytes: usize,
    ) -> Result<Vec<String>, StoreError> {
        self.run(|db| async move { chains::messages(&db, tip, from, bytes).await }).await
    }

    async fn fold(&self, handle: &str) -> Result<Option<StoredFold>, StoreError> {
        self.run(|db| async move { chains::fold(&db, handle).await }).await
    }

    async fn add_fold(
        &self,
        fold: StoredFold,
        messages: Vec<StoredMessage>,
    ) -> Result<StoredFold, StoreError> {
        let (own, messages) = (&fold, &messages);
        let earlier = self.write(schema::SHARED, |db| async move {
            let earlier = chains::fold(&db, &own.handle).await?;
            if earlier.is_none() {
                // The fold goes first, so that a loser learns of it before it sends its messages.
                chains::insert_fold(&db, own).await?;
                chains::add_messages(&db, messages).await?;
            }
            Ok(earlier)
        });
        Ok(earlier.await?.unwrap_or(fold))
    }

    async fn find_fold(&self, query: &FoldQuery) -> Result<Found, StoreError> {
        self.run(|db| async move { chains::find_fold(&db, query).await }).await
    }

    async fn fact(&self, key: &str) -> Result<Option<String>, StoreError> {
        let query = FoldQuery { facts: vec![key.into()], ..FoldQuery::default() };
        Ok(self.find_fold(&query).await?.facts.pop().flatten())
    }

    async fn facts(&self, prefix: &str) -> Result<Vec<(String, String)>, StoreError> {
        self.read(|db| async move { entries::facts(&db, prefix).await }).await
    }

    async fn set_fact(&self, key: &str, value: &str, lifetime: Duration) -> Result<(), StoreError> {
        self.put_fact(key, value, lifetime, "true").await.map(drop)
    }

    async fn claim(&self, key: &str, value: &str, lifetime: Duration) -> Result<bool, StoreError> {
        self.put_fact(key, value, lifetime, "facts.expires <= $4").await
    }

    async fn renew_fold(
        &self,
        handle: &str,
        expires: Option<SystemTime>,
    ) -> Result<(), StoreError> {
        // One statement, so that it waits for no turn behind the writers of new folds.
        let renew = format!(
            "UPDATE ctxfold.folds {} AND EXISTS
                 (SELECT FROM ctxfold.store WHERE version = {VERSION} AND secret = $4)",
            sql::RENEWAL
        );
        self.run(|db| async move {
            let (handle, expires) = (handle.as_bytes(), expires.map(millis));
            db.rows(&renew, &[&now(), &expires, &handle, &&self.secret[..]]).await.map(drop)
        })
        .await
    }

    async fn named(&self) -> Result<Vec<Listing>, StoreError> {
        self.read(|db| async move { entries::named(&db).await }).await
    }

    async fn proxy_folds(&self) -> Result<Vec<ProxyFold>, StoreError> {
        self.read(|db| async move { entries::proxy_folds(&db).await }).await
    }

    async fn remove(&self, removal: Removal) -> Result<usize, StoreError> {
        let removal = &removal;
        let lock = if removal.is_of_conversations() { schema::ALONE } else { schema::SHARED };
        self.write(lock, |db| async move { entries::remove(&db, removal).await }).await
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.write(schema::SHARED, |db| async move { entries::remove_expired_facts(&db).await })
            .await?;
        let mut loose = self.read(|db| async move { entries::loose_branches(&db).await }).await?;
        // The lock goes to those that wait for it in their order, so writers get in between slices.
        while !loose.is_empty() {
            let left = &loose;
            let slice = |db: Arc<Db>| async move { entries::trim(&db, left.clone()).await };
            loose = self.write(schema::ALONE, slice).await?;
        }
        Ok(())
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.place).finish()
    }
}
