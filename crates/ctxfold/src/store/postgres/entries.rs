//! Listing and removing entries, with the statements that SQLite runs too.

use std::time::Instant;

use tokio_postgres::Row;

use super::Fault;
use super::connection::{Db, format_at, number_at, optional_text_at, text_at, tip_at};
use crate::store::sql::{self, Argument};
use crate::store::{Listing, ProxyFold, Removal};

pub(super) async fn named(db: &Db) -> Result<Vec<Listing>, Fault> {
    let read = |row: &Row| {
        let (name, fold) = (text_at(row, "name")?, optional_text_at(row, "fold")?);
        Ok(Listing::named(name, number_at(row, "len")?, fold, sql::time(row.try_get("updated")?)))
    };
    db.rows(sql::LIST_NAMED, &[]).await?.iter().map(read).collect()
}

pub(super) async fn proxy_folds(db: &Db) -> Result<Vec<ProxyFold>, Fault> {
    let read = |row: &Row| {
        Ok(ProxyFold {
            handle: text_at(row, "handle")?,
            parent: optional_text_at(row, "parent")?,
            tip: tip_at(row)?,
            format: format_at(row)?,
            scope: text_at(row, "scope")?,
            lookup: text_at(row, "lookup")?,
            used: sql::time(row.try_get("created")?),
            expires: row.try_get::<_, Option<i64>>("expires")?.map(sql::time),
        })
    };
    db.rows(sql::LIST_PROXY_FOLDS, &[]).await?.iter().map(read).collect()
}

pub(super) async fn facts(db: &Db, prefix: &str) -> Result<Vec<(String, String)>, Fault> {
    let read = |row: &Row| Ok((text_at(row, "key")?, text_at(row, "value")?));
    db.rows(sql::LIST_FACTS, &[&prefix.as_bytes(), &sql::now()]).await?.iter().map(read).collect()
}

pub(super) async fn remove(db: &Db, removal: &Removal) -> Result<usize, Fault> {
    let (statement, arguments) = removal.statement();
    let mut removed = 0;
    for argument in &arguments {
        removed += match argument {
            Argument::Text(text) => db.rows(statement, &[&text.as_bytes()]).await?.len(),
            Argument::Time(time) => db.rows(statement, &[time]).await?.len(),
        };
    }
    if removed > 0 && removal.is_of_conversations() {
        db.script(&format!("SET LOCAL jit = off; {}", sql::REMOVE_THEIR_PARTS)).await?;
    }
    Ok(removed)
}

pub(super) async fn remove_expired_facts(db: &Db) -> Result<(), Fault> {
    db.rows(sql::REMOVE_DEAD_FACTS, &[&sql::now()]).await.map(drop)
}

pub(super) async fn loose_branches(db: &Db) -> Result<Vec<i64>, Fault> {
    db.rows(sql::FIND_LOOSE_BRANCHES, &[]).await?.iter().map(|row| number_at(row, "id")).collect()
}

/// Trims the `loose` branches for one slice of time, and gives those that are left to do.
pub(super) async fn trim(db: &Db, mut loose: Vec<i64>) -> Result<Vec<i64>, Fault> {
    db.script("SET LOCAL jit = off").await?;
    let started = Instant::now();
    while let Some(&branch) = loose.last().filter(|_| started.elapsed() < sql::SWEEP_SLICE) {
        if db.rows(sql::TRIM_BRANCH, &[&branch]).await?.is_empty() {
            loose.pop();
            if let Some(removed) = db.row(sql::REMOVE_EMPTY_BRANCH, &[&branch]).await? {
                loose.extend(removed.try_get::<_, Option<i64>>("parent")?);
            }
        }
    }
    Ok(loose)
}
