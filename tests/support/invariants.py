"""What must be true of any index. Each query finds the rows that break a rule."""

from support.queries import rows
from tracekeep.model import roles

BREACHES = {
    "no reader has a fault": "SELECT record_id FROM records WHERE status = 'reader_fault'",
    "positions have no holes": """SELECT source_id FROM records GROUP BY source_id
        HAVING min(source_position) != 0 OR max(source_position) + 1 != count(DISTINCT source_position)
        OR count(*) != count(DISTINCT source_position)""",
    "ranges ascend without overlap": """SELECT * FROM (SELECT content_range ->> 'start' AS start,
        lag(content_range ->> 'end') OVER (PARTITION BY source_id ORDER BY source_position) AS before
        FROM records) WHERE start <= before""",
    "locators are unique": "SELECT locator FROM sources GROUP BY origin, 1 HAVING count(*) > 1",
    "identities are unique": "SELECT native_id FROM sessions GROUP BY runtime, 1 HAVING count(*) > 1",
    "a Session has Sources and a proof": """SELECT native_id FROM sessions WHERE source_ids = '[]'
        OR rule IS NULL OR identity_record_id NOT IN (SELECT record_id FROM records)""",
    "no Session is its own parent": """SELECT native_id FROM sessions
        WHERE session_id IN (forked_from ->> 'session_id', delegated_from ->> 'session_id')""",
    "Loops are numbered from 0": """SELECT session_id FROM loops GROUP BY 1
        HAVING max(session_position) + 1 != count(*)""",
    "Loops start and end at Records": """SELECT loop_id FROM loops
        WHERE NOT EXISTS (SELECT 1 FROM records WHERE record_id = start_record_id)
        OR ("end" NOT NULL AND NOT EXISTS (SELECT 1 FROM records WHERE record_id = "end" ->> 'record_id'))
        OR model ->> 'id' = ''""",
    "an Item's witnesses are its Session's Records": """SELECT item_id FROM items, json_each(record_ids)
        LEFT JOIN records ON record_id = value LEFT JOIN sources USING (source_id)
        WHERE sources.session_id IS NOT items.session_id""",
    "witnesses are distinct": """SELECT item_id FROM items WHERE json_array_length(record_ids)
        != (SELECT count(DISTINCT value) FROM json_each(record_ids)) OR record_ids = '[]'""",
    "roles and rules are known": f"""SELECT item_id FROM items WHERE role NOT IN {roles.ALL}
        OR semantic ->> 'role' != role OR rule = ''""",
    "conversation is in a Loop": f"SELECT text FROM items WHERE role IN {roles.CONVERSATION} AND loop_id IS NULL",
    "an Item's Loop is in its Session": """SELECT item_id FROM items LEFT JOIN loops USING (loop_id)
        WHERE (loop_id NOT NULL AND loops.session_id IS NOT items.session_id)
        OR (loop_id IS NULL) != (loop_position IS NULL)""",
    "positions in a Loop are unique": """SELECT loop_id FROM items WHERE loop_id NOT NULL GROUP BY 1
        HAVING count(*) != count(DISTINCT loop_position)""",
    "a Loop has one request at most": """SELECT loop_id FROM items WHERE role = 'human.request'
        GROUP BY 1 HAVING count(*) > 1""",
    "an output answers a call": f"""SELECT output.item_id FROM items AS output
        LEFT JOIN items AS call ON call.item_id = output.call_item_id WHERE output.call_item_id NOT NULL
        AND (call.role IS NULL OR call.role NOT IN {roles.CALLS} OR call.session_id != output.session_id)""",
    "an edit or a commit is of a call": f"""SELECT item_id FROM items WHERE role NOT IN {roles.CALLS}
        AND item_id IN (SELECT item_id FROM edits UNION SELECT item_id FROM commits)""",
    "a shell call has structure": """SELECT item_id FROM items WHERE role = 'agent.tool_call.shell'
        AND coalesce(json_array_length(semantic, '$.value.shell_fragments'), 0) = 0""",
    "reasoning has text unless withheld": """SELECT item_id FROM items WHERE role = 'agent.reasoning'
        AND (text IS NULL) != (semantic ->> '$.value.representation' = 'unavailable')""",
    "blobs are the text": """SELECT item_id FROM items LEFT JOIN blobs ON blob_id = item_id
        WHERE items.text IS NOT blobs.text OR full_bytes != octet_length(blobs.text)""",
    "subsets fit their wholes": """SELECT record_id FROM model_calls
        WHERE coalesce(cached, 0) + coalesce(cache_write, 0) > input OR reasoning > output""",
    "a call's Loop exists": """SELECT record_id FROM model_calls WHERE loop_id NOT NULL
        AND NOT EXISTS (SELECT 1 FROM loops WHERE loops.loop_id = model_calls.loop_id)""",
    "a Loop's usage is its calls' sum": """SELECT loop_id FROM loops WHERE usage ->> 'input'
        IS NOT (SELECT sum(input) FROM model_calls WHERE model_calls.loop_id = loops.loop_id)""",
    "all text is searchable": """SELECT * FROM (SELECT blob_id FROM blobs EXCEPT SELECT rowid FROM item_search)
        UNION ALL SELECT * FROM (SELECT rowid FROM item_search EXCEPT SELECT blob_id FROM blobs)""",
}


def check_invariants(history):
    broken = {
        rule: found[:3] for rule, query in BREACHES.items() if (found := rows(history, query))
    }
    assert broken == {}
