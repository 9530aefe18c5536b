//! Messages and folds.

use std::collections::HashMap;

use tokio_postgres::Row;

use super::Fault;
use super::connection::{
    Db, bytes, digest_at, format_at, number_at, optional_text_at, text_at, tip_at, utf8,
};
use crate::StoreError;
use crate::store::sql::{millis, now, time};
use crate::store::{FoldQuery, Found, MessageId, StoredFold, StoredMessage, Tip};

/// A statement is held whole by both sides, so long chains are written and read in parts.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_MESSAGES: usize = 1000;

#[derive(Clone, Copy)]
struct Placed {
    branch: i64,
    ends_branch: bool,
}

/// Two that race for one place break a unique index, and the loser's transaction is run again.
pub(super) async fn add_messages(db: &Db, messages: &[StoredMessage]) -> Result<(), Fault> {
    let mut placed = places(db, messages).await?;
    let (mut batch, mut size) = (Vec::new(), 0);
    for link @ StoredMessage { tip, parent, message } in messages {
        if placed.contains_key(&tip.id) {
            continue;
        }
        let branch = match placed.get_mut(parent) {
            None if tip.len > 1 => return Err(StoreError::Conflict.into()),
            Some(Placed { branch, ends_branch: ends @ true }) => {
                *ends = false;
                *branch
            }
            parent => new_branch(db, parent.map(|parent| parent.branch), tip.len - 1).await?,
        };
        placed.insert(tip.id, Placed { branch, ends_branch: true });
        batch.push((link, branch));
        size += message.json().len();
        if size >= BATCH_BYTES {
            insert(db, &std::mem::take(&mut batch)).await?;
            size = 0;
        }
    }
    insert(db, &batch).await
}

/// Where those of `messages` and their parents are that are stored already.
async fn places(db: &Db, messages: &[StoredMessage]) -> Result<HashMap<MessageId, Placed>, Fault> {
    let ids = messages.iter().flat_map(|link| [&link.parent, &link.tip.id]);
    let mut ids: Vec<&[u8]> = ids.map(|id| &id.as_bytes()[..]).collect();
    ids.dedup();
    let query = "SELECT id, branch, number = (
                     SELECT max(number) FROM ctxfold.messages WHERE branch = own.branch
                 ) AS ends_branch
                 FROM ctxfold.messages AS own WHERE id = ANY($1)";
    let read = |row: &Row| {
        let (branch, ends_branch) = (row.try_get("branch")?, row.try_get("ends_branch")?);
        Ok((MessageId::from_bytes(digest_at(row, "id")?), Placed { branch, ends_branch }))
    };
    db.rows(query, &[&ids]).await?.iter().map(read).collect()
}

async fn new_branch(db: &Db, parent: Option<i64>, fork: usize) -> Result<i64, Fault> {
    let insert = "INSERT INTO ctxfold.branches (parent, fork) VALUES ($1, $2) RETURNING id";
    let row = db.row(insert, &[&parent, &(fork as i64)]).await?;
    number_at(&row.ok_or(Fault::Damaged("a new branch got no id"))?, "id")
}

async fn insert(db: &Db, batch: &[(&StoredMessage, i64)]) -> Result<(), Fault> {
    if batch.is_empty() {
        return Ok(());
    }
    let links = || batch.iter().map(|(link, _)| link);
    let ids: Vec<&[u8]> = links().map(|link| &link.tip.id.as_bytes()[..]).collect();
    let branches: Vec<i64> = batch.iter().map(|(_, branch)| *branch).collect();
    let numbers: Vec<i64> = links().map(|link| link.tip.len as i64).collect();
    let jsons: Vec<&[u8]> = links().map(|link| link.message.json().as_bytes()).collect();
    let insert = "INSERT INTO ctxfold.messages SELECT * FROM unnest($1, $2, $3, $4)";
    db.rows(insert, &[&ids, &branches, &numbers, &jsons]).await.map(drop)
}

pub(super) async fn messages(
    db: &Db,
    tip: Tip,
    from: usize,
    bytes: usize,
) -> Result<Vec<String>, Fault> {
    let query = "
        WITH RECURSIVE runs (branch, last) AS (
            SELECT branch, number FROM ctxfold.messages WHERE id = $1
            UNION
            SELECT parent, fork FROM ctxfold.branches JOIN runs ON branch = id
            WHERE parent IS NOT NULL AND fork >= $2
        )
        SELECT json FROM (
            SELECT number, json, sum(length(json)) OVER (ORDER BY number) - length(json) AS before
            FROM runs, LATERAL (
                SELECT number, json FROM ctxfold.messages
                WHERE branch = runs.branch AND number BETWEEN $2 AND least(last, $2 + $3 - 1)
                ORDER BY number
            ) AS run
        ) AS stretch
        WHERE before < $4 ORDER BY number";
    let (mut found, mut size, from, bytes) = (Vec::new(), 0, from.max(1), bytes.max(1));
    while size < bytes && from + found.len() <= tip.len {
        let left = (bytes - size).min(BATCH_BYTES);
        let [next, count, left] =
            [from + found.len(), left.min(BATCH_MESSAGES), left].map(|number| number as i64);
        let rows = db.rows(query, &[&&tip.id.as_bytes()[..], &next, &count, &left]).await?;
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        for row in rows {
            let json = text_at(&row, "json")?;
            size += json.len();
            found.push(json);
        }
    }
    Ok(found)
}

fn fold_at(row: &Row) -> Result<StoredFold, Fault> {
    Ok(StoredFold {
        handle: text_at(row, "handle")?,
        parent: optional_text_at(row, "parent")?,
        tip: tip_at(row)?,
        format: format_at(row)?,
        scope: text_at(row, "scope")?,
        lookup: optional_text_at(row, "lookup")?,
        generation: number_at(row, "generation")?,
        data: text_at(row, "data")?,
        expires: row.try_get::<_, Option<i64>>("expires")?.map(time),
    })
}

pub(super) async fn fold(db: &Db, handle: &str) -> Result<Option<StoredFold>, Fault> {
    let query = "SELECT * FROM ctxfold.folds WHERE handle = $1";
    db.row(query, &[&handle.as_bytes()]).await?.as_ref().map(fold_at).transpose()
}

pub(super) async fn insert_fold(db: &Db, fold: &StoredFold) -> Result<(), Fault> {
    let StoredFold { handle, parent, tip, format, scope, lookup, generation, data, expires } = fold;
    db.rows(
        "INSERT INTO ctxfold.folds VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        &[
            &handle.as_bytes(),
            &bytes(parent),
            &&tip.id.as_bytes()[..],
            &(tip.len as i64),
            &format.to_string().as_bytes(),
            &scope.as_bytes(),
            &bytes(lookup),
            &i64::from(*generation),
            &now(),
            &data.as_bytes(),
            &expires.map(millis),
        ],
    )
    .await
    .map(drop)
}

pub(super) async fn find_fold(db: &Db, query: &FoldQuery) -> Result<Found, Fault> {
    let statement = "
        SELECT * FROM (
            SELECT ARRAY(
                SELECT (SELECT value FROM ctxfold.facts WHERE key = asked.key AND expires > $5)
                FROM unnest($4) WITH ORDINALITY AS asked (key, rank) ORDER BY rank
            ) AS facts
        ) AS facts LEFT JOIN (
            SELECT handle, parent, tip, len, format, scope, lookup, generation, expires,
                CASE WHEN handle = $3 THEN ''::bytea ELSE data END AS data
            FROM unnest($2) WITH ORDINALITY AS asked (tip, rank) JOIN ctxfold.folds USING (tip)
            WHERE lookup = $1 ORDER BY rank, generation DESC LIMIT 1
        ) AS fold ON true";
    let tips: Vec<&[u8]> = query.tips.iter().map(|tip| &tip.as_bytes()[..]).collect();
    let keys: Vec<&[u8]> = query.facts.iter().map(String::as_bytes).collect();
    let (lookup, held) = (query.lookup.as_bytes(), bytes(&query.held));
    let row = db.row(statement, &[&lookup, &tips, &held, &keys, &now()]).await?;
    let Some(row) = row else { return Ok(Found::default()) };
    let (handle, facts) = (optional_text_at(&row, "handle")?, row.try_get::<_, Vec<_>>("facts")?);
    let facts = facts.into_iter().map(|value: Option<_>| value.map(utf8).transpose());
    Ok(Found {
        fold: query.lacks(handle.as_deref()).map(|_| fold_at(&row)).transpose()?,
        handle,
        facts: facts.collect::<Result<_, _>>()?,
    })
}
