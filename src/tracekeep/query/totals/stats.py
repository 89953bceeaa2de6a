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
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import sessions_by_id
from tracekeep.query.totals.risk import Risk, read_risk
from tracekeep.query.totals.sums import summed
from tracekeep.query.totals.waste import Waste, read_waste

_REQUEST_LENGTH = 100
ORDERS = {"count": "count", "failures": "failed", "time": "duration_ms"}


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
    # Sessions that have any of these Loops.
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


def read_stats(db: IndexReader, scope: Scope, order: str, limit: int) -> Stats:
    if order not in ORDERS:
        raise InvalidInputError(f"stats are sorted by {', '.join(ORDERS)}; not by {order!r}")
    wanted = limit + 1 if limit else -1
    counted = _counted(db, scope, ORDERS[order], wanted)
    lists: list[Any] = [
        _shown(db, scope, kind, counted[kind]) for kind in ("tool", "program", "file")
    ]
    lists.append(_costliest(db, scope, wanted))
    items = {name: count for name, count, *_ in counted["role"]}
    waste, risk = read_waste(db, scope, limit), read_risk(db, scope, limit)
    has_all = risk.complete and all(len(each.sessions) == each.total_sessions for each in waste)
    numbers: list[Any] = [
        *_loops(db, scope),
        items.get(roles.STEERING, 0),
        items.get(roles.COMPACTION_SUMMARY, 0),
        counted["all"][0][1] or 0,
        _refused(db, scope),
        *(each[: limit or None] for each in lists),
        waste,
        risk,
        has_all and (not limit or all(len(each) <= limit for each in lists)),
    ]
    return Stats(*numbers)


def _counted(db: apsw.Connection, scope: Scope, order: str, limit: int) -> dict[str, list[Any]]:
    """The first rows of each kind of tally, and under "all" the number of calls.

    Their names are not masked yet, since masking all would search every Session.
    """
    totals, bindings = "totals AS NOT MATERIALIZED (SELECT * FROM main._totals)", list[Any]()
    if scope.filters:
        source, bindings = summed(db, "main._tallies", tallies, scope)
        sums = ", ".join(f"sum({name}) AS {name}" for name in COUNTS)
        totals = f"totals AS MATERIALIZED (SELECT kind, name, {sums} FROM ({source}) GROUP BY 1, 2)"
    limits = {"tool": limit, "program": limit, "file": limit, "role": -1}
    tops = " UNION ALL ".join(
        f"SELECT * FROM (SELECT * FROM totals WHERE kind = '{kind}'"
        f" ORDER BY {order} DESC, count DESC, name LIMIT {most:d})"
        for kind, most in limits.items()
    )
    calls = "SELECT 'all', '', sum(count), 0, 0, 0, 0 FROM totals WHERE kind = 'tool'"
    found: dict[str, list[Any]] = {kind: [] for kind in (*limits, "all")}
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
    query = f"""SELECT count(DISTINCT session_id), count(*), {outcomes},
        count(*) FILTER (WHERE outcome IS NULL AND {IS_ANSWERED}) FROM _loops AS l WHERE {where}"""
    sessions, loops, *counted = db.execute(query, where.bindings).get
    return sessions, loops, *counted, loops - sum(counted)


def _refused(db: apsw.Connection, scope: Scope) -> int:
    where = scope.rows(db)
    where.add(f"variant = '{REFUSED}' AND inherited != {DUPLICATE}")
    calls = "count(DISTINCT coalesce(call_item_id, item_id))"
    return int(db.execute(f"SELECT {calls} FROM main._items WHERE {where}", where.bindings).get)


def _costliest(db: IndexReader, scope: Scope, limit: int) -> list[CostlyLoop]:
    source, bindings = summed(db, "_spending", spending, scope)
    rows: list[Any] = db.execute(
        f"""SELECT session_id, loop_id % {STRIDE}, started_at, outcome, model, calls, input, output,
            cost, unpriced, low, (SELECT min(item_id) FROM _items WHERE loop_id = l.loop_id
                AND role IN {roles.REQUEST, roles.DELEGATION}), start_record_id
        FROM (SELECT loop_id, sum(calls) AS calls, sum(input) AS input, sum(output) AS output,
                sum(cost_usd) AS cost, sum(unpriced_calls) AS unpriced,
                sum(lower_bound_calls) AS low
            FROM ({source}) WHERE loop_id NOT NULL GROUP BY 1
            ORDER BY cost DESC, sum(input + output) DESC, 1 LIMIT ?)
        CROSS JOIN _loops AS l USING (loop_id) ORDER BY cost DESC, input + output DESC, loop_id""",
        (*bindings, limit),
    ).fetchall()
    sessions, loops = sessions_by_id(db, (row[0] for row in rows)), []
    for session_id, *facts, request_id, record_id in rows:
        session, text = sessions[session_id], request_id and db.item_text(request_id)
        facts += [text and first_words(text, _REQUEST_LENGTH)]
        facts += [record_id]
        loops.append(CostlyLoop(session.native_id, session.short_id, *facts))
    return loops
