-- What people said to an agent that was under way, the latest first
SELECT native_id AS session, datetime(occurred_at / 1000, 'unixepoch', 'localtime') AS time, text
FROM items JOIN sessions USING (session_id)
WHERE role = 'human.steering' AND NOT inherited
ORDER BY occurred_at DESC
