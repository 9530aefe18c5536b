-- Format version 3. A fold's `created` is raised when it is used, and its `data` may be encrypted.

-- These tell whether a message is still needed, so a sweep need not read the whole store.
CREATE INDEX marks_by_tip ON marks (tip);
CREATE INDEX branches_by_parent ON branches (parent, fork);

DROP INDEX folds_by_expiry;
DROP INDEX folds_by_parent;
