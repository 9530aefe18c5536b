//! What is forgotten leaves the SQLite store's files, or the forget says that it has not.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ctxfold::{CompactOptions, Compactor, Context, Format, SqliteStore, Store, StoreError};

use crate::sqlite_file::{open, say};

fn is_on_disk(folder: &Path, text: &str) -> bool {
    // A copy made by another process, since closing the file here would drop SQLite's locks.
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let bytes = std::process::Command::new("cat").args(files).output().unwrap().stdout;
    String::from_utf8_lossy(&bytes).contains(text)
}

#[tokio::test]
async fn forgotten_text_leaves_the_disk() {
    for prunes in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let (mut gone, mut kept) =
            (open(folder.path(), "xyzzy").await, open(folder.path(), "kept").await);
        gone.set_system("xyzzy system").await.unwrap();
        gone.pin("xyzzy pin").await.unwrap();
        for n in 0..60 {
            say(&mut gone, &format!("xyzzy {n} ").repeat(n * n % 900 + 1)).await;
            say(&mut kept, &format!("plugh {n}")).await;
        }
        let result = gone.compact(&Compactor::default(), &CompactOptions::default()).await;
        assert!(result.unwrap().fold.is_some());
        gone.clear().await.unwrap();
        let store = SqliteStore::open(folder.path().join("store.db")).unwrap();
        store.set_fact("expired", "xyzzy fact", Duration::from_millis(1)).await.unwrap();
        tokio::time::sleep(Duration::from_millis(5)).await;
        let cutoff = SystemTime::now();
        say(&mut kept, "still here").await;
        assert!(is_on_disk(folder.path(), "xyzzy"));

        match prunes {
            true => assert_eq!(store.prune(cutoff).await, Ok(2)),
            false => assert_eq!(store.forget("xyzzy").await, Ok(true)),
        }
        assert!(!is_on_disk(folder.path(), "xyzzy") && is_on_disk(folder.path(), "plugh 59"));
    }
}

/// A delete moves other rows between pages, and older versions of SQLite left copies behind.
#[tokio::test]
async fn so_does_text_that_an_earlier_forget_has_moved() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(SqliteStore::open(folder.path().join("store.db")).unwrap());
    let (mut contexts, word) = (Vec::new(), |n: usize| format!("<talk {n}>"));
    for n in 0..30 {
        contexts.push(Context::open(store.clone(), &word(n), Format::Chat).await.unwrap());
    }
    for turn in 0..900 {
        let n = turn * 7 % 30;
        say(&mut contexts[n], &word(n).repeat([3, 10, 30, 100, 300, 20, 900][turn % 7])).await;
    }
    for n in (0..30).map(|at| at * 11 % 30) {
        assert_eq!(store.forget(&word(n)).await, Ok(true));
        assert!(!is_on_disk(folder.path(), &word(n)), "{n}");
    }
}

#[tokio::test]
async fn a_reader_makes_it_fail_and_stops_no_write_and_a_later_prune_finishes_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    say(&mut open(folder.path(), "gone").await, "xyzzy").await;
    let (store, mut kept) = (SqliteStore::open(&path).unwrap(), open(folder.path(), "kept").await);
    let backup = rusqlite::Connection::open(&path).unwrap();
    backup.execute_batch("BEGIN; SELECT count(*) FROM messages").unwrap();

    let mut forget = std::pin::pin!(store.forget("gone"));
    let write = async {
        while store.conversation("gone").await.unwrap().is_some() {}
        say(&mut kept, "meanwhile").await;
    };
    tokio::select! {
        outcome = &mut forget => panic!("the write waited for {outcome:?}"),
        () = write => {}
    }
    assert!(matches!(forget.await, Err(StoreError::NotErased(_))));
    assert!(is_on_disk(folder.path(), "xyzzy"));

    backup.execute_batch("COMMIT").unwrap();
    assert_eq!(store.prune_expired().await, Ok(0));
    assert!(!is_on_disk(folder.path(), "xyzzy"));
}
