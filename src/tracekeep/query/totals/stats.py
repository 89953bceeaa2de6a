"""How agents worked: tools, programs, edits, interruptions, the costliest Loops, waste and risk."""

from typing import Any

import apsw
from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.index.relations import DUPLICATE, IS_ANSWERED
from tracekeep.index.summaries import COUNTS, spending, tallies
from tracekeep.model import roles
from tracekeep.model.facts import REFUSED
from tracekeep.model.ids import STRIDE
from tracekeep.model.text import first_words
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.listing import count_sessions
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import sessions_by_id
from tracekeep.query.totals.risk import Risk, read_risk
from tracekeep.query.totals.sums import summed
from tracekeep.query.totals.waste import Waste, read_waste

_REQUEST_LENGTH = 100
ORDERS = {"count": "count", "failures": "failed", "time": "duration_ms"}
# A limit, which is -1 for none, and an offset.
_Page = tuple[int, int]


class Tally(Struct):
    name: str
    count: int
    # Calls that the runtime reported as failed, and their share of all. None if it never says.
    failed: int | None
    failure_rate: float | None
    # Over the calls whose duration is known.
    total_ms: int | None
    mean_ms: float | None


class CostlyLoop(Struct):
    session: str
    short_id: str
    loop: int
    started_at: int | None
    outcome: str | None
    model: str | None
    calls: int
    input: int
    output: int
    # Of the calls that have a price.
    cost_usd: float | None
    unpriced_calls: int
    # Priced calls for which the provider may have billed more.
    lower_bound_calls: int
    # The first words of its first input.
    request: str | None
    start_record_id: int


class Stats(Struct):
    # As `sessions` counts them: with subagents, and with the ledger's `cycles` apart.
    sessions: int
    loops: int
    completed: int
    interrupted: int
    failed: int
    # The Loops whose runtime states no outcome: with a final answer, and without.
    answered: int
    unanswered: int
    steering: int
    compactions: int
    tool_calls: int
    # Calls that were not allowed. They are no failures.
    refused: int
    tools: list[Tally]
    programs: list[Tally]
    # By calls that edit them.
    files: list[Tally]
    costliest_loops: list[CostlyLoop]
    waste: list[Waste]
    risk: Risk
    # False if a limit cut one of the lists.
    complete: bool
    cycles: int = 0


def read_stats(db: IndexReader, scope: Scope, order: str, limit: int, offset: int = 0) -> Stats:
    if order not in ORDERS:
        raise InvalidInputError(f"stats are sorted by {', '.join(ORDERS)}; not by {order!r}")
    wanted = limit + 1 if limit else -1, offset
    sessions, cycles = count_sessions(db, scope)
    counted = _counted(db, scope, ORDERS[order], wanted)
    lists: list[Any] = [
        _shown(db, scope, kind, counted[kind]) for kind in ("tool", "program", "file")
    ]
    lists.append(_costliest(db, scope, wanted))
    items = {name: count for name, count, *_ in counted["role"]}
    page = slice(offset, offset + limit if limit else None)
    waste, risk = read_waste(db, scope, page), read_risk(db, scope, page)
    has_all = risk.complete and all(len(each.sessions) == each.total_sessions for each in waste)
    numbers: list[Any] = [
        sessions,
        *_loops(db, scope),
        items.get(roles.STEERING, 0),
        items.get(roles.COMPACTION_SUMMARY, 0),
        counted["all"][0][1] or 0,
        _refused(db, scope),
        *(each[: limit or None] for each in lists),
        waste,
        risk,
        has_all and (not limit or all(len(each) <= limit for each in lists)),
        cycles,
    ]
    return Stats(*numbers)


def _counted(db: apsw.Connection, scope: Scope, order: str, page: _Page) -> dict[str, list[Any]]:
    """The first rows of each kind of tally, and under "all" the number of calls.

    Their names are not masked yet, since masking all would search every Session.
    """
    summing = ", ".join(f"sum({name}) AS {name}" for name in COUNTS)
    totals, bindings = "totals AS NOT MATERIALIZED (SELECT * FROM main._totals)", list[Any]()
    if scope.filters:
        source, bindings = summed(db, "main._tallies", tallies, scope)
        by_name = f"SELECT kind, name, {summing} FROM ({source}) GROUP BY 1, 2"
        totals = f"totals AS MATERIALIZED ({by_name})"
    # Runtimes spell one tool in different cases. With `max`, SQLite gives the most used spelling.
    tools = f"""(SELECT kind, name, {summing}, max(count) FROM totals WHERE kind = 'tool'
        GROUP BY name COLLATE NOCASE)"""
    pages = {"tool": page, "program": page, "file": page, "role": (-1, 0)}
    tops = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT kind, name, {", ".join(COUNTS)}
        FROM {tools if kind == "tool" else "totals"} WHERE kind = '{kind}'
        ORDER BY {order} DESC, count DESC, name LIMIT {limit:d} OFFSET {offset:d})"""
        for kind, (limit, offset) in pages.items()
    )
    calls = "SELECT 'all', '', sum(count), 0, 0, 0, 0 FROM totals WHERE kind = 'tool'"
    found: dict[str, list[Any]] = {kind: [] for kind in (*pages, "all")}
    for kind, *row in db.execute(f"WITH {totals} {tops} UNION ALL {calls}", bindings):
        found[kind].append(row)
    return found


def _shown(db: IndexReader, scope: Scope, kind: str, rows: list[Any]) -> list[Tally]:
    names = db.tally_names(kind, [row[0] for row in rows], scope.sessions(db))
    return [_tally(name, *row[1:]) for name, row in zip(names, rows, strict=True)]


def _tally(name: str, count: int, judged: int, failed: int, timed: int, duration: int) -> Tally:
    failures = (failed, failed / count) if judged else (None, None)
    times = (duration, duration / timed) if timed else (None, None)
    return Tally(name, count, *failures, *times)


def _loops(db: apsw.Connection, scope: Scope) -> Any:
    where = Conditions()
    where.add(f"inherited != {DUPLICATE}")
    where.of_sessions("session_id", scope.sessions(db))
    where.within("started_at", scope.span())
    outcomes = ", ".join(
        f"count(*) FILTER (WHERE outcome = '{name}')"
        for name in ("completed", "interrupted", "failed")
    )
    query = f"""SELECT count(*), {outcomes},
        count(*) FILTER (WHERE outcome IS NULL AND {IS_ANSWERED}) FROM _loops AS l WHERE {where}"""
    loops, *counted = db.execute(query, where.bindings).get
    return loops, *counted, loops - sum(counted)


def _refused(db: apsw.Connection, scope: Scope) -> int:
    where = scope.rows(db)
    where.add(f"variant = '{REFUSED}' AND inherited != {DUPLICATE}")
    calls = "count(DISTINCT coalesce(call_item_id, item_id))"
    return int(db.execute(f"SELECT {calls} FROM main._items WHERE {where}", where.bindings).get)


def _costliest(db: IndexReader, scope: Scope, page: _Page) -> list[CostlyLoop]:
    source, bindings = summed(db, "_spending", spending, scope)
    rows: list[Any] = db.execute(
        f"""SELECT session_id, loop_id % {STRIDE}, started_at, outcome, model, calls, input, output,
            cost, unpriced, low, (SELECT min(item_id) FROM _items WHERE loop_id = l.loop_id
                AND role IN {roles.REQUEST, roles.DELEGATION}), start_record_id
        FROM (SELECT loop_id, sum(calls) AS calls, sum(input) AS input, sum(output) AS output,
                sum(cost_usd) AS cost, sum(unpriced_calls) AS unpriced,
                sum(lower_bound_calls) AS low
            FROM ({source}) WHERE loop_id NOT NULL GROUP BY 1
            ORDER BY cost DESC, sum(input + output) DESC, 1 LIMIT ? OFFSET ?)
        CROSS JOIN _loops AS l USING (loop_id) ORDER BY cost DESC, input + output DESC, loop_id""",
        (*bindings, *page),
    ).fetchall()
    sessions, loops = sessions_by_id(db, (row[0] for row in rows)), []
    for session_id, *facts, request_id, record_id in rows:
        session, text = sessions[session_id], request_id and db.item_text(request_id)
        facts += [text and first_words(text, _REQUEST_LENGTH)]
        facts += [record_id]
        loops.append(CostlyLoop(session.native_id, session.short_id, *facts))
    return loops
