//! Listing and removing entries, with the statements that SQLite runs too.

use std::collections::HashSet;

use tokio_postgres::Row;

use super::Fault;
use super::connection::{Db, Parameter, number_at, optional_text_at, text_at};
use crate::store::upkeep::{self, Argument, Removal};
use crate::store::{Listing, summaries_prefix};

pub(super) async fn list(db: &Db) -> Result<Vec<Listing>, Fault> {
    let read = |row: &Row| {
        let (name, fold) = (text_at(row, "name")?, optional_text_at(row, "fold")?);
        Ok(Listing::new(name, number_at(row, "len")?, fold, upkeep::time(row.try_get("updated")?)))
    };
    db.rows(upkeep::LIST, &[]).await?.iter().map(read).collect()
}

/// Says how many entries went.
pub(super) async fn remove(db: &Db, removal: &Removal) -> Result<usize, Fault> {
    let argument: &dyn Parameter = match &removal.argument {
        Argument::Name(name) => &name.as_bytes(),
        Argument::Cutoff(cutoff) => cutoff,
    };
    // Compiling these statements takes the server longer than running them.
    db.script("SET LOCAL jit = off").await?;
    let before = count(db).await?;
    if let Some(statement) = removal.of_conversations {
        db.rows(statement, &[argument]).await?;
    }
    let removed = db.rows(removal.of_folds, &[argument]).await?;
    let lookups: HashSet<String> =
        removed.iter().map(|row| text_at(row, "lookup")).collect::<Result<_, _>>()?;
    if removal.takes_summaries {
        for lookup in lookups {
            let prefix = summaries_prefix(&lookup);
            db.rows(upkeep::FORGET_FACTS_WITH_PREFIX, &[&prefix.as_bytes()]).await?;
        }
    }
    db.script(upkeep::SWEEP).await?;
    let after = count(db).await?;
    // Last, since a claim of an expired fact waits from here until the commit.
    db.rows(upkeep::FORGET_EXPIRED_FACTS, &[&upkeep::now()]).await?;
    Ok(before - after)
}

/// Deletes expired facts, and says whether a fold has expired too.
pub(super) async fn expire(db: &Db) -> Result<bool, Fault> {
    let has_fold = db.row(upkeep::FIND_EXPIRED_FOLD, &[&upkeep::now()]).await?.is_some();
    db.rows(upkeep::FORGET_EXPIRED_FACTS, &[&upkeep::now()]).await?;
    Ok(has_fold)
}

async fn count(db: &Db) -> Result<usize, Fault> {
    db.row(&upkeep::count(), &[]).await?.map_or(Ok(0), |row| number_at(&row, "entries"))
}
