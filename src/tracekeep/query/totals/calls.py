"""The tool calls behind a count of `stats`, the latest first."""

from typing import Any

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.index.summaries import QUARTER_MS, spans_from, tallied, tallies
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE
from tracekeep.model.item_refs import item_ref
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.listing import TALLY_KINDS, tallied_as
from tracekeep.query.results import results_of
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import Session, sessions_by_id
from tracekeep.query.totals.sums import summed

_LENGTH = 200
_TOOL_AND_FILE = f"""SELECT tool_name, iif(role = '{roles.SHELL_CALL}', NULL, files ->> 0)
    FROM _items WHERE item_id = ?"""


class ToolCall(Struct):
    item_id: int
    # The short id that `show` takes.
    ref: str
    session: Session
    occurred_at: int | None
    tool_name: str | None
    # The file that a file tool was given, or else the first words of the command or arguments.
    text: str
    failed: bool
    # The first words of its output, if it failed.
    error: str | None


class ToolCalls(Struct):
    calls: list[ToolCall]
    total: int
    complete: bool


def read_tool_calls(db: IndexReader, scope: Scope, limit: int, offset: int) -> ToolCalls:
    """The running sums say which quarters of an hour hold the page, and only those are read."""
    since, until = scope.span()  # An age would otherwise mean a later moment to each query.
    scope = Scope({**scope.filters, "since": since, "until": until})
    named, failed = _named(db, scope), bool(scope.filters.get("failed"))
    source, bindings = summed(db, "main._tallies", tallies, scope)
    counted = "failed" if failed else "count"
    sums: list[Any] = db.execute(
        f"""SELECT quarter, sum({counted}), group_concat(chunk) FROM ({source})
        WHERE {counted} AND {named} GROUP BY 1 ORDER BY 1 DESC""",
        (*bindings, *named.bindings),
    ).fetchall()
    total, skipped, quarters, chunks = 0, 0, [], set[int]()
    for quarter, count, in_chunks in sums:
        if total + count <= offset:
            skipped += count
        elif not limit or total < offset + limit:
            quarters.append(quarter or 0)
            chunks.update(map(int, in_chunks.split(",")))
        total += count
    then = Conditions()
    then.among(f"coalesce(occurred_at / {QUARTER_MS}, 0)", quarters)
    then.within("occurred_at", (since, until))
    rows: list[Any] = db.execute(
        f"""SELECT item_id, occurred_at, bad FROM ({tallied(str(then))})
        WHERE {named} AND {"bad" if failed else "1"} ORDER BY 2 DESC, 1 DESC LIMIT ? OFFSET ?""",
        (spans_from(chunks), *then.bindings, *named.bindings, limit or -1, offset - skipped),
    ).fetchall()
    return ToolCalls(_described(db, rows), total, offset + len(rows) >= total)


def _named(db: IndexReader, scope: Scope) -> Conditions:
    given = scope.filters.keys() & TALLY_KINDS
    if len(given) > 1:
        raise InvalidInputError("calls are listed by one of tool, program and edited")
    for name in given:
        return tallied_as(db, name, scope.filters[name])
    where = Conditions()
    where.add("kind = 'tool'")
    return where


def _described(db: IndexReader, rows: list[Any]) -> list[ToolCall]:
    def words(item_id: int) -> str:
        return first_words(db.item_text(item_id) or "", _LENGTH)

    sessions = sessions_by_id(db, (item_id // STRIDE for item_id, _, _ in rows))
    results = results_of(db, (item_id for item_id, _, failed in rows if failed))
    calls = []
    for item_id, at, failed in rows:
        tool, file = db.execute(_TOOL_AND_FILE, (item_id,)).get
        error = words(results[item_id].output_ids[-1]) if item_id in results else None
        where = item_id, item_ref(item_id), sessions[item_id // STRIDE], at
        calls.append(ToolCall(*where, tool, file or words(item_id), bool(failed), error))
    return calls
