//! The statements for upkeep that SQLite and PostgreSQL both run, and times as their tables hold them.
//!
//! They use EXCEPT for NOT IN, which takes PostgreSQL quadratic time once a table is large.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Removal, summaries_prefix};

/// A sweep holds up other writers, so it commits after about this long and lets them in.
pub(super) const SWEEP_SLICE: Duration = Duration::from_millis(50);

pub(super) const LIST_NAMED: &str =
    "SELECT name, len, fold, updated FROM conversations JOIN marks USING (name) WHERE slot = -1";

pub(super) const LIST_PROXY_FOLDS: &str = "
    SELECT handle, parent, tip, len, format, scope, lookup, created, expires
    FROM folds WHERE lookup IS NOT NULL";

/// Follows `UPDATE folds`. A null, which stands for never, wins on either side.
pub(super) const RENEWAL: &str = "
    SET created = $1,
        expires = CASE WHEN expires IS NULL OR expires > $2 THEN expires ELSE $2 END
    WHERE handle = $3";

pub(super) const LIST_FACTS: &str =
    "SELECT key, value FROM facts WHERE key >= $1 AND key < $1 || '~' AND expires > $2";

/// Those that have expired, and those of folds that are gone. A handle has 16 characters.
pub(super) const REMOVE_DEAD_FACTS: &str = "
    DELETE FROM facts WHERE expires <= $1 OR key >= 'fold ' AND key < 'fold ~'
        AND NOT EXISTS (SELECT 1 FROM folds WHERE handle = substr(facts.key, 6, 16))";

/// Follows the removal of named conversations.
pub(super) const REMOVE_THEIR_PARTS: &str = "
    DELETE FROM settings
    WHERE name IN (SELECT name FROM settings EXCEPT SELECT name FROM conversations);
    DELETE FROM marks WHERE name IN (SELECT name FROM marks EXCEPT SELECT name FROM conversations);
    WITH RECURSIVE reached (handle) AS (
        SELECT fold FROM marks WHERE fold IS NOT NULL
        UNION
        SELECT folds.parent FROM folds JOIN reached USING (handle) WHERE folds.parent IS NOT NULL
    )
    DELETE FROM folds
    WHERE handle IN (SELECT handle FROM folds WHERE lookup IS NULL EXCEPT SELECT handle FROM reached)";

/// Whether something points at the message `own`, and so needs it and all before it.
macro_rules! is_pointed_at {
    () => {
        "(EXISTS (SELECT 1 FROM folds WHERE tip = own.id)
          OR EXISTS (SELECT 1 FROM marks WHERE tip = own.id)
          OR EXISTS (SELECT 1 FROM branches AS next
                     WHERE next.parent = own.branch AND next.fork = own.number))"
    };
}

/// The branches whose last message nothing needs. It only reads, so it holds up no writer.
pub(super) const FIND_LOOSE_BRANCHES: &str = concat!(
    "SELECT id FROM branches WHERE NOT coalesce((SELECT ",
    is_pointed_at!(),
    " FROM messages AS own WHERE branch = branches.id ORDER BY number DESC LIMIT 1), false)
     ORDER BY id"
);

/// Removes some of the unneeded messages from the end of the branch `$1`.
pub(super) const TRIM_BRANCH: &str = concat!(
    "WITH latest AS (
         SELECT id, branch, number FROM messages WHERE branch = $1 ORDER BY number DESC LIMIT 128
     )
     DELETE FROM messages WHERE branch = $1 AND number > coalesce(
         (SELECT max(number) FROM latest AS own WHERE ",
    is_pointed_at!(),
    "), (SELECT min(number) - 1 FROM latest)
     )
     RETURNING number"
);

/// Gives the branch's parent, which may now be loose in its turn.
pub(super) const REMOVE_EMPTY_BRANCH: &str = "
    DELETE FROM branches WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM messages WHERE branch = $1)
    RETURNING parent";

pub(super) enum Argument {
    Text(String),
    Time(i64),
}

impl Removal {
    /// A statement that gives a row for each thing that it removes, and what to run it with, one
    /// argument at a time.
    pub(super) fn statement(&self) -> (&'static str, Vec<Argument>) {
        match self {
            Self::Conversation(name) => (
                "DELETE FROM conversations WHERE name = $1 OR archive_of = $1 RETURNING 1",
                vec![Argument::Text(name.clone())],
            ),
            Self::ConversationsBefore(cutoff) => (
                "DELETE FROM conversations WHERE updated < $1 RETURNING 1",
                vec![Argument::Time(millis(*cutoff))],
            ),
            Self::Folds(handles) => (
                "DELETE FROM folds WHERE handle = $1 RETURNING 1",
                handles.iter().cloned().map(Argument::Text).collect(),
            ),
            Self::Summaries(scopes) => (
                "DELETE FROM facts WHERE key >= $1 AND key < $1 || '~' RETURNING 1",
                scopes.iter().map(|scope| Argument::Text(summaries_prefix(scope))).collect(),
            ),
        }
    }

    pub(super) fn is_of_conversations(&self) -> bool {
        matches!(self, Self::Conversation(_) | Self::ConversationsBefore(_))
    }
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
