//! The schema `ctxfold`. It is not written until it is known to be one that this release reads.

use tokio_postgres::Row;

use super::Fault;
use super::connection::{Db, digest_at, number_at};

/// The script at index n takes a store from version n to n + 1. A released one never changes.
const MIGRATIONS: [&str; 3] =
    [include_str!("schema.sql"), include_str!("schema-2.sql"), include_str!("schema-3.sql")];
pub(super) const VERSION: usize = MIGRATIONS.len();

/// Writers share one advisory lock, "ctxfold" in ASCII. Whoever migrates or sweeps has it alone.
pub(super) const SHARED: &str = "SELECT pg_advisory_xact_lock_shared(27994083157830756)";
pub(super) const ALONE: &str = "SELECT pg_advisory_xact_lock(27994083157830756)";

pub(super) struct Header {
    version: usize,
    secret: [u8; 32],
}

impl Header {
    /// Fails if the store is not the one that was opened with `secret`.
    pub(super) fn check(&self, secret: &[u8; 32]) -> Result<(), Fault> {
        if self.secret == *secret { Ok(()) } else { Err(Fault::Replaced) }
    }
}

/// The header of a store that is known to exist, unless a later release has migrated it.
pub(super) async fn header(db: &Db) -> Result<Header, Fault> {
    header_at(db.row("SELECT * FROM ctxfold.store", &[]).await?.as_ref())
}

pub(super) fn header_at(row: Option<&Row>) -> Result<Header, Fault> {
    let row = row.ok_or(Fault::Damaged("the table `store` is empty"))?;
    let (found, known) = (number_at(row, "version")?, VERSION as u32);
    if found > known {
        return Err(Fault::Newer { found, known });
    }
    Ok(Header { version: found as usize, secret: digest_at(row, "secret")? })
}

/// `None` if there is no store yet.
pub(super) async fn find(db: &Db) -> Result<Option<Header>, Fault> {
    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'ctxfold'";
    let tables = db.rows(tables, &[]).await?;
    if tables.is_empty() {
        return Ok(None);
    }
    if !tables.iter().any(|table| table.try_get::<_, &str>(0).is_ok_and(|name| name == "store")) {
        return Err(Fault::Damaged("the schema `ctxfold` has another program's tables"));
    }
    header(db).await.map(Some)
}

/// Creates or migrates the store if need be, and gives its secret.
pub(super) async fn bring_up_to_date(db: &Db, found: Option<Header>) -> Result<[u8; 32], Fault> {
    if let Some(header) = found.filter(|header| header.version == VERSION) {
        return Ok(header.secret);
    }
    db.begin(ALONE).await?;
    // While it waits for a table, as behind a backup, every reader waits behind it.
    db.script("SET LOCAL lock_timeout = '500ms'").await?;
    db.end(migrate(db).await).await
}

async fn migrate(db: &Db) -> Result<[u8; 32], Fault> {
    let new = || Header { version: 0, secret: crate::store::new_secret() };
    let Header { version, secret } = find(db).await?.unwrap_or_else(new);
    // IF NOT EXISTS would need the right to create one, even where an administrator has.
    if db.row("SELECT 1 FROM pg_namespace WHERE nspname = 'ctxfold'", &[]).await?.is_none() {
        db.script("CREATE SCHEMA ctxfold").await?;
    }
    for script in &MIGRATIONS[version..] {
        db.script(script).await?;
    }
    if version == 0 {
        db.rows("INSERT INTO store VALUES (0, $1)", &[&&secret[..]]).await?;
    }
    db.rows("UPDATE store SET version = $1", &[&(VERSION as i64)]).await?;
    Ok(secret)
}

#[cfg(test)]
mod tests {
    #[test]
    fn released_migrations_stay_as_they_are() {
        let digests = super::MIGRATIONS.map(crate::store::sql::script_digest);
        assert_eq!(digests[..3], ["1pm9bbs8keqqw78f", "wns0habqy5dmrwdc", "q6m8wkde2gzv6rh8"]);
    }
}
