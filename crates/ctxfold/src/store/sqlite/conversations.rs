//! Named conversations and their checkpoints.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Fault, chains, now, tip_at};
use crate::StoreError;
use crate::store::{Conversation, Mark, Update};

const HEAD: i64 = -1;

fn mark_at(row: &Row) -> rusqlite::Result<Mark> {
    Ok(Mark { tip: tip_at(row)?, fold: row.get("fold")?, state: row.get("state")? })
}

pub(super) fn conversation(db: &Connection, name: &str) -> Result<Option<Conversation>, Fault> {
    let Some(found) = without_settings(db, name)? else { return Ok(None) };
    let mut query = db.prepare_cached("SELECT settings FROM settings WHERE name = ?1")?;
    Ok(Some(Conversation { settings: query.query_row([name], |row| row.get(0))?, ..found }))
}

/// The settings can be large, and a write has no need of them.
fn without_settings(db: &Connection, name: &str) -> Result<Option<Conversation>, Fault> {
    let mut query = db.prepare_cached(
        "SELECT *, (SELECT max(slot) + 1 FROM marks WHERE name = ?1) AS checkpoints
         FROM conversations JOIN marks USING (name)
         WHERE name = ?1 AND slot = -1",
    )?;
    let read = |row: &Row| {
        Ok(Conversation {
            version: row.get::<_, i64>("version")? as u64,
            settings: String::new(),
            head: mark_at(row)?,
            checkpoints: row.get::<_, u32>("checkpoints")? as usize,
        })
    };
    Ok(query.query_row([name], read).optional()?)
}

pub(super) fn checkpoints(
    db: &Connection,
    name: &str,
    from: usize,
    count: usize,
) -> Result<Vec<Mark>, Fault> {
    let [from, count] = [from, count].map(|number| i64::try_from(number).unwrap_or(i64::MAX));
    let mut query = db.prepare_cached(
        "SELECT * FROM marks WHERE name = ?1 AND slot >= ?2 ORDER BY slot LIMIT ?3",
    )?;
    Ok(query.query_map(params![name, from, count], mark_at)?.collect::<Result<_, _>>()?)
}

pub(super) fn update(db: &Connection, update: &Update) -> Result<(), Fault> {
    let (name, version) = (&update.name, update.version as i64);
    if !update.follows(without_settings(db, name)?.as_ref()) {
        return Err(StoreError::Conflict.into());
    }
    db.prepare_cached(
        "INSERT INTO conversations VALUES (?1, ?2 + 1, NULL, ?3)
         ON CONFLICT (name) DO UPDATE SET version = ?2 + 1, updated = ?3",
    )?
    .execute(params![name, version, now()])?;
    if let Some(archive) = &update.archive {
        db.execute(
            "INSERT OR REPLACE INTO conversations VALUES (?1, 1, ?2, ?3)",
            params![archive, name, now()],
        )?;
        db.execute(
            "INSERT OR REPLACE INTO settings SELECT ?1, settings FROM settings WHERE name = ?2",
            [archive, name],
        )?;
        let head = "INSERT OR REPLACE INTO marks SELECT ?1, slot, tip, len, fold, state FROM marks WHERE name = ?2 AND slot = -1";
        db.execute(head, [archive, name])?;
    }
    if update.settings.is_some() || version == 0 {
        db.execute(
            "INSERT OR REPLACE INTO settings VALUES (?1, ?2)",
            [name, update.settings.as_deref().unwrap_or("")],
        )?;
    }
    chains::add_messages(db, &update.messages)?;
    update.fold.iter().try_for_each(|fold| chains::put_fold(db, fold))?;

    let kept = update.kept_checkpoints as i64;
    db.prepare_cached("DELETE FROM marks WHERE name = ?1 AND slot >= ?2")?
        .execute(params![name, kept])?;
    let mut put = db.prepare_cached("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?)")?;
    for (slot, Mark { tip, fold, state }) in
        (kept..).zip(&update.new_checkpoints).chain([(HEAD, &update.head)])
    {
        put.execute(params![name, slot, tip.id.as_bytes(), tip.len as i64, fold, state])?;
    }
    Ok(())
}
