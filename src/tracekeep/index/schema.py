"""The format of `index.db`: private tables under the public relations."""

import zlib

from tracekeep.index import edit_relations
from tracekeep.index.relations import RELATIONS

# Raise it when what is derived changes in a way that neither the schema nor a runtime's version
# shows. Indexes then rebuild themselves.
_PROJECTION = 2
PAGE_SIZE = 8192

# Marks are parts of words: many scripts write their vowels with them.
TOKENIZER = "unicode61 remove_diacritics 2 categories 'L* N* Co Mn Mc'"

# The few rows in which `stats` looks for waste. A query must repeat these words to use an index.
HUGE_OUTPUT = "text_bytes >= 40000 AND role = 'tool.output'"
# The few outputs that a page does not find by reading on from their calls.
OUTPUT_REACH = 200
STRAY_OUTPUT = f"item_id - call_item_id NOT BETWEEN 1 AND {OUTPUT_REACH}"
POORLY_CACHED = "input >= 2048 AND coalesce(cached, 0) * 5 < input * 4"

ITEM_SEARCH = f"""
CREATE VIRTUAL TABLE item_search USING fts5(
    text, parts, content = '', contentless_delete = 1, tokenize = "{TOKENIZER}"
);
-- Fewer and larger merges than the defaults make.
INSERT INTO item_search (item_search, rank) VALUES ('hashsize', 16777216);
INSERT INTO item_search (item_search, rank) VALUES ('pgsz', 8100);
INSERT INTO item_search (item_search, rank) VALUES ('automerge', 16);
INSERT INTO item_search (item_search, rank) VALUES ('usermerge', 16);
INSERT INTO item_search (item_search, rank) VALUES ('crisismerge', 64);
"""

_TABLES = f"""
CREATE TABLE _progress (
    store_id TEXT NOT NULL,
    -- 0 until all of the archive has been projected once. Before that it answers no question.
    whole INTEGER NOT NULL DEFAULT 0,
    -- The runtimes and their versions. NULL while Sessions are being read again by newer ones.
    readers TEXT,
    -- Evidence's revision when work last began, and when it was last finished.
    begun INTEGER NOT NULL DEFAULT 0,
    finished INTEGER NOT NULL DEFAULT 0,
    -- The version of genai-prices that priced the calls.
    price_version TEXT,
    -- A hash of the user's own prices, if any were applied.
    own_prices INTEGER
);

CREATE TABLE _sources (
    source_id INTEGER PRIMARY KEY,
    session_id INTEGER,
    runtime TEXT NOT NULL,
    kind TEXT NOT NULL,
    locator TEXT NOT NULL,
    missing INTEGER NOT NULL,
    records INTEGER NOT NULL,
    size INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    -- Why it is not wholly indexed.
    problem TEXT,
    origin TEXT NOT NULL,
    -- The version of the reader that read it, and which state of its bytes that was.
    reader INTEGER,
    extent TEXT
);
CREATE INDEX _sources_by_session ON _sources (session_id);
CREATE INDEX _sources_with_problems ON _sources (session_id) WHERE problem NOT NULL;

CREATE TABLE _records (
    record_id INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL,
    source_position INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    occurred_at INTEGER
);
CREATE INDEX _records_by_source ON _records (source_id);

-- Records that were not simply read.
CREATE TABLE _oddities (record_id INTEGER PRIMARY KEY, status TEXT NOT NULL, kind TEXT);

CREATE TABLE _sessions (
    session_id INTEGER PRIMARY KEY,
    runtime TEXT NOT NULL,
    key TEXT NOT NULL,
    native_id TEXT NOT NULL,
    identity_record_id INTEGER,
    rule TEXT,
    name TEXT,
    generated_title TEXT,
    working_directory TEXT,
    opening TEXT,
    -- The latest of its `_session_facts`.
    branch TEXT,
    git_commit TEXT,
    remote TEXT,
    repository TEXT,
    permission_mode TEXT,
    -- See `projects.py`.
    project TEXT,
    created_at INTEGER,
    last_active_at INTEGER,
    loops INTEGER NOT NULL,
    items INTEGER NOT NULL,
    forked_key TEXT,
    forked_record_id INTEGER,
    forked_rule TEXT,
    forked_heuristic INTEGER,
    delegated_key TEXT,
    delegated_record_id INTEGER,
    delegated_rule TEXT,
    delegated_heuristic INTEGER,
    origin TEXT NOT NULL,
    -- Whether any of its rows may be flagged as inherited.
    was_copied INTEGER NOT NULL DEFAULT 0,
    UNIQUE (key, runtime)
);
CREATE INDEX _sessions_by_native_id ON _sessions (native_id);
CREATE INDEX _sessions_by_launcher ON _sessions (delegated_key) WHERE delegated_key NOT NULL;
CREATE INDEX _sessions_by_original ON _sessions (forked_key) WHERE forked_key NOT NULL;
CREATE INDEX _sessions_by_activity ON _sessions (last_active_at);
CREATE INDEX _sessions_by_place ON _sessions (working_directory, repository, remote, project);

CREATE TABLE _session_facts (
    session_id INTEGER NOT NULL,
    step INTEGER NOT NULL,
    record_id INTEGER NOT NULL,
    occurred_at INTEGER,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    -- 0, 1, 2… within the Session, in reading order.
    position INTEGER NOT NULL,
    PRIMARY KEY (session_id, position)
) WITHOUT ROWID;

-- What side files state, and the Sessions that each subject stands for: see `side_facts.py`.
CREATE TABLE _statements (
    source_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    subject INTEGER NOT NULL,
    record_id INTEGER NOT NULL,
    occurred_at INTEGER,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (source_id, position)
) WITHOUT ROWID;
CREATE INDEX _statements_by_subject ON _statements (subject);
CREATE TABLE _subjects (
    session_id INTEGER NOT NULL, subject INTEGER NOT NULL, PRIMARY KEY (session_id, subject)
) WITHOUT ROWID;
CREATE INDEX _subjects_by_subject ON _subjects (subject);

-- Sessions that began as a retelling of another runtime's: see `imports.py`.
CREATE TABLE _imports (
    session_id INTEGER PRIMARY KEY,
    imported_through INTEGER NOT NULL,
    -- The runtime whose Session of the same key is its original, if there is one.
    retells TEXT,
    original_id INTEGER,
    record_id INTEGER,
    heuristic INTEGER,
    duplicated_through INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE _loops (
    loop_id INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL,
    step INTEGER NOT NULL,
    native_id TEXT,
    start_record_id INTEGER NOT NULL,
    started_at INTEGER,
    rule TEXT NOT NULL,
    heuristic INTEGER NOT NULL,
    end_record_id INTEGER,
    ended_at INTEGER,
    outcome TEXT,
    model TEXT,
    effort TEXT,
    context_window INTEGER,
    inherited INTEGER NOT NULL DEFAULT 0,
    active INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX _loops_by_session ON _loops (session_id);

CREATE TABLE _items (
    item_id INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL,
    loop_id INTEGER,
    loop_position INTEGER,
    step INTEGER NOT NULL,
    occurred_at INTEGER,
    record_id INTEGER NOT NULL,
    role TEXT NOT NULL,
    rule TEXT NOT NULL,
    heuristic INTEGER NOT NULL,
    -- Where its text is, in UTF-8, and after that a call's detail. A length is null for none.
    block_id INTEGER,
    text_start INTEGER,
    text_bytes INTEGER,
    detail_bytes INTEGER,
    -- A hash of the text, by which search tells repeats without reading them.
    digest INTEGER,
    witnesses TEXT,
    variant TEXT,
    has_images INTEGER,
    tool_name TEXT,
    call_item_id INTEGER,
    failed INTEGER,
    exit_code INTEGER,
    duration_ms INTEGER,
    truncated INTEGER,
    output_tokens INTEGER,
    other_session TEXT,
    programs TEXT,
    files TEXT,
    risks TEXT,
    inherited INTEGER NOT NULL DEFAULT 0,
    active INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX _items_by_session ON _items (session_id);
CREATE INDEX _items_by_loop ON _items (loop_id);
-- On an expression: SQLite builds no index for a query's join on a column that leads another.
CREATE INDEX _items_that_failed ON _items (+call_item_id) WHERE failed;
CREATE INDEX _items_refused ON _items (occurred_at) WHERE variant = 'refused';
CREATE INDEX _items_with_risks ON _items (occurred_at) WHERE risks NOT NULL;
CREATE INDEX _items_rewound ON _items (occurred_at) WHERE NOT active;
CREATE INDEX _items_huge ON _items (occurred_at) WHERE {HUGE_OUTPUT};
CREATE INDEX _items_astray ON _items (+call_item_id) WHERE {STRAY_OUTPUT};
CREATE INDEX _items_about_subagents ON _items (other_session) WHERE other_session NOT NULL;
CREATE INDEX _items_that_answer ON _items (loop_id) WHERE role = 'agent.final_answer';

-- The text of consecutive Items of one Session, as one zstd frame.
CREATE TABLE _blocks (block_id INTEGER PRIMARY KEY, data BLOB NOT NULL);

{ITEM_SEARCH}
-- The same for titles, by Session: see `title_search.py`.
CREATE VIRTUAL TABLE item_search_titles USING fts5(
    text, parts, content = '', contentless_delete = 1, tokenize = "{TOKENIZER}"
);

CREATE TABLE _model_calls (
    call_id INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL,
    loop_id INTEGER,
    step INTEGER NOT NULL,
    record_id INTEGER NOT NULL,
    occurred_at INTEGER,
    model TEXT,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER,
    cache_write INTEGER,
    cache_write_1h INTEGER,
    reasoning INTEGER,
    provider TEXT,
    speed TEXT,
    service_tier TEXT,
    web_searches INTEGER NOT NULL,
    charged_usd REAL,
    is_total INTEGER NOT NULL,
    undercounted INTEGER NOT NULL,
    region TEXT,
    cost_usd REAL,
    lower_bound INTEGER NOT NULL,
    inherited INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX _model_calls_by_session ON _model_calls (session_id);
CREATE INDEX _model_calls_poorly_cached ON _model_calls (occurred_at) WHERE {POORLY_CACHED};
CREATE INDEX _model_calls_by_loop ON _model_calls (loop_id);

-- Sums for each chunk of ids and quarter of an hour: see `summaries.py`.
CREATE TABLE _spending (
    chunk INTEGER NOT NULL,
    quarter INTEGER,
    loop_id INTEGER,
    model TEXT,
    calls INTEGER NOT NULL,
    input INTEGER NOT NULL,
    cached INTEGER,
    cache_write INTEGER,
    cache_write_1h INTEGER,
    output INTEGER NOT NULL,
    reasoning INTEGER,
    cost_usd REAL,
    unpriced_calls INTEGER NOT NULL,
    lower_bound_calls INTEGER NOT NULL
);
CREATE INDEX _spending_by_chunk ON _spending (chunk);
CREATE TABLE _tallies (
    chunk INTEGER NOT NULL,
    quarter INTEGER,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    count INTEGER NOT NULL,
    -- How many of them the runtime said had failed or not, and how many have a duration.
    judged INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    timed INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL
);
CREATE INDEX _tallies_by_chunk ON _tallies (chunk);
-- All of `_tallies`, added up.
CREATE TABLE _totals (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    count INTEGER NOT NULL,
    judged INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    timed INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (kind, name)
) WITHOUT ROWID;

-- A row for each model and period of time: see `prices.py`.
CREATE TABLE _prices (model TEXT, schedule BLOB, PRIMARY KEY (model, schedule)) WITHOUT ROWID;

-- Where reading stopped.
CREATE TABLE _states (session_id INTEGER PRIMARY KEY, header BLOB NOT NULL, data BLOB NOT NULL);
-- The entries of history and the family keys, from which `lineage.py` finds copies.
CREATE TABLE _history (session_id INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX _history_by_session ON _history (session_id);
CREATE TABLE _family_keys (
    key TEXT NOT NULL, session_id INTEGER NOT NULL, PRIMARY KEY (key, session_id)
) WITHOUT ROWID;
CREATE INDEX _family_keys_by_session ON _family_keys (session_id);

-- The ledger's last sequence that was projected, and its leaf's hash.
CREATE TABLE _ledger_progress (sequence INTEGER NOT NULL, leaf_hash BLOB);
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

_VIEWS = [f"CREATE VIEW {name} AS {query};" for name, query in RELATIONS.items()]
SCHEMA = "".join([_TABLES, edit_relations.TABLES, *_VIEWS])
VERSION = zlib.crc32(f"{_PROJECTION}{SCHEMA}".encode()) >> 1
