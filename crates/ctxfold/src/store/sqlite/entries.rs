//! Listing entries, removing them, and clearing their text from the disk.

use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension, Row};

use super::open::BUSY_TIMEOUT;
use super::{Fault, format_at, tip_at};
use crate::store::sql::{self, Argument};
use crate::store::{Listing, ProxyFold, Removal};

/// Emptying the log holds the write lock while it waits for readers, so it waits only briefly.
const READER_PATIENCE: Duration = Duration::from_millis(10);

pub(super) fn named(db: &Connection) -> Result<Vec<Listing>, Fault> {
    let read = |row: &Row| {
        let (name, len, fold, updated): (String, i64, _, i64) = row.try_into()?;
        Ok(Listing::named(name, len as usize, fold, sql::time(updated)))
    };
    Ok(db.prepare(sql::LIST_NAMED)?.query_map([], read)?.collect::<Result<_, _>>()?)
}

pub(super) fn proxy_folds(db: &Connection) -> Result<Vec<ProxyFold>, Fault> {
    let read = |row: &Row| {
        Ok(ProxyFold {
            handle: row.get("handle")?,
            parent: row.get("parent")?,
            tip: tip_at(row)?,
            format: format_at(row)?,
            scope: row.get("scope")?,
            lookup: row.get("lookup")?,
            used: sql::time(row.get("created")?),
            expires: row.get::<_, Option<i64>>("expires")?.map(sql::time),
        })
    };
    Ok(db.prepare(sql::LIST_PROXY_FOLDS)?.query_map([], read)?.collect::<Result<_, _>>()?)
}

pub(super) fn remove(db: &Connection, removal: &Removal) -> Result<usize, Fault> {
    let (statement, arguments) = removal.statement();
    let mut removed = 0;
    for argument in &arguments {
        removed += match argument {
            Argument::Text(text) => count_rows(db, statement, [text])?,
            Argument::Time(time) => count_rows(db, statement, [time])?,
        };
    }
    if removed > 0 && removal.is_of_conversations() {
        db.execute_batch(sql::REMOVE_THEIR_PARTS)?;
    }
    Ok(removed)
}

pub(super) fn loose_branches(db: &Connection) -> Result<Vec<i64>, Fault> {
    let mut query = db.prepare(sql::FIND_LOOSE_BRANCHES)?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Trims the `loose` branches for one slice of time, and gives those that are left to do.
pub(super) fn trim(db: &Connection, mut loose: Vec<i64>) -> Result<Vec<i64>, Fault> {
    let started = Instant::now();
    while let Some(&branch) = loose.last().filter(|_| started.elapsed() < sql::SWEEP_SLICE) {
        if count_rows(db, sql::TRIM_BRANCH, [branch])? == 0 {
            loose.pop();
            let mut remove = db.prepare_cached(sql::REMOVE_EMPTY_BRANCH)?;
            let parent = remove.query_row([branch], |row| row.get::<_, Option<i64>>(0));
            loose.extend(parent.optional()?.flatten());
        }
    }
    Ok(loose)
}

/// Gives some free pages back to the system. False once there are none.
pub(super) fn shrink_file(db: &Connection) -> Result<bool, Fault> {
    Ok(count_rows(db, "PRAGMA incremental_vacuum(2000)", [])? > 0)
}

/// False if a reader still needs the log.
pub(super) fn empty_log(db: &Connection) -> Result<bool, Fault> {
    // This does the copying, and holds up nobody.
    db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
    db.busy_timeout(READER_PATIENCE)?;
    let is_busy = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!is_busy?)
}

fn count_rows(
    db: &Connection,
    statement: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<usize> {
    db.prepare_cached(statement)?.query_map(parameters, |_| Ok(1))?.sum()
}
