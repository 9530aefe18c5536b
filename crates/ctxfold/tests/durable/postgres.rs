//! What only the PostgreSQL store has: its schema and its pool. `CTXFOLD_TEST_POSTGRES` is the URL,
//! with no path, of a server where the tests may make databases.

use std::time::Duration;

use ctxfold::store::{MessageId, StoredFold, StoredMessage, Tip};
use ctxfold::{Format, Message, PostgresStore, Store, StoreError};
use futures_util::future::join_all;
use tokio_postgres::{Client, NoTls};

pub(crate) async fn client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn tables(client: &Client) -> Vec<String> {
    let query = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'ctxfold'";
    client.query_scalar(query, &[]).await.unwrap()
}

/// The URL of an empty database, whose defaults are not the usual ones.
pub(crate) async fn new_database() -> String {
    let server = std::env::var("CTXFOLD_TEST_POSTGRES").expect("a server's URL");
    let name = format!("test_{}", getrandom::u64().unwrap());
    let admin = client(&format!("{server}/postgres")).await;
    for statement in [
        format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"),
        format!("ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'"),
    ] {
        admin.batch_execute(&statement).await.unwrap();
    }
    format!("{server}/{name}")
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn those_that_start_together_make_one_store_and_a_reader_makes_none() {
    let url = new_database().await;
    assert!(PostgresStore::connect_existing(&url).await.unwrap().is_none());
    assert_eq!(tables(&client(&url).await).await, [""; 0]);
    let stores = join_all((0..8).map(|_| PostgresStore::connect(&url))).await;
    let reader = PostgresStore::connect_existing(&url).await.unwrap().unwrap();
    for store in stores {
        assert_eq!(store.unwrap().secret().await, reader.secret().await);
    }
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn a_newer_schema_is_refused_untouched_even_by_a_store_that_is_open() {
    let url = new_database().await;
    let (store, admin) = (PostgresStore::connect(&url).await.unwrap(), client(&url).await);
    admin.batch_execute("UPDATE ctxfold.store SET version = 99").await.unwrap();
    let errors = [
        PostgresStore::connect(&url).await.err(),
        store.forget("a").await.err(),
        store.claim("k", "", Duration::MAX).await.err(),
    ];
    for error in errors {
        assert!(matches!(error, Some(StoreError::Newer { found: 99, known: 3, .. })), "{error:?}");
    }
    let versions = admin.query_scalar::<i64, _>("SELECT version FROM ctxfold.store", &[]).await;
    assert_eq!(versions.unwrap(), [99]);
    assert!(admin.query("SELECT * FROM ctxfold.facts", &[]).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn other_programs_tables_are_left_alone() {
    let url = new_database().await;
    let admin = client(&url).await;
    let theirs = "CREATE TABLE settings AS SELECT 'theirs' AS name;
                  CREATE SCHEMA ctxfold; CREATE TABLE ctxfold.notes ()";
    admin.batch_execute(theirs).await.unwrap();
    assert!(matches!(PostgresStore::connect(&url).await, Err(StoreError::Damaged(_))));
    assert_eq!(tables(&admin).await, ["notes"]);

    admin.batch_execute("DROP TABLE ctxfold.notes").await.unwrap();
    PostgresStore::connect(&url).await.unwrap().forget("a").await.unwrap();
    assert_eq!(admin.query("SELECT * FROM settings", &[]).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn blocked_or_abandoned_writes_hold_up_no_read_and_leave_nothing() {
    let url = new_database().await;
    let store = PostgresStore::connect(&format!("{url}?pool_size=2")).await.unwrap();
    let write = async |name: &str| {
        let root = Tip { id: MessageId::root("", Format::Chat), len: 0 };
        let message = Message::user(Format::Chat, name);
        let link = StoredMessage::new(root, root.id.then(&message), message);
        let fold = StoredFold::new(name, link.tip, Format::Chat, "");
        store.add_fold(fold, vec![link]).await.unwrap();
    };
    let admin = client(&url).await;
    admin.batch_execute("BEGIN; LOCK ctxfold.messages").await.unwrap();
    let read = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        store.fact("k").await
    };
    tokio::select! {
        _ = join_all(["a", "b", "c"].map(write)) => panic!("the table is locked"),
        fact = read => assert_eq!(fact, Ok(None)),
    }
    assert_eq!(join_all([store.fact("k"), store.fact("k")]).await, [Ok(None), Ok(None)]);

    admin.batch_execute("COMMIT").await.unwrap();
    write("d").await;
    assert_eq!(admin.query("SELECT * FROM ctxfold.folds", &[]).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn a_store_that_was_replaced_is_not_written_and_cannot_have_two_secrets() {
    let url = new_database().await;
    let (store, admin) = (PostgresStore::connect(&url).await.unwrap(), client(&url).await);
    let restore = "INSERT INTO ctxfold.store VALUES (2, sha256('restored'))";
    assert!(admin.batch_execute(restore).await.is_err());
    admin.batch_execute(&format!("DELETE FROM ctxfold.store; {restore}")).await.unwrap();
    assert!(store.forget("a").await.unwrap_err().to_string().contains("restart ctxfold"));
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn a_connection_that_is_read_only_is_replaced() {
    let url = new_database().await;
    PostgresStore::connect(&url).await.unwrap();
    let (admin, name) = (client(&url).await, url.rsplit('/').next().unwrap());
    let set = async |on| {
        let statement = format!("ALTER DATABASE {name} SET default_transaction_read_only = {on}");
        admin.batch_execute(&statement).await.unwrap();
    };
    set(true).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    set(false).await;
    assert!(store.set_fact("k", "", Duration::MAX).await.is_err());
    assert_eq!(store.set_fact("k", "", Duration::MAX).await, Ok(()));
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn a_claim_that_waits_for_its_rival_loses_without_an_error() {
    let url = new_database().await;
    let (store, rival) = (PostgresStore::connect(&url).await.unwrap(), client(&url).await);
    rival.batch_execute("BEGIN; INSERT INTO ctxfold.facts VALUES ('k', '', 9e15)").await.unwrap();
    let commit = async {
        let waiting = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))";
        while rival.query(waiting, &[]).await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        rival.batch_execute("COMMIT").await.unwrap();
    };
    assert_eq!(tokio::join!(store.claim("k", "", Duration::MAX), commit).0, Ok(false));
}

#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn a_migration_does_not_queue_behind_a_backup() {
    let url = new_database().await;
    let admin = client(&url).await;
    let first_format = include_str!("../../src/store/postgres/schema.sql");
    let made = format!(
        "CREATE SCHEMA ctxfold; SET search_path = ctxfold; {first_format}
         INSERT INTO store VALUES (1, sha256(''))"
    );
    admin.batch_execute(&made).await.unwrap();
    admin.batch_execute("BEGIN; SELECT * FROM folds").await.unwrap();
    let refusal = PostgresStore::connect(&url).await.unwrap_err().to_string();
    assert!(refusal.contains("lock timeout"), "{refusal}");
    admin.batch_execute("COMMIT").await.unwrap();
    PostgresStore::connect(&url).await.unwrap();
}
