"""The index's tables and relations for the ledger's Traces."""

SCHEMA = """
-- The last sequence projected, and a value that only that history has there.
CREATE TABLE _ledger_progress (sequence INTEGER NOT NULL, mark BLOB);
INSERT INTO _ledger_progress VALUES (0, NULL);

CREATE TABLE _trace_records (
    record_id INTEGER PRIMARY KEY,
    uuid TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    cycle TEXT NOT NULL,
    position INTEGER NOT NULL,
    logged_at INTEGER NOT NULL,
    behavior TEXT,
    occurred_at INTEGER,
    body TEXT
);
CREATE INDEX _trace_records_by_uuid ON _trace_records (uuid);
CREATE INDEX _trace_records_by_cycle ON _trace_records (cycle, agent_id);

CREATE TABLE _trace_edges (
    record_id INTEGER NOT NULL,
    upstream_record_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (record_id, upstream_record_id, kind)
) WITHOUT ROWID;
CREATE INDEX _trace_edges_by_upstream ON _trace_edges (upstream_record_id);
"""

RELATIONS = {
    "trace_records": """
        SELECT record_id, uuid, agent_id, agent, cycle,
            (SELECT session_id FROM _sessions WHERE key = agent_id || '/' || cycle
                AND runtime = 'ledger') AS session_id,
            position, behavior, occurred_at, logged_at, body IS NULL AS erased, body
        FROM _trace_records""",
    "trace_edges": "SELECT record_id, upstream_record_id, kind FROM _trace_edges",
}
