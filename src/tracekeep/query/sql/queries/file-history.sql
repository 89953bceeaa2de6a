-- The calls on files whose path ends like this, the latest first
SELECT native_id AS session, datetime(occurred_at / 1000, 'unixepoch', 'localtime') AS time,
    item_id, tool_name, file.value AS file
FROM items JOIN sessions USING (session_id), json_each(files) AS file
WHERE substr(file.value, -length(:file)) = :file AND NOT inherited
ORDER BY occurred_at DESC
