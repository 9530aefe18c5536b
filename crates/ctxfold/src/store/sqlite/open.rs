//! Opening the file. It is not written until it is known to be a store that this release reads.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::{Fault, SqliteStore};
use crate::StoreError;
use crate::private_files::{open_private, tighten};

/// "ctxf", in the file's header.
const APPLICATION_ID: i32 = 0x6374_7866;
/// The script at index n takes a store from version n to n + 1. A released one never changes.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema.sql"), include_str!("schema-2.sql"), include_str!("schema-3.sql")];
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const WAL_ATTEMPTS: usize = 500;
/// The log is cut back to 8 MiB, or it would stay as large as the largest write ever made.
const SETTINGS: &str =
    "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608";

pub(super) fn open(path: &Path) -> Result<Connection, Fault> {
    let place = path.display().to_string();
    create_private(path).map_err(|why| match why.kind() {
        io::ErrorKind::StorageFull => StoreError::Full(place.clone()),
        _ => StoreError::Other(format!("cannot open {place}: {why}")),
    })?;
    let (mut db, found) = connect(path)?;
    if found == 0 {
        check_empty(path, &place)?;
    }
    make_private(path).map_err(|why| StoreError::Other(format!("cannot open {place}: {why}")))?;
    if found < MIGRATIONS.len() {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        use_wal(&db)?;
        migrate(&mut db, &place)?;
    }
    Ok(db)
}

/// A connection to a file that exists, and the file's format version.
pub(super) fn connect(path: &Path) -> Result<(Connection, usize), Fault> {
    // An absolute path cannot be taken for a URI or for `:memory:`.
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(absolute, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let found = version(&db, &path.display().to_string())?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.execute_batch(SETTINGS)?;
    Ok((db, found))
}

pub(super) fn secret(db: &Connection) -> Result<[u8; 32], Fault> {
    Ok(db.query_row("SELECT bytes FROM secret", [], |row| row.get(0))?)
}

/// The store's file, and the two that SQLite keeps beside it.
pub(super) fn files(path: &Path) -> [PathBuf; 3] {
    let path = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
    ["", "-wal", "-shm"].map(|end| OsString::from_iter([&*path, end.as_ref()]).into())
}

fn create_private(path: &Path) -> io::Result<()> {
    // No other thread may lock the new file before its handle here is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = CREATING.lock();
    // Closing any handle of a file drops this process's locks on it, so an existing one is not opened.
    match open_private(File::options().write(true).create_new(true), path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => {
            Err(io::ErrorKind::IsADirectory.into())
        }
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Of folders, only the default one is ctxfold's own. Any other may hold the user's files too.
fn make_private(path: &Path) -> io::Result<()> {
    let own = SqliteStore::default_path().ok().and_then(|file| file.parent()?.canonicalize().ok());
    let folder = std::path::absolute(path)?.parent().and_then(|folder| folder.canonicalize().ok());
    let own = own.filter(|own| Some(own) == folder.as_ref());
    let beside = own.iter().flat_map(|own| [own.clone(), own.join("run.log")]);
    files(path).into_iter().chain(beside).try_for_each(|path| tighten(&path))
}

/// A file that SQLite finds empty may have been made by someone else.
fn check_empty(path: &Path, place: &str) -> Result<(), StoreError> {
    let failed = |why| StoreError::Other(format!("cannot open {place}: {why}"));
    let metadata = path.metadata().map_err(failed)?;
    // SQLite reads a file of one byte as empty.
    if metadata.len() == 1 || !metadata.is_file() {
        return Err(StoreError::Damaged(format!("{place} is not a ctxfold store")));
    }
    Ok(())
}

/// The format version; 0 for an empty file.
pub(super) fn version(db: &Connection, place: &str) -> Result<usize, Fault> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let (id, found, tables): (i32, i64, i64) =
        db.prepare_cached(query)?.query_row([], |row| row.try_into())?;
    let known = MIGRATIONS.len() as u32;
    match (id, u32::try_from(found).unwrap_or(u32::MAX)) {
        (0, 0) if tables == 0 => Ok(0),
        (APPLICATION_ID, found) if found <= known => Ok(found as usize),
        (APPLICATION_ID, found) => {
            Err(StoreError::Newer { place: place.into(), found, known }.into())
        }
        _ => Err(StoreError::Damaged(format!(
            "{place} is another program's database, not a ctxfold store"
        ))
        .into()),
    }
}

/// SQLite does not wait for this one lock, and processes that start together all ask for it.
fn use_wal(db: &Connection) -> rusqlite::Result<()> {
    let switch = || db.execute_batch("PRAGMA journal_mode = WAL");
    for _ in 0..WAL_ATTEMPTS {
        match switch() {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
    switch()
}

fn migrate(db: &mut Connection, place: &str) -> Result<(), Fault> {
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = version(&tx, place)?;
    MIGRATIONS[found..].iter().try_for_each(|script| tx.execute_batch(script))?;
    if found == 0 {
        tx.execute("INSERT INTO secret VALUES (?1)", [crate::store::new_secret()])?;
    }
    tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    tx.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(tx.commit()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_migrations_stay_as_they_are() {
        let digests = super::MIGRATIONS.map(crate::store::sql::script_digest);
        assert_eq!(digests[..3], ["xtrxdze89dnjje8h", "5vjxnx0vjk8p6w9g", "08stqt7z849w6ctz"]);
    }
}
