//! The statements that list and remove entries. `$1` is each one's only parameter. Those that
//! remove folds give their lookups.

pub(super) const LIST: &str = "
    SELECT name, len, fold, updated FROM conversations JOIN marks USING (name) WHERE slot = -1
    UNION ALL
    SELECT handle, len, handle, created FROM folds
    WHERE lookup IS NOT NULL AND NOT EXISTS (SELECT 1 FROM folds AS next WHERE next.parent = folds.handle)
    ORDER BY 4 DESC, 1";

pub(super) const FORGET_CONVERSATION: &str =
    "DELETE FROM conversations WHERE name = $1 OR archive_of = $1";

/// Keeps the proxy's folds that lead to a newest one which does not descend from `$1`.
pub(super) const FORGET_FOLDS: &str = "
    WITH RECURSIVE
    doomed (handle) AS (
        SELECT handle FROM folds WHERE handle = $1
        UNION SELECT folds.handle FROM folds JOIN doomed ON folds.parent = doomed.handle
    ),
    kept (handle, parent) AS (
        SELECT handle, parent FROM folds
        WHERE handle NOT IN (SELECT handle FROM doomed)
            AND NOT EXISTS (SELECT 1 FROM folds AS next WHERE next.parent = folds.handle)
        UNION SELECT folds.handle, folds.parent FROM folds JOIN kept ON folds.handle = kept.parent
    )
    DELETE FROM folds WHERE lookup IS NOT NULL AND handle NOT IN (SELECT handle FROM kept)
    RETURNING lookup";

pub(super) const PRUNE_CONVERSATIONS: &str = "DELETE FROM conversations WHERE updated < $1";

pub(super) const PRUNE_FOLDS: &str = "
    WITH RECURSIVE kept (handle, parent) AS (
        SELECT handle, parent FROM folds WHERE created >= $1
        UNION SELECT folds.handle, folds.parent FROM folds JOIN kept ON folds.handle = kept.parent
    )
    DELETE FROM folds WHERE lookup IS NOT NULL AND handle NOT IN (SELECT handle FROM kept)
    RETURNING lookup";

pub(super) const FORGET_FACTS_WITH_PREFIX: &str =
    "DELETE FROM facts WHERE substr(key, 1, length($1)) = $1";

pub(super) const FORGET_EXPIRED_FACTS: &str = "DELETE FROM facts WHERE expires <= $1";

pub(super) const SWEEP: &str = include_str!("sweep.sql");
