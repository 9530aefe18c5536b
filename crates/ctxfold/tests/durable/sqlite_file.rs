//! The SQLite store's file: who can read it, who may share it, and when it is left alone.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use ctxfold::{Context, Format, Message, SqliteStore, Store, StoreError};

use crate::child;

pub(crate) async fn open(folder: &Path, name: &str) -> Context {
    let store = SqliteStore::open(folder.join("store.db")).unwrap();
    Context::open(Arc::new(store), name, Format::Chat).await.unwrap()
}

pub(crate) async fn say(context: &mut Context, text: &str) {
    let turn = [Message::user(Format::Chat, text), Message::assistant(Format::Chat, "Noted.")];
    context.extend(turn).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_it() {
    use std::os::unix::fs::PermissionsExt;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let root = tempfile::tempdir().unwrap();
    let (made, touched) = (root.path().join("new/folder"), root.path().join("store.db"));
    fs::write(&touched, "").unwrap();
    fs::set_permissions(&touched, PermissionsExt::from_mode(0o644)).unwrap();
    for folder in [&made, root.path()] {
        let mut context = open(folder, "a").await;
        say(&mut context, "private").await;
        for file in ["store.db", "store.db-wal", "store.db-shm"] {
            assert_eq!(mode(&folder.join(file)), 0o600, "{file}");
        }
    }
    assert_eq!([mode(&made), mode(made.parent().unwrap())], [0o700; 2]);
}

#[tokio::test]
#[ignore = "a child of processes_share_a_store_from_its_first_open"]
async fn sharer() {
    let Some(folder) = child::folder() else { return };
    std::io::stdin().read_line(&mut String::new()).unwrap();
    let own = std::process::id().to_string();
    let mut context = open(&folder, &own).await;
    for n in 0..5 {
        say(&mut context, &format!("the same start {n}")).await;
        let message = Message::user(Format::Chat, &format!("{own} {n}"));
        while let Err(error) = open(&folder, "shared").await.append(message.clone()).await {
            assert_eq!(error, StoreError::Conflict.into());
        }
    }
}

#[tokio::test]
async fn processes_share_a_store_from_its_first_open() {
    for _ in 0..8 {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("new");
        let start = |_| {
            let mut command = child::command(&[], "sqlite_file::sharer", &folder);
            command.stdin(std::process::Stdio::piped()).spawn().unwrap()
        };
        let mut children = [(); 6].map(start);
        children.iter_mut().for_each(|child| drop(child.stdin.take()));
        for mut child in children {
            assert!(child.wait().unwrap().success());
            assert_eq!(open(&folder, &child.id().to_string()).await.len(), 10);
        }
        assert_eq!(open(&folder, "shared").await.len(), 30);
    }
}

/// The error of opening and reading a file of these bytes, which must stay as they are.
async fn refusal(bytes: &[u8]) -> StoreError {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    fs::write(&path, bytes).unwrap();
    let error = async { SqliteStore::open(&path)?.list().await }.await.unwrap_err();
    assert!(fs::read(&path).unwrap() == bytes, "the file changed: {error}");
    assert!(error.to_string().contains("store.db"), "{error}");
    error
}

async fn store_bytes() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    say(&mut open(folder.path(), "a").await, "hello").await;
    fs::read(folder.path().join("store.db")).unwrap()
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let mut bytes = store_bytes().await;
    // SQLite's header has `user_version` in bytes 60 to 63.
    bytes[63] = 99;
    assert!(matches!(refusal(&bytes).await, StoreError::Newer { found: 99, known: 3, .. }));
}

#[tokio::test]
async fn a_store_that_is_open_writes_no_more_once_a_later_release_has_migrated_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    say(&mut open(folder.path(), "a").await, "hello").await;
    let store = SqliteStore::open(&path).unwrap();
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(matches!(store.forget("a").await, Err(StoreError::Newer { found: 99, .. })));
    assert!(store.conversation("a").await.unwrap().is_some());
}

#[tokio::test]
async fn a_damaged_or_foreign_file_is_refused_untouched() {
    let whole = store_bytes().await;
    let (mut foreign, mut overwritten) = (whole.clone(), whole.clone());
    // And `application_id` in bytes 68 to 71.
    foreign[68..72].fill(0);
    overwritten[8192..].fill(0x5a);
    let text = "my notes\n".repeat(900);
    let cut = [&whole[..50], &whole[..whole.len() / 2]];
    for bytes in [&foreign, &overwritten, text.as_bytes(), b"{}", b"\n"].into_iter().chain(cut) {
        let error = refusal(bytes).await;
        assert!(matches!(error, StoreError::Damaged(_)), "{error:?}");
    }
    let folder = tempfile::tempdir().unwrap();
    assert!(SqliteStore::open(folder.path()).unwrap_err().to_string().contains("directory"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_store_that_others_could_read_is_tightened_but_not_the_users_folder() {
    use std::os::unix::fs::PermissionsExt;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let folder = tempfile::tempdir().unwrap();
    let mut first = open(folder.path(), "a").await;
    say(&mut first, "private").await;
    let files = ["store.db", "store.db-wal", "store.db-shm"].map(|name| folder.path().join(name));
    for path in files.iter().map(|file| &**file).chain([folder.path()]) {
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    assert_eq!(open(folder.path(), "a").await.len(), 2);
    assert_eq!((files.map(|file| mode(&file)), mode(folder.path())), ([0o700; 3], 0o755));
}

#[cfg(unix)]
#[tokio::test]
async fn no_write_succeeds_into_a_file_that_was_deleted_or_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let mut context = open(&folder.path().join("data"), "a").await;
    say(&mut context, "hello").await;
    fs::remove_dir_all(folder.path().join("data")).unwrap();
    for _ in ["deleted", "replaced"] {
        let error = context.append(Message::user(Format::Chat, "lost?")).await.unwrap_err();
        assert!(error.to_string().contains("deleted or replaced"), "{error}");
        assert_eq!(open(&folder.path().join("data"), "a").await.len(), 0);
    }
}

#[tokio::test]
async fn a_write_that_waits_for_the_lock_holds_up_no_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let (store, rival) = (SqliteStore::open(&path).unwrap(), rusqlite::Connection::open(&path));
    let rival = rival.unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let read_then_unlock = async {
        assert_eq!(store.fact("k").await, Ok(None));
        rival.execute_batch("COMMIT").unwrap();
    };
    let write = store.set_fact("k", "", std::time::Duration::MAX);
    assert_eq!(tokio::join!(biased; write, read_then_unlock).0, Ok(()));
}

#[tokio::test]
async fn a_huge_message_comes_back_whole_and_leaves_no_huge_log() {
    let folder = tempfile::tempdir().unwrap();
    let (mut context, text) = (open(folder.path(), "a").await, "谢谢 é".repeat(2 << 20));
    for text in [&text, "one", "two"] {
        say(&mut context, text).await;
    }
    assert!(fs::metadata(folder.path().join("store.db-wal")).unwrap().len() <= 8 << 20);
    assert!(open(folder.path(), "a").await.recall().message(1).await.unwrap().text() == text);
}
