-- Format version 2. A proxy's fold carries the end of its writer's retention, if there is one.

ALTER TABLE folds ADD COLUMN expires bigint;
CREATE INDEX folds_by_expiry ON folds (expires) WHERE expires IS NOT NULL;

-- A dump that is restored over a new store must fail, and not leave replicas with two secrets.
CREATE UNIQUE INDEX store_has_one_row ON store ((true));
