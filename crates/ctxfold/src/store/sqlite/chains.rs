//! Messages and folds.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Fault, format_at, tip_at};
use crate::StoreError;
use crate::store::sql::{millis, now, time};
use crate::store::{MessageId, StoredFold, StoredMessage, Tip};

/// A longer message goes on in the table `pieces`.
const PIECE_BYTES: usize = 4 << 20;

fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = (PIECE_BYTES..rest.len()).find(|at| rest.is_char_boundary(*at));
        let piece;
        (piece, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

fn branch_of(db: &Connection, id: MessageId) -> rusqlite::Result<Option<i64>> {
    let mut query = db.prepare_cached("SELECT branch FROM messages WHERE id = ?1")?;
    query.query_row([id.as_bytes()], |row| row.get(0)).optional()
}

pub(super) fn add_messages(db: &Connection, messages: &[StoredMessage]) -> Result<(), Fault> {
    let mut is_taken =
        db.prepare_cached("SELECT 1 FROM messages WHERE branch = ?1 AND number = ?2")?;
    let mut insert = db.prepare_cached("INSERT INTO messages VALUES (?1, ?2, ?3, ?4)")?;
    for StoredMessage { tip, parent, message } in messages {
        if branch_of(db, tip.id)?.is_some() {
            continue;
        }
        let number = tip.len as i64;
        let branch = match branch_of(db, *parent)? {
            None if number > 1 => return Err(StoreError::Conflict.into()),
            Some(branch) if !is_taken.exists([branch, number])? => branch,
            parent => {
                db.execute(
                    "INSERT INTO branches (parent, fork) VALUES (?1, ?2)",
                    params![parent, number - 1],
                )?;
                db.last_insert_rowid()
            }
        };
        let (id, mut pieces) = (tip.id.as_bytes(), pieces(message.json()));
        insert.execute(params![id, branch, number, pieces.next()])?;
        for (position, piece) in (1..).zip(pieces) {
            db.execute("INSERT INTO pieces VALUES (?1, ?2, ?3)", params![id, position, piece])?;
        }
    }
    Ok(())
}

pub(super) fn messages(
    db: &Connection,
    tip: Tip,
    from: usize,
    bytes: usize,
) -> Result<Vec<String>, Fault> {
    let from = i64::try_from(from).unwrap_or(i64::MAX);
    let mut runs = db.prepare_cached(
        "WITH RECURSIVE runs (branch, last) AS (
             SELECT branch, number FROM messages WHERE id = ?1
             UNION
             SELECT parent, fork FROM branches JOIN runs ON branch = id WHERE parent IS NOT NULL AND fork >= ?2
         )
         SELECT branch, last FROM runs ORDER BY last",
    )?;
    let mut read = db.prepare_cached(
        "SELECT id, json FROM messages WHERE branch = ?1 AND number BETWEEN ?2 AND ?3 ORDER BY number",
    )?;
    let (mut found, mut size) = (Vec::new(), 0);
    for run in
        runs.query_map(params![tip.id.as_bytes(), from], |row| <(i64, i64)>::try_from(row))?
    {
        let (branch, last) = run?;
        for json in read.query_map([branch, from, last], |row| whole_message(db, row))? {
            let json = json?;
            size += json.len();
            found.push(json);
            if size >= bytes {
                return Ok(found);
            }
        }
    }
    Ok(found)
}

fn whole_message(db: &Connection, row: &Row) -> rusqlite::Result<String> {
    let mut json: String = row.get("json")?;
    if json.len() >= PIECE_BYTES {
        let mut query =
            db.prepare("SELECT json FROM pieces WHERE message = ?1 ORDER BY position")?;
        let mut pieces = query.query([row.get_ref("id")?.as_blob()?])?;
        while let Some(piece) = pieces.next()? {
            json += piece.get_ref(0)?.as_str()?;
        }
    }
    Ok(json)
}

pub(super) fn fold(db: &Connection, handle: &str) -> Result<Option<StoredFold>, Fault> {
    let read = |row: &Row| {
        Ok(StoredFold {
            handle: handle.into(),
            parent: row.get("parent")?,
            tip: tip_at(row)?,
            format: format_at(row)?,
            scope: row.get("scope")?,
            lookup: row.get("lookup")?,
            generation: row.get("generation")?,
            data: row.get("data")?,
            expires: row.get::<_, Option<i64>>("expires")?.map(time),
        })
    };
    Ok(db
        .prepare_cached("SELECT * FROM folds WHERE handle = ?1")?
        .query_row([handle], read)
        .optional()?)
}

pub(super) fn put_fold(db: &Connection, fold: &StoredFold) -> Result<(), Fault> {
    let StoredFold { handle, parent, tip, format, scope, lookup, generation, data, expires } = fold;
    let (id, len, format) = (tip.id.as_bytes(), tip.len as i64, format.to_string());
    let mut insert =
        db.prepare_cached("INSERT OR REPLACE INTO folds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    insert.execute(params![
        handle,
        parent,
        id,
        len,
        format,
        scope,
        lookup,
        generation,
        now(),
        data,
        expires.map(millis)
    ])?;
    Ok(())
}

pub(super) fn find_fold(
    db: &Connection,
    lookup: &str,
    tips: &[MessageId],
) -> Result<Option<String>, Fault> {
    let mut query = db.prepare_cached(
        "SELECT handle FROM folds WHERE tip = ?1 AND lookup = ?2 ORDER BY generation DESC",
    )?;
    let at = |tip: &MessageId| {
        query.query_row(params![tip.as_bytes(), lookup], |row| row.get(0)).optional().transpose()
    };
    Ok(tips.iter().find_map(at).transpose()?)
}
