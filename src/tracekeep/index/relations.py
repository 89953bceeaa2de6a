"""The public SQL relations, as views of the index's private tables."""

from tracekeep.index.edit_relations import COMMITS, EDITS
from tracekeep.model.facts import PULL_REQUEST, REFUSED
from tracekeep.model.ids import LEDGER, STRIDE
from tracekeep.model.roles import FINAL_ANSWER

# A table's `inherited`: the original is in the index too, or the copy is all there is.
OWN, DUPLICATE, ONLY_COPY = 0, 1, 2

# Of a row of `_sessions`, which for its pull requests must be named `s`.
SESSION_TITLE = "coalesce(name, generated_title, opening)"
PULL_REQUESTS = f"""(SELECT json_group_array(DISTINCT value) FROM _session_facts
    WHERE session_id = s.session_id AND kind = '{PULL_REQUEST}')"""
# Of a row of `_items`.
IS_REFUSED = f"variant IS '{REFUSED}'"
# Of a row of `_loops` that is named `l`.
IS_ANSWERED = f"""EXISTS (SELECT 1 FROM main._items
    WHERE loop_id = l.loop_id AND role = '{FINAL_ANSWER}')"""

_STRENGTH = "iif({}, 'heuristic', 'structural')"
_BOOLEAN = "json(CASE {} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END)"


def _parent(link: str) -> str:
    """A parent that is not indexed is unresolved, and has no `session_id`."""
    members = f"""'session_id', parent.session_id, 'record_id', s.{link}_record_id,
        'rule', s.{link}_rule, 'evidence_strength', {_STRENGTH.format(f"s.{link}_heuristic")},
        'native_id', coalesce(parent.native_id, s.{link}_key),
        'unresolved', json(iif(parent.session_id IS NULL, 'true', NULL))"""
    return f"""(
        SELECT {_present(members)} FROM (SELECT 1) LEFT JOIN _sessions AS parent
            ON parent.key = s.{link}_key AND parent.runtime = s.runtime
        WHERE s.{link}_key != s.key)"""


def _present(members: str) -> str:
    """A JSON object without its null members."""
    return f"json_patch('{{}}', json_object({members}))"


def _sum_if_all(column: str) -> str:
    return f"'{column}', iif(count({column}) = count(*), sum({column}), NULL)"


_IMPORTED_FROM = f"""(
    SELECT json_object('session_id', original_id, 'record_id', record_id,
        'evidence_strength', {_STRENGTH.format("heuristic")})
    FROM _imports WHERE session_id = s.session_id AND original_id NOT NULL)"""
_BLOB = "iif(text_bytes IS NULL, NULL, json_object('blob_id', item_id))"
_OTHER_SESSION = """iif(other_session IS NULL, NULL, (
    SELECT other.session_id FROM _sessions AS other JOIN _sessions AS own USING (runtime)
    WHERE other.key = i.other_session AND own.session_id = i.session_id))"""
_TEXT_VALUE = f"'text', json({_BLOB}), 'has_images', json(iif(has_images, 'true', 'false'))"
_TEXT = "iif(text_bytes IS NULL, NULL, _text(block_id, text_start, text_bytes))"
_CALL_VALUE = """'{' || concat_ws(',',
    iif(tool_name IS NULL, NULL, '"tool_name":' || json_quote(tool_name)),
    _detail(block_id, text_start, text_bytes, detail_bytes)) || '}'"""
_OUTPUT_MEMBERS = f"""'call_item_id', call_item_id, 'text', json({_BLOB}), 'exit_code', exit_code,
    'failed', {_BOOLEAN.format("failed")}, 'duration_ms', duration_ms,
    'refused', json(iif({IS_REFUSED}, 'true', NULL)),
    'runtime_truncated', {_BOOLEAN.format("truncated")}, 'runtime_output_tokens', output_tokens"""
_VALUE = f"""CASE role
    WHEN 'tool.output' THEN {_present(_OUTPUT_MEMBERS)}
    WHEN 'agent.tool_call' THEN {_CALL_VALUE}
    WHEN 'agent.tool_call.shell' THEN {_CALL_VALUE}
    WHEN 'agent.reasoning' THEN {_present(f"'representation', variant, 'text', json({_BLOB})")}
    WHEN 'runtime.instructions' THEN {_present(f"'text', json({_BLOB}), 'category', variant")}
    WHEN 'runtime.compaction_summary' THEN {_present(f"'summary', json({_BLOB})")}
    WHEN 'agent.delegation' THEN {_present(f"{_TEXT_VALUE}, 'child_session_id', {_OTHER_SESSION}")}
    WHEN 'subagent.activity'
        THEN {_present(f"{_TEXT_VALUE}, 'subagent_session_id', {_OTHER_SESSION}")}
    WHEN 'subagent.report' THEN {_present(f"{_TEXT_VALUE}, 'source_session_id', {_OTHER_SESSION}")}
    ELSE {_present(f"{_TEXT_VALUE}, 'category', variant")} END"""
_USAGE = _present(
    f"'input', sum(input), {_sum_if_all('cached')}, {_sum_if_all('cache_write')},"
    f" 'output', sum(output), {_sum_if_all('reasoning')}"
)

RELATIONS = {
    "sources": "SELECT source_id, locator, runtime, missing, session_id, kind, origin"
    " FROM _sources",
    "records": """
        SELECT record_id, source_id, source_position,
            json_object('start', start, 'end', start + size) AS content_range,
            iif(fingerprint = zeroblob(32), NULL, lower(hex(fingerprint))) AS fingerprint,
            occurred_at,
            coalesce((SELECT status FROM _oddities WHERE record_id = r.record_id), 'ok') AS status
        FROM _records AS r""",
    "sessions": f"""
        SELECT session_id, runtime, native_id, identity_record_id, created_at, name,
            working_directory,
            (SELECT json_group_array(source_id) FROM _sources WHERE session_id = s.session_id)
                AS source_ids,
            {_parent("forked")} AS forked_from, {_parent("delegated")} AS delegated_from,
            rule, last_active_at, origin, {SESSION_TITLE} AS title, project, branch, git_commit,
            remote, {PULL_REQUESTS} AS pull_requests, permission_mode,
            {_IMPORTED_FROM} AS imported_from
        FROM _sessions AS s""",
    "session_facts": "SELECT session_id, position AS session_position, kind, value, record_id,"
    " occurred_at FROM _session_facts",
    "loops": f"""
        SELECT loop_id, session_id, loop_id % {STRIDE} AS session_position, native_id,
            start_record_id,
            iif(end_record_id IS NULL, NULL,
                {_present("'record_id', end_record_id, 'outcome', outcome")}) AS "end",
            iif(model IS NULL, NULL,
                {_present("'id', model, 'effort', effort, 'context_window', context_window")})
                AS model,
            (SELECT iif(count(*), {_USAGE}, NULL) FROM _model_calls
                WHERE loop_id = l.loop_id AND inherited != {DUPLICATE}) AS usage,
            rule, {_STRENGTH.format("heuristic")} AS evidence_strength, outcome, started_at,
            ended_at, inherited > 0 AS inherited, active
        FROM _loops AS l""",
    "items": f"""
        SELECT item_id, session_id, loop_id, loop_position, occurred_at,
            concat('[', record_id, witnesses, ']') AS record_ids,
            '{{"role":"' || role || '","value":' || {_VALUE} || ',"evidence_strength":"'
                || {_STRENGTH.format("heuristic")} || '"}}' AS semantic,
            role, {_TEXT} AS text,
            coalesce(tool_name, (SELECT tool_name FROM _items WHERE item_id = i.call_item_id))
                AS tool_name,
            failed, exit_code, call_item_id, rule, inherited > 0 AS inherited, active,
            {_STRENGTH.format("heuristic")} AS evidence_strength, duration_ms, programs, files,
            {IS_REFUSED} AS refused
        FROM _items AS i""",
    "blobs": f"""
        SELECT item_id AS blob_id, {_TEXT} AS text, text_bytes AS full_bytes,
            estimated_tokens({_TEXT}) AS estimated_tokens
        FROM _items WHERE text_bytes NOT NULL""",
    "model_calls": f"""
        SELECT session_id, loop_id, record_id, occurred_at, model, input, cached, cache_write,
            output, reasoning, cost_usd, cache_write_1h, inherited > 0 AS inherited, lower_bound,
            provider, speed, service_tier, web_searches, charged_usd, is_total, region
        FROM _model_calls WHERE inherited != {DUPLICATE}""",
    "edits": EDITS,
    "commits": COMMITS,
    "trace_records": f"""
        SELECT record_id, uuid, agent_id, agent, cycle,
            (SELECT session_id FROM _sessions WHERE key = agent_id || '/' || cycle
                AND runtime = '{LEDGER}') AS session_id,
            position, behavior, occurred_at, logged_at, body IS NULL AS erased, body
        FROM _trace_records""",
    "trace_edges": "SELECT record_id, upstream_record_id, kind FROM _trace_edges",
}
