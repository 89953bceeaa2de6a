-- The tool outputs that took the most room
SELECT native_id AS session, item_id, tool_name, full_bytes
FROM items JOIN blobs ON blob_id = item_id JOIN sessions USING (session_id)
WHERE role = 'tool.output' AND NOT inherited
ORDER BY full_bytes DESC LIMIT 50
