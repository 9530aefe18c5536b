//! `fixtures/store-v1.db` was written in the first format, and stands for users' stores.
//!
//! NEVER REGENERATE IT, nor change what these tests expect to read from it. If they fail, the code
//! has stopped reading those stores. A format that encodes anything anew gets a fixture beside it.

use std::fmt::Write;
use std::sync::Arc;

use ctxfold::store::FoldQuery;
use ctxfold::{Context, Format, Recall, SqliteStore, Store};
use tempfile::TempDir;

use crate::scene::{RULE, SUMMARY, options, summarising, talk};

const NAMED: [(&str, Format); 3] =
    [("chat", Format::Chat), ("anthropic", Format::Anthropic), ("responses", Format::Responses)];

fn folder_with_copy() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("store.db"), include_bytes!("../fixtures/store-v1.db"))
        .unwrap();
    folder
}

fn copy() -> (Arc<dyn Store>, TempDir) {
    let folder = folder_with_copy();
    (Arc::new(SqliteStore::open(folder.path().join("store.db")).unwrap()), folder)
}

/// Every message, then what the context shows of them.
async fn describe(context: &Context) -> String {
    let mut text = format!("== {} {:?}\n", context.name(), context.pinned());
    for number in 1..=context.len() {
        let message = context.recall().message(number).await.unwrap();
        writeln!(text, "{number} {}", message.json()).unwrap();
    }
    writeln!(text, "-- view, reported as {}", context.token_count()).unwrap();
    context.view().iter().for_each(|message| writeln!(text, "{}", message.json()).unwrap());
    text
}

#[tokio::test]
async fn the_first_format_reads_as_it_was_written() {
    let (store, _folder) = copy();
    assert_reads_as_written(store).await;
}

/// The same rows, in PostgreSQL's first schema.
#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn postgres_in_the_first_format_is_migrated_once_by_those_that_start_together() {
    use rusqlite::types::ValueRef;
    let (url, folder) = (crate::postgres::new_database().await, folder_with_copy());
    let file = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    let mut script = String::from("CREATE SCHEMA ctxfold; SET search_path = ctxfold;");
    script += include_str!("../../src/store/postgres/schema.sql");
    let literal = |value: ValueRef| match value {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            format!("'\\x{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
        }
        ValueRef::Integer(number) => number.to_string(),
        _ => "NULL".into(),
    };
    for table in
        ["store", "branches", "messages", "conversations", "settings", "marks", "folds", "facts"]
    {
        let source = if table == "store" { "(SELECT 1, bytes FROM secret)" } else { table };
        let mut query = file.prepare(&format!("SELECT * FROM {source}")).unwrap();
        let (columns, mut rows) = (query.column_count(), query.query([]).unwrap());
        while let Some(row) = rows.next().unwrap() {
            let values =
                Vec::from_iter((0..columns).map(|at| literal(row.get_ref_unwrap(at)))).join(",");
            write!(script, "INSERT INTO {table} OVERRIDING SYSTEM VALUE VALUES ({values});")
                .unwrap();
        }
    }
    crate::postgres::client(&url).await.batch_execute(&script).await.unwrap();
    let opening = (0..4).map(|_| ctxfold::PostgresStore::connect(&url));
    for store in futures_util::future::join_all(opening).await {
        assert_reads_as_written(Arc::new(store.unwrap())).await;
    }
}

async fn assert_reads_as_written(store: Arc<dyn Store>) {
    let mut text = String::new();
    let mut listed = store.list().await.unwrap();
    listed.sort_by(|a, b| a.name.cmp(&b.name));
    for entry in listed {
        writeln!(text, "{} {} {:?}", entry.name, entry.messages, entry.fold).unwrap();
    }
    for (name, format) in NAMED.into_iter().chain([("chat~4", Format::Chat)]) {
        text += &describe(&Context::open(store.clone(), name, format).await.unwrap()).await;
    }
    let recorded = include_str!("../fixtures/store-v1.txt");
    assert_eq!(text.lines().collect::<Vec<_>>(), recorded.lines().collect::<Vec<_>>());

    let fold = store.fold("proxyfold0000001").await.unwrap().unwrap();
    assert_eq!((&*fold.scope, fold.generation, fold.tip.len), ("a scope", 1, 6));
    let found = store.find_fold(&FoldQuery::new("a lookup", [fold.tip.id])).await.unwrap();
    assert_eq!(found.fold.as_ref(), Some(&fold));
    assert!(
        ctxfold::Fold::from_stored(fold.format, &fold.data).unwrap().text().contains("Question 0")
    );
    assert_eq!(store.fact("a fact").await, Ok(Some("its value".into())));
    let recall = Recall::of_handle(store, &fold.handle).await.unwrap();
    assert_eq!(
        recall.message(5).await.unwrap().json(),
        r#"{"role":"user","content":"Question 2"}"#
    );
}

#[tokio::test]
async fn its_conversations_can_go_on_and_go_back() {
    let (store, _folder) = copy();
    for (name, format) in NAMED {
        let mut context = Context::open(store.clone(), name, format).await.unwrap();
        let fold = context.fold().unwrap().clone();
        assert_eq!((&*fold.summary().unwrap().text, fold.clipped().len()), (SUMMARY, 1));
        talk(&mut context, 0..20).await;
        context.compact(&summarising(), &options(3000)).await.unwrap();
        assert!(context.fold().unwrap().text().contains(RULE));
        context.undo_compaction().await.unwrap();
        assert_eq!(context.fold(), Some(&fold));
        context.revert(0).await.unwrap();
        assert_eq!((context.len(), context.fold(), context.token_count()), (4, None, 120));
    }
}
