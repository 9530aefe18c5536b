//! `fixtures/store-v1.db` was written by the first release, and stands for users' stores.
//!
//! NEVER REGENERATE IT, nor change what these tests expect to read from it. If they fail, the code
//! has stopped reading those stores. A new format version gets a new fixture beside it.

use std::fmt::Write;
use std::sync::Arc;

use ctxfold::store::FoldQuery;
use ctxfold::{Context, Format, Recall, SqliteStore, Store};
use tempfile::TempDir;

use crate::scene::{RULE, SUMMARY, options, summarising, talk};

const NAMED: [(&str, Format); 3] =
    [("chat", Format::Chat), ("anthropic", Format::Anthropic), ("responses", Format::Responses)];

fn copy() -> (Arc<dyn Store>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::write(&path, include_bytes!("../fixtures/store-v1.db")).unwrap();
    (Arc::new(SqliteStore::open(path).unwrap()), folder)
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
    let ((store, _folder), mut text) = (copy(), String::new());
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
