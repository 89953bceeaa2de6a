"""The tables and relations of the edits and commits that calls make."""

from tracekeep.model.edits import FOLDER_REMOVAL
from tracekeep.model.facts import REFUSED

TABLES = """
-- The columns are those of `EditFact` and `CommitFact`. Content stays in the call's Item.
CREATE TABLE _edits (
    item_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    file TEXT NOT NULL,
    new_file TEXT,
    name TEXT NOT NULL,
    old_name TEXT,
    kind TEXT NOT NULL,
    lines_added INTEGER,
    lines_removed INTEGER,
    exact INTEGER NOT NULL,
    form TEXT NOT NULL,
    rule TEXT NOT NULL,
    if_passed INTEGER,
    if_failed INTEGER,
    output_id INTEGER,
    PRIMARY KEY (item_id, position)
) WITHOUT ROWID;
CREATE INDEX _edits_by_name ON _edits (name);
CREATE INDEX _edits_by_old_name ON _edits (old_name) WHERE old_name NOT NULL;

CREATE TABLE _commits (
    item_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    -- Empty for a quiet commit, which was made if its output did not fail. It is not in `commits`.
    hash TEXT NOT NULL,
    branch TEXT,
    subject TEXT,
    action TEXT NOT NULL,
    output_id INTEGER NOT NULL,
    PRIMARY KEY (item_id, position)
) WITHOUT ROWID;
CREATE INDEX _commits_by_hash ON _commits (substr(hash, 1, 7));
"""

# A script that failed with no exit code may have been stopped before it began.
_SUCCEEDED = f"""CASE WHEN o.item_id IS NULL THEN NULL WHEN o.variant IS '{REFUSED}' THEN 0
    WHEN o.failed IS NOT 1 THEN e.if_passed
    WHEN e.if_failed AND o.exit_code IS NULL THEN NULL ELSE e.if_failed END"""
_OUTCOME = f"""CASE WHEN o.variant IS '{REFUSED}' THEN 'refused'
    ELSE CASE {_SUCCEEDED} WHEN 1 THEN 'succeeded' WHEN 0 THEN 'failed' ELSE 'unknown' END END"""
_OF_CALL = "i.item_id, i.session_id, i.loop_id, i.occurred_at"
_MARKS = "i.inherited > 0 AS inherited, i.active"


def _from_root(path: str, schema: str) -> str:
    """Some runtimes tell a Session's folder only in a side file, or late."""
    return f"""iif({path} GLOB '[/~$]*' OR {path} GLOB '?:/*', {path}, coalesce(
        (SELECT rtrim(replace(working_directory, '\\', '/'), '/') || '/' FROM {schema}_sessions
            WHERE session_id = i.session_id), '') || {path})"""


def edits_where(condition: str, schema: str = "main.") -> str:
    """The rows of `edits`, unmasked, for a condition on `_edits AS e` and its call, `i`."""
    return f"""
        SELECT {_OF_CALL}, e.position, {_from_root("e.file", schema)} AS file,
            {_from_root("e.new_file", schema)} AS new_file, e.kind, e.lines_added, e.lines_removed,
            {_OUTCOME} AS outcome, {_SUCCEEDED} AS succeeded, e.exact, e.rule,
            e.output_id AS output_item_id, {_MARKS}
        FROM {schema}_edits AS e JOIN {schema}_items AS i ON i.item_id = e.item_id
        LEFT JOIN {schema}_items AS o ON o.item_id = e.output_id WHERE {condition}"""


# Of `_edits AS e` and its call, `i`: the file as the edit leaves it.
EDITED_PATH = _from_root("coalesce(e.new_file, e.file)", "")
OF_FILE = f"e.rule != '{FOLDER_REMOVAL}'"
EDITS = edits_where(OF_FILE, "")
COMMITS = f"""
    SELECT {_OF_CALL}, c.hash, c.branch, c.subject, c.action, c.output_id AS output_item_id,
        {_MARKS}
    FROM _commits AS c JOIN _items AS i ON i.item_id = c.item_id WHERE c.hash != ''"""
