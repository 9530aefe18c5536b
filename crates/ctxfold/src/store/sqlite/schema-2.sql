-- Format version 2. A proxy's fold carries the end of its writer's retention, if there is one.

ALTER TABLE folds ADD COLUMN expires INTEGER;
CREATE INDEX folds_by_expiry ON folds (expires) WHERE expires IS NOT NULL;
