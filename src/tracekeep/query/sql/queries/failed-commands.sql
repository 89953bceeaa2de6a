-- The latest shell commands that failed
SELECT native_id AS session, datetime(call.occurred_at / 1000, 'unixepoch', 'localtime') AS time,
    output.exit_code, call.text AS command
FROM items AS output JOIN items AS call ON call.item_id = output.call_item_id
JOIN sessions ON sessions.session_id = call.session_id
WHERE output.failed AND call.role = 'agent.tool_call.shell' AND NOT call.inherited
ORDER BY call.occurred_at DESC
