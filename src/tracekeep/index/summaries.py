"""Running sums of model calls and tool calls, so that `usage` and `stats` read few rows.

A summary row covers one quarter of an hour, the unit in which time zones differ, and one chunk of
a Session's ids, so that an append sums only the last chunk again.
"""

from collections.abc import Iterable
from typing import Any

import apsw

from tracekeep.index.edit_relations import EDITED_PATH, OF_FILE
from tracekeep.index.relations import DUPLICATE
from tracekeep.model import roles
from tracekeep.model.facts import EDIT
from tracekeep.model.ids import STRIDE, id_range

CHUNK = 2000
QUARTER_MS = 900_000

# The `value` of a call's `files`, from the root if the Session's folder is known.
FULL_PATH = """iif(working_directory IS NULL OR value GLOB '[/\\~]*' OR value GLOB '?:*', value,
    rtrim(working_directory, '/') || '/' || iif(value GLOB './*', substr(value, 3), value))"""
_SPANS = "spans AS MATERIALIZED (SELECT value ->> 0 AS low, value ->> 1 AS high FROM json_each(?))"
COUNTS = ("count", "judged", "failed", "timed", "duration_ms")


def spending(where: str = "1") -> str:
    """Rows of `_spending`, for the ranges of ids that are bound as JSON."""
    return f"""WITH {_SPANS}
    SELECT call_id / {CHUNK}, occurred_at / {QUARTER_MS}, loop_id, model, count(*), sum(input),
        sum(cached), sum(cache_write), sum(cache_write_1h), sum(output), sum(reasoning),
        sum(cost_usd), count(*) - count(cost_usd), sum(lower_bound)
    FROM spans CROSS JOIN _model_calls ON call_id BETWEEN low AND high
    WHERE inherited != {DUPLICATE} AND {where} GROUP BY 1, 2, 3, 4"""


def tallies(where: str = "1") -> str:
    """Rows of `_tallies`, for ranges of ids that each reach to their Session's end."""
    return f"""SELECT chunk, quarter, kind, name, count(*), count(bad), coalesce(sum(bad), 0),
        count(took), coalesce(sum(took), 0) FROM ({tallied(where)}) GROUP BY 1, 2, 3, 4"""


def tallied(where: str) -> str:
    """What `tallies` adds up: a row for each Item, under each kind and name that it counts for."""
    counted = (*roles.CALLS, roles.STEERING, roles.COMPACTION_SUMMARY)
    output = f"role = '{roles.TOOL_OUTPUT}'"
    of_item = "bad, took, item_id, occurred_at"
    # Calls meet their outputs by grouping: SQLite would join them without an index. An output may
    # be written just before its call, and so in the chunk before.
    return f"""WITH {_SPANS},
    results AS MATERIALIZED (
        SELECT iif({output}, call_item_id, item_id) AS item_id, max(failed) AS bad,
            sum(duration_ms) AS reported, max(iif({output}, occurred_at, NULL)) AS ended_at
        FROM spans CROSS JOIN _items ON _items.item_id BETWEEN low - {CHUNK} AND high
        WHERE iif({output}, call_item_id >= low, role IN {counted} AND _items.item_id >= low)
        GROUP BY 1 HAVING NOT min({output})),
    facts AS MATERIALIZED (
        SELECT item_id / {CHUNK} AS chunk, occurred_at / {QUARTER_MS} AS quarter, session_id,
            role, tool_name, programs, item_id, variant, occurred_at,
            bad, coalesce(reported, iif(ended_at >= occurred_at, ended_at - occurred_at, NULL))
                AS took
        FROM results CROSS JOIN _items USING (item_id)
        WHERE inherited != {DUPLICATE} AND {where}
            AND (role != '{roles.DELEGATION}' OR tool_name NOT NULL))
    SELECT chunk, quarter, iif(role IN {roles.CALLS}, 'tool', 'role') AS kind,
        iif(role IN {roles.CALLS}, coalesce(tool_name, ''), role) AS name, {of_item} FROM facts
    UNION ALL SELECT chunk, quarter, 'program', value, {of_item}
        FROM facts, json_each(programs) WHERE programs NOT NULL
    UNION ALL SELECT chunk, quarter, 'file', {EDITED_PATH}, {of_item}
        FROM facts AS i CROSS JOIN _edits AS e USING (item_id)
        WHERE variant = '{EDIT}' AND {OF_FILE}
        GROUP BY item_id, 4"""


# Amendments, lineage and new prices all change rows in place.
_TRIGGERS = """
CREATE TEMP TRIGGER IF NOT EXISTS item_changed
AFTER UPDATE OF role, occurred_at, tool_name, call_item_id, failed, duration_ms, programs, variant,
    inherited ON main._items
BEGIN
    SELECT touch_item(min(new.item_id, coalesce(new.call_item_id, new.item_id),
        coalesce(old.call_item_id, new.item_id)));
END;
CREATE TEMP TRIGGER IF NOT EXISTS call_changed AFTER UPDATE ON main._model_calls
BEGIN SELECT touch_call(new.call_id); END;
"""
_CHUNKS = f"spans CROSS JOIN {{}} ON chunk BETWEEN low / {CHUNK} AND high / {CHUNK}"
_ADD_TO_TOTALS = f"""WITH {_SPANS} INSERT INTO _totals
SELECT kind, name, {", ".join(f"?2 * sum({name})" for name in COUNTS)}
FROM {_CHUNKS.format("_tallies")} WHERE 1 GROUP BY 1, 2
ON CONFLICT DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in COUNTS)}"""


class Summaries:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        # The chunks that changed since the last update.
        self._items: set[int] = set()
        self._calls: set[int] = set()
        for name, chunks in (("touch_item", self._items), ("touch_call", self._calls)):
            note: Any = lambda row_id, chunks=chunks: chunks.add(row_id // CHUNK)  # noqa: E731
            db.create_scalar_function(name, note)
        db.execute(_TRIGGERS)

    def touch(self, *, items: Iterable[int], calls: Iterable[int]) -> None:
        """Note that these rows, and perhaps all after them in their Sessions, came or went."""
        self._items.update({row_id // CHUNK for row_id in items})
        self._calls.update({row_id // CHUNK for row_id in calls})

    def update(self) -> None:
        if self._calls:
            self._replace("_spending", spending(), spans_from(self._calls))
        if self._items:
            spans = spans_from(self._items)
            self._db.execute(_ADD_TO_TOTALS, (spans, -1))
            self._replace("_tallies", tallies(), spans)
            self._db.execute(_ADD_TO_TOTALS, (spans, 1))
            self._db.execute("DELETE FROM _totals WHERE count = 0")
        self._items.clear()
        self._calls.clear()

    def _replace(self, table: str, rows: str, spans: str) -> None:
        stale = f"SELECT {table}.rowid FROM {_CHUNKS.format(table)}"
        self._db.execute(f"WITH {_SPANS} DELETE FROM {table} WHERE rowid IN ({stale})", (spans,))
        self._db.execute(f"INSERT INTO {table} {rows}", (spans,))


def spans_from(chunks: set[int]) -> str:
    """For each Session, the ids from the first of its chunks to its end, as JSON."""
    first = {chunk * CHUNK // STRIDE: chunk * CHUNK for chunk in sorted(chunks, reverse=True)}
    return str([[low, id_range(session)[1]] for session, low in reversed(first.items())])
