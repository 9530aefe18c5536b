//! Named conversations and their checkpoints.

use tokio_postgres::Row;

use super::connection::{Db, bytes, number_at, optional_text_at, text_at, tip_at};
use super::{Fault, chains};
use crate::StoreError;
use crate::store::sql::now;
use crate::store::{Conversation, Mark, Update};

const HEAD: i64 = -1;

fn mark_at(row: &Row) -> Result<Mark, Fault> {
    let (fold, state) = (optional_text_at(row, "fold")?, text_at(row, "state")?);
    Ok(Mark { tip: tip_at(row)?, fold, state })
}

pub(super) async fn conversation(db: &Db, name: &str) -> Result<Option<Conversation>, Fault> {
    read(db, name, "(SELECT settings FROM ctxfold.settings WHERE name = $1)").await
}

async fn read(db: &Db, name: &str, settings: &str) -> Result<Option<Conversation>, Fault> {
    let query = format!(
        "SELECT *, {settings} AS settings,
             (SELECT max(slot) + 1 FROM ctxfold.marks WHERE name = $1) AS checkpoints
         FROM ctxfold.conversations JOIN ctxfold.marks USING (name)
         WHERE name = $1 AND slot = -1"
    );
    let Some(row) = db.row(&query, &[&name.as_bytes()]).await? else { return Ok(None) };
    Ok(Some(Conversation {
        version: number_at(&row, "version")?,
        settings: text_at(&row, "settings")?,
        head: mark_at(&row)?,
        checkpoints: number_at(&row, "checkpoints")?,
    }))
}

pub(super) async fn checkpoints(
    db: &Db,
    name: &str,
    from: usize,
    count: usize,
) -> Result<Vec<Mark>, Fault> {
    let [from, count] = [from, count].map(|number| i64::try_from(number).unwrap_or(i64::MAX));
    let query = "SELECT * FROM ctxfold.marks WHERE name = $1 AND slot >= $2 ORDER BY slot LIMIT $3";
    db.rows(query, &[&name.as_bytes(), &from, &count]).await?.iter().map(mark_at).collect()
}

pub(super) async fn update(db: &Db, update: &Update) -> Result<(), Fault> {
    let (name, version) = (update.name.as_bytes(), update.version as i64);
    // The settings can be large, and a write has no need of them.
    if !update.follows(read(db, &update.name, "''::bytea").await?.as_ref()) {
        return Err(StoreError::Conflict.into());
    }
    // This waits for a writer that got here first, and then finds its version.
    let raise = "INSERT INTO conversations VALUES ($1, $2 + 1, NULL, $3)
                 ON CONFLICT (name) DO UPDATE SET version = $2 + 1, updated = $3
                 WHERE conversations.version = $2 RETURNING 1";
    db.row(raise, &[&name, &version, &now()]).await?.ok_or(StoreError::Conflict)?;
    if let Some(archive) = &update.archive {
        copy(db, name, archive.as_bytes()).await?;
    }
    if update.settings.is_some() || version == 0 {
        let put = "INSERT INTO settings VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET settings = $2";
        db.rows(put, &[&name, &bytes(&update.settings).unwrap_or_default()]).await?;
    }
    chains::add_messages(db, &update.messages).await?;
    if let Some(fold) = &update.fold {
        db.rows("DELETE FROM folds WHERE handle = $1", &[&fold.handle.as_bytes()]).await?;
        chains::insert_fold(db, fold).await?;
    }

    let kept = update.kept_checkpoints as i64;
    db.rows("DELETE FROM marks WHERE name = $1 AND slot >= $2", &[&name, &kept]).await?;
    for (slot, mark) in (kept..).zip(&update.new_checkpoints) {
        put_mark(db, name, slot, mark).await?;
    }
    put_mark(db, name, HEAD, &update.head).await
}

async fn put_mark(db: &Db, name: &[u8], slot: i64, mark: &Mark) -> Result<(), Fault> {
    let Mark { tip, fold, state } = mark;
    let put = "INSERT INTO marks VALUES ($1, $2, $3, $4, $5, $6)
               ON CONFLICT (name, slot) DO UPDATE SET (tip, len, fold, state) = ($3, $4, $5, $6)";
    let (id, len) = (&tip.id.as_bytes()[..], tip.len as i64);
    db.rows(put, &[&name, &slot, &id, &len, &bytes(fold), &state.as_bytes()]).await.map(drop)
}

async fn copy(db: &Db, name: &[u8], archive: &[u8]) -> Result<(), Fault> {
    for table in ["conversations", "settings", "marks"] {
        db.rows(&format!("DELETE FROM {table} WHERE name = $1"), &[&archive]).await?;
    }
    for copy in [
        "INSERT INTO conversations SELECT $1, 1, name, updated FROM conversations WHERE name = $2",
        "INSERT INTO settings SELECT $1, settings FROM settings WHERE name = $2",
        "INSERT INTO marks SELECT $1, slot, tip, len, fold, state FROM marks
         WHERE name = $2 AND slot = -1",
    ] {
        db.rows(copy, &[&archive, &name]).await?;
    }
    Ok(())
}
