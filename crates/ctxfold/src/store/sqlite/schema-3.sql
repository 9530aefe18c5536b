-- Format version 3. A fold's `created` is raised when it is used, and its `data` may be encrypted.

-- What follows the first few megabytes of a message. SQLite copies a value twice to write it, so a
-- huge message is written a piece at a time.
CREATE TABLE pieces (
    message BLOB NOT NULL,
    position INTEGER NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (message, position)
) STRICT;

CREATE TRIGGER pieces_go_with_their_message AFTER DELETE ON messages BEGIN
    DELETE FROM pieces WHERE message = old.id;
END;

-- These tell whether a message is still needed, so a sweep need not read the whole store.
CREATE INDEX marks_by_tip ON marks (tip);
CREATE INDEX branches_by_parent ON branches (parent, fork);

-- `expires` lies behind `data` in a row, so without this a listing would read every fold's text.
CREATE INDEX proxy_folds ON folds (handle, parent, tip, len, format, scope, lookup, created, expires)
WHERE lookup IS NOT NULL;
DROP INDEX folds_by_expiry;
DROP INDEX folds_by_parent;
