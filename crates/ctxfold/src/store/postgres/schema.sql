-- Format version 1. The tables are those of sqlite/schema.sql, which explains them. Text is bytea,
-- since it may hold NUL and must not depend on the database's encoding.

CREATE TABLE store (version bigint NOT NULL, secret bytea NOT NULL);

CREATE TABLE branches (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    parent bigint,
    fork bigint NOT NULL
);

CREATE TABLE messages (
    id bytea PRIMARY KEY,
    branch bigint NOT NULL,
    number bigint NOT NULL,
    json bytea NOT NULL,
    UNIQUE (branch, number)
);

CREATE TABLE conversations (
    name bytea PRIMARY KEY,
    version bigint NOT NULL,
    archive_of bytea,
    updated bigint NOT NULL
);

CREATE TABLE settings (name bytea PRIMARY KEY, settings bytea NOT NULL);

CREATE TABLE marks (
    name bytea NOT NULL,
    slot bigint NOT NULL,
    tip bytea NOT NULL,
    len bigint NOT NULL,
    fold bytea,
    state bytea NOT NULL,
    PRIMARY KEY (name, slot)
);

CREATE TABLE folds (
    handle bytea PRIMARY KEY,
    parent bytea,
    tip bytea NOT NULL,
    len bigint NOT NULL,
    format bytea NOT NULL,
    scope bytea NOT NULL,
    lookup bytea,
    generation bigint NOT NULL,
    created bigint NOT NULL,
    data bytea NOT NULL
);

CREATE INDEX folds_by_tip ON folds (tip, lookup, generation);
CREATE INDEX folds_by_parent ON folds (parent);

-- With room in each page and no index on `expires`, a fact is rewritten in place.
CREATE TABLE facts (key bytea PRIMARY KEY, value bytea NOT NULL, expires bigint NOT NULL)
    WITH (fillfactor = 70);
