//! `fixtures/store-v1.db` and `store-v2.db` were written by the releases of those formats, and stand
//! for users' stores.
//!
//! NEVER REGENERATE THEM, nor change what these tests expect to read from them. If they fail, the code
//! has stopped reading those stores. A format that encodes anything anew gets a fixture beside them.

use std::fmt::Write;
use std::sync::Arc;

use ctxfold::store::FoldQuery;
use ctxfold::{Context, Format, Recall, SqliteStore, Store};
use tempfile::TempDir;

use crate::scene::{RULE, SUMMARY, options, summarising, talk};

const NAMED: [(&str, Format); 3] =
    [("chat", Format::Chat), ("anthropic", Format::Anthropic), ("responses", Format::Responses)];

const FIXTURES: [&[u8]; 2] =
    [include_bytes!("../fixtures/store-v1.db"), include_bytes!("../fixtures/store-v2.db")];

fn folder_with_copy(version: usize) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("store.db"), FIXTURES[version - 1]).unwrap();
    folder
}

fn copy(version: usize) -> (Arc<dyn Store>, TempDir) {
    let folder = folder_with_copy(version);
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
    let (store, _folder) = copy(1);
    assert_reads_as_written(store).await;
}

#[tokio::test]
async fn the_second_format_opens_whole_and_loses_nothing_to_expiry() {
    let (store, _folder) = copy(2);
    assert_second_format_is_whole(store).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn postgres_in_the_first_format_is_migrated_once_by_those_that_start_together() {
    let url = postgres_copy(1).await;
    let opening = (0..4).map(|_| ctxfold::PostgresStore::connect(&url));
    for store in futures_util::future::join_all(opening).await {
        assert_reads_as_written(Arc::new(store.unwrap())).await;
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a server, which e2e/run starts"]
async fn postgres_in_the_second_format_opens_whole_and_loses_nothing_to_expiry() {
    let store = ctxfold::PostgresStore::connect(&postgres_copy(2).await).await.unwrap();
    assert_second_format_is_whole(Arc::new(store)).await;
}

/// The URL of a database with a fixture's rows, in PostgreSQL's schema of the same version.
#[cfg(feature = "postgres")]
async fn postgres_copy(version: usize) -> String {
    use rusqlite::types::ValueRef;
    let (url, folder) = (crate::postgres::new_database().await, folder_with_copy(version));
    let file = rusqlite::Connection::open(folder.path().join("store.db")).unwrap();
    let mut script = String::from("CREATE SCHEMA ctxfold; SET search_path = ctxfold;");
    let schemas = [
        include_str!("../../src/store/postgres/schema.sql"),
        include_str!("../../src/store/postgres/schema-2.sql"),
    ];
    script += &schemas[..version].concat();
    let secret = format!("(SELECT {version}, bytes FROM secret)");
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
        let source = if table == "store" { &secret } else { table };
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
    url
}

async fn assert_second_format_is_whole(store: Arc<dyn Store>) {
    assert_eq!(store.prune_expired().await, Ok(0));
    let mut listed = store.list().await.unwrap();
    listed.sort_by(|a, b| a.name.cmp(&b.name));
    let century = std::time::UNIX_EPOCH + std::time::Duration::from_millis(4_943_549_516_250);
    assert_eq!(
        Vec::from_iter(listed.iter().map(|entry| (&*entry.name, entry.expires))),
        [
            ("51hz0cht9md0ac5c", None),
            ("8em6svjzz49z62fe", Some(century)),
            ("ccp8ph7j8e32b0d2", None),
            ("notes", None),
        ]
    );
    for (handle, opening, len) in [
        ("kxzt6a89m5845pmc", "List the rows.", 9),
        ("ccp8ph7j8e32b0d2", "List the rows.", 15),
        ("8em6svjzz49z62fe", "Keep these for a century.", 9),
    ] {
        let recall = Recall::of_handle(store.clone(), handle).await.unwrap();
        assert_eq!(recall.len(), len);
        let said = [opening.to_owned()]
            .into_iter()
            .chain(["A row. ".repeat(1000), "More.".into()].into_iter().cycle());
        for (number, text) in (1..=len).zip(said) {
            assert_eq!(recall.message(number).await.unwrap().text(), text);
        }
    }
    let textless = store.fold("51hz0cht9md0ac5c").await.unwrap().unwrap();
    let fold = ctxfold::Fold::from_stored(textless.format, &textless.data).unwrap();
    assert!(fold.text().contains("Keep no messages."));
    let notes = Context::open(store, "notes", Format::Chat).await.unwrap();
    let said = Vec::from_iter(notes.view().iter().map(|message| message.text().to_string()));
    assert_eq!(said, ["Water the ferns.", "Noted."]);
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
    let (store, _folder) = copy(1);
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
