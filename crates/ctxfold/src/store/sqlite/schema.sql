-- Format version 1. Times are milliseconds since 1970.

CREATE TABLE secret (bytes BLOB NOT NULL) STRICT;

-- A run of consecutive messages, which follows message `fork` of the branch `parent`. A chain is a
-- few such runs, so any stretch of it is read by an index, with no walk from link to link.
CREATE TABLE branches (
    id INTEGER PRIMARY KEY,
    parent INTEGER,
    fork INTEGER NOT NULL
) STRICT;

CREATE TABLE messages (
    id BLOB NOT NULL UNIQUE,
    branch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (branch, number)
) STRICT;

CREATE TABLE conversations (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    archive_of TEXT,
    updated INTEGER NOT NULL
) STRICT;

-- Apart from its conversation, whose row is rewritten on every message.
CREATE TABLE settings (name TEXT PRIMARY KEY, settings TEXT NOT NULL) STRICT;

-- Slot -1 is a conversation's head, and the others are its checkpoints.
CREATE TABLE marks (
    name TEXT NOT NULL,
    slot INTEGER NOT NULL,
    tip BLOB NOT NULL,
    len INTEGER NOT NULL,
    fold TEXT,
    state TEXT NOT NULL,
    PRIMARY KEY (name, slot)
) STRICT, WITHOUT ROWID;

CREATE TABLE folds (
    handle TEXT PRIMARY KEY,
    parent TEXT,
    tip BLOB NOT NULL,
    len INTEGER NOT NULL,
    format TEXT NOT NULL,
    scope TEXT NOT NULL,
    lookup TEXT,
    generation INTEGER NOT NULL,
    created INTEGER NOT NULL,
    data TEXT NOT NULL
) STRICT;

CREATE INDEX folds_by_tip ON folds (tip, lookup, generation);
CREATE INDEX folds_by_parent ON folds (parent);

CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER NOT NULL) STRICT;

CREATE INDEX facts_by_expiry ON facts (expires);
