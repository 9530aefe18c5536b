//! The statements that list and remove entries, in both SQLite and PostgreSQL. `$1` is each one's
//! only parameter. Those that remove folds give their lookups.
//!
//! They use EXCEPT for NOT IN, which takes PostgreSQL quadratic time once a table is large.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(super) const LIST: &str = "
    SELECT name, len, fold, updated FROM conversations JOIN marks USING (name) WHERE slot = -1
    UNION ALL
    SELECT handle, len, handle, created FROM folds
    WHERE lookup IS NOT NULL AND NOT EXISTS (SELECT 1 FROM folds AS next WHERE next.parent = folds.handle)
    ORDER BY 4 DESC, 1";

const FORGET_CONVERSATION: &str = "DELETE FROM conversations WHERE name = $1 OR archive_of = $1";

/// Keeps the proxy's folds that lead to a newest one which does not descend from `$1`.
const FORGET_FOLDS: &str = "
    WITH RECURSIVE
    doomed (handle) AS (
        SELECT handle FROM folds WHERE handle = $1
        UNION SELECT folds.handle FROM folds JOIN doomed ON folds.parent = doomed.handle
    ),
    kept (handle, parent) AS (
        SELECT handle, parent FROM folds
        WHERE handle IN (SELECT handle FROM folds EXCEPT SELECT handle FROM doomed)
            AND NOT EXISTS (SELECT 1 FROM folds AS next WHERE next.parent = folds.handle)
        UNION SELECT folds.handle, folds.parent FROM folds JOIN kept ON folds.handle = kept.parent
    )
    DELETE FROM folds
    WHERE handle IN (SELECT handle FROM folds WHERE lookup IS NOT NULL EXCEPT SELECT handle FROM kept)
    RETURNING lookup";

const PRUNE_CONVERSATIONS: &str = "DELETE FROM conversations WHERE updated < $1";

const PRUNE_FOLDS: &str = "
    WITH RECURSIVE kept (handle, parent) AS (
        SELECT handle, parent FROM folds WHERE created >= $1
        UNION SELECT folds.handle, folds.parent FROM folds JOIN kept ON folds.handle = kept.parent
    )
    DELETE FROM folds
    WHERE handle IN (SELECT handle FROM folds WHERE lookup IS NOT NULL EXCEPT SELECT handle FROM kept)
    RETURNING lookup";

const PRUNE_EXPIRED_FOLDS: &str = "
    WITH RECURSIVE kept (handle, parent) AS (
        SELECT handle, parent FROM folds
        WHERE (expires IS NULL OR expires > $1)
            AND NOT EXISTS (SELECT 1 FROM folds AS next WHERE next.parent = folds.handle)
        UNION SELECT folds.handle, folds.parent FROM folds JOIN kept ON folds.handle = kept.parent
    )
    DELETE FROM folds
    WHERE handle IN (SELECT handle FROM folds WHERE lookup IS NOT NULL EXCEPT SELECT handle FROM kept)
    RETURNING lookup";

/// Asked first, since a sweep reads the whole store and holds up every writer.
pub(super) const FIND_EXPIRED_FOLD: &str = "
    SELECT 1 FROM folds
    WHERE expires <= $1 AND NOT EXISTS (SELECT 1 FROM folds AS next WHERE next.parent = folds.handle)
    LIMIT 1";

pub(super) const FORGET_FACTS_WITH_PREFIX: &str =
    "DELETE FROM facts WHERE substr(key, 1, length($1)) = $1";

pub(super) const FORGET_EXPIRED_FACTS: &str = "DELETE FROM facts WHERE expires <= $1";

pub(super) const SWEEP: &str = include_str!("sweep.sql");

/// What a forget or a prune runs before it sweeps.
pub(super) struct Removal {
    pub(super) of_conversations: Option<&'static str>,
    pub(super) of_folds: &'static str,
    pub(super) argument: Argument,
    /// Whether the summaries that wait under a removed fold's lookup go too.
    pub(super) takes_summaries: bool,
}

pub(super) enum Argument {
    Name(String),
    Cutoff(i64),
}

impl Removal {
    pub(super) fn forget(name: &str) -> Self {
        Self {
            of_conversations: Some(FORGET_CONVERSATION),
            of_folds: FORGET_FOLDS,
            argument: Argument::Name(name.into()),
            takes_summaries: true,
        }
    }

    pub(super) fn prune(cutoff: SystemTime) -> Self {
        Self {
            of_conversations: Some(PRUNE_CONVERSATIONS),
            of_folds: PRUNE_FOLDS,
            argument: Argument::Cutoff(millis(cutoff)),
            takes_summaries: true,
        }
    }

    pub(super) fn expired() -> Self {
        Self {
            of_conversations: None,
            of_folds: PRUNE_EXPIRED_FOLDS,
            argument: Argument::Cutoff(now()),
            takes_summaries: false,
        }
    }
}

pub(super) fn count() -> String {
    format!("SELECT count(*) AS entries FROM ({LIST}) AS listed")
}

/// A time as the tables hold it.
pub(super) fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}

pub(super) fn now() -> i64 {
    millis(SystemTime::now())
}

pub(super) fn time(millis: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis.max(0) as u64)
}

/// Stands for a script, whatever its comments and line ends.
#[cfg(test)]
pub(super) fn script_digest(script: &str) -> String {
    let lines = script.lines().filter(|line| !line.starts_with("--"));
    let words: Vec<&[u8]> = lines.flat_map(str::split_whitespace).map(str::as_bytes).collect();
    ctxfold_core::handle(&[0; 32], &words)
}
