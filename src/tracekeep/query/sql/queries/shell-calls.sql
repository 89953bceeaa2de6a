-- The latest commands that ran a program
SELECT native_id AS session, datetime(occurred_at / 1000, 'unixepoch', 'localtime') AS time,
    text AS command
FROM items JOIN sessions USING (session_id)
WHERE programs NOT NULL AND :program IN (SELECT value FROM json_each(programs)) AND NOT inherited
ORDER BY occurred_at DESC
