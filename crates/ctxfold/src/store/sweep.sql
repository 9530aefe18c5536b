-- Removes what belonged to forgotten conversations, then the messages that nothing reaches.

DELETE FROM settings WHERE name IN (SELECT name FROM settings EXCEPT SELECT name FROM conversations);
DELETE FROM marks WHERE name IN (SELECT name FROM marks EXCEPT SELECT name FROM conversations);

WITH RECURSIVE reached (handle) AS (
    SELECT fold FROM marks WHERE fold IS NOT NULL
    UNION
    SELECT folds.parent FROM folds JOIN reached USING (handle) WHERE folds.parent IS NOT NULL
)
DELETE FROM folds
WHERE handle IN (SELECT handle FROM folds WHERE lookup IS NULL EXCEPT SELECT handle FROM reached);

WITH RECURSIVE reached (branch, number) AS (
    SELECT branch, number FROM messages
    WHERE id IN (SELECT tip FROM marks UNION SELECT tip FROM folds)
    UNION
    SELECT branches.parent, branches.fork FROM branches JOIN reached ON reached.branch = branches.id
    WHERE branches.parent IS NOT NULL
),
kept (branch, number) AS (SELECT branch, max(number) FROM reached GROUP BY branch)
DELETE FROM messages WHERE id IN (
    SELECT messages.id FROM messages LEFT JOIN kept USING (branch)
    WHERE messages.number > coalesce(kept.number, 0)
);

DELETE FROM branches WHERE NOT EXISTS (SELECT 1 FROM messages WHERE messages.branch = branches.id);
