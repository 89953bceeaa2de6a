"""Spending that could have been avoided. Every dollar here is an estimate: see `ESTIMATES`."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE
from tracekeep.index.schema import HUGE_OUTPUT, POORLY_CACHED
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.text import BYTES_A_TOKEN
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import sessions_by_id

ESTIMATES = {
    "cache_rewritten": "what context cost to send again after a pause of 5 minutes or more, "
    "less what reading it from the cache would have cost",
    "repeated_failures": "the Loop's mean cost of a model call, for each time that a command "
    "failed again with no edit in between",
    "huge_outputs": "what each output of about 10,000 tokens or more cost as input, once in full "
    "and then from the cache, until the context shrank",
    "abandoned_branches": "the whole cost of the model calls that a rewind left behind",
}
_PAUSE_MS = 5 * 60_000
# Prices as multiples of plain input's. With them a call's cost is split among its tokens, so the
# estimates follow the user's own prices and what a trace says was charged.
_READ, _WRITE, _WRITE_1H, _OUTPUT = 0.1, 1.25, 2, 5
_UNCACHED = "(c.input - coalesce(c.cached, 0))"
_UNCACHED_WEIGHT = f"""({_UNCACHED} + {_WRITE - 1} * coalesce(c.cache_write, 0)
    + {_WRITE_1H - _WRITE} * coalesce(c.cache_write_1h, 0))"""
# Dollars for a token of plain input, and the multiple of that for a token that was not cached.
_UNIT = (
    f"c.cost_usd / ({_UNCACHED_WEIGHT} + {_READ} * coalesce(c.cached, 0) + {_OUTPUT} * c.output)"
)
_FRESH = f"coalesce({_UNCACHED_WEIGHT} / {_UNCACHED}, 1)"
_OWN = f"inherited != {DUPLICATE}"


class WastefulSession(Struct):
    session: str
    short_id: str
    title: str | None
    count: int
    cost_usd: float | None
    unpriced: int
    # Of its costliest case.
    record_id: int


class Waste(Struct):
    kind: str
    count: int
    # Of the cases that have a price, and None if none has. `unpriced` counts the others.
    cost_usd: float | None
    unpriced: int
    # How the dollars are estimated.
    estimate: str
    total_sessions: int
    # The costliest first.
    sessions: list[WastefulSession]


class _Case(NamedTuple):
    session_id: int
    record_id: int
    usd: float | None


def read_waste(db: IndexReader, scope: Scope, page: slice) -> list[Waste]:
    where = scope.rows(db)
    where.add(_OWN)
    finders = _cache_rewrites, _repeated_failures, _huge_outputs, _abandoned_branches
    return [
        _waste(db, kind, list(map(_Case._make, find(db, where))), page)
        for kind, find in zip(ESTIMATES, finders, strict=True)
    ]


def _waste(db: IndexReader, kind: str, cases: list[_Case], page: slice) -> Waste:
    by_session: dict[int, list[_Case]] = defaultdict(list)
    for case in cases:
        by_session[case.session_id].append(case)
    sums = {session_id: _sums(own) for session_id, own in by_session.items()}
    ranked = sorted(sums, key=lambda each: (-(sums[each][1] or 0), -sums[each][0], each))
    sessions, listed = sessions_by_id(db, ranked[page]), []
    for session_id in ranked[page]:
        session = sessions[session_id]
        worst = max(by_session[session_id], key=lambda case: case.usd or 0)
        names = session.native_id, session.short_id, session.title
        listed.append(WastefulSession(*names, *sums[session_id], worst.record_id))
    return Waste(kind, *_sums(cases), ESTIMATES[kind], len(ranked), listed)


def _sums(cases: list[_Case]) -> tuple[int, float | None, int]:
    priced = [case.usd for case in cases if case.usd is not None]
    return len(cases), sum(priced) if priced or not cases else None, len(cases) - len(priced)


def _cache_rewrites(db: IndexReader, where: Conditions) -> Iterable[Any]:
    """A context that shrank by much was compacted, and a new model has no cache to lose."""
    lost = "(min(c.input, before.input) - coalesce(c.cached, 0))"
    return db.execute(
        f"""SELECT c.session_id, c.record_id, {lost} * ({_FRESH} - {_READ}) * {_UNIT}
        FROM (SELECT * FROM main._model_calls WHERE {POORLY_CACHED} AND {where}) AS c
        CROSS JOIN main._model_calls AS before ON before.call_id = (SELECT call_id
            FROM main._model_calls WHERE call_id BETWEEN c.session_id * {STRIDE} AND c.call_id - 1
                AND model IS c.model ORDER BY call_id DESC LIMIT 1)
        WHERE c.occurred_at - before.occurred_at >= {_PAUSE_MS} AND NOT c.is_total
            AND NOT before.is_total AND (before.cached OR before.cache_write)
            AND c.input * 2 > before.input AND {lost} * 10 > c.input""",
        where.bindings,
    )


def _repeated_failures(db: IndexReader, where: Conditions) -> Iterable[Any]:
    """The same command in between did not fail, so it ends a run of failures, as an edit does."""
    return db.execute(
        f"""WITH failures AS MATERIALIZED (
            SELECT item_id, loop_id, digest FROM main._items WHERE role = '{roles.SHELL_CALL}'
                AND item_id IN (SELECT +call_item_id FROM main._items WHERE failed)),
        repeated AS MATERIALIZED (
            SELECT loop_id, digest FROM failures GROUP BY 1, 2 HAVING count(*) > 1),
        attempts AS MATERIALIZED (
            SELECT item_id, session_id, loop_id, record_id, occurred_at, inherited,
                lag(item_id) OVER (PARTITION BY loop_id, digest ORDER BY item_id) AS earlier
            FROM main._items WHERE loop_id IN (SELECT loop_id FROM repeated)
                AND role = '{roles.SHELL_CALL}' AND (+loop_id, digest) IN repeated),
        means AS MATERIALIZED (
            SELECT loop_id, avg(cost_usd) AS usd FROM main._model_calls
            WHERE loop_id IN (SELECT loop_id FROM repeated) AND NOT is_total GROUP BY 1)
        SELECT session_id, record_id, usd FROM attempts AS r LEFT JOIN means USING (loop_id)
        WHERE item_id IN (SELECT item_id FROM failures)
            AND earlier IN (SELECT item_id FROM failures) AND {where} AND NOT EXISTS (
                SELECT 1 FROM main._edits WHERE item_id > earlier AND item_id < r.item_id)""",
        where.bindings,
    )


def _huge_outputs(db: IndexReader, where: Conditions) -> Iterator[Any]:
    outputs: list[Any] = db.execute(
        f"""SELECT session_id, record_id, step, text_bytes / {BYTES_A_TOKEN} FROM main._items
        WHERE {HUGE_OUTPUT} AND {where} ORDER BY +item_id""",
        where.bindings,
    ).fetchall()
    for session_id, own in groupby(outputs, lambda output: output[0]):
        calls: list[Any] = db.execute(
            f"""SELECT step, input, {_UNIT}, {_FRESH}, cached FROM main._model_calls AS c
            WHERE call_id BETWEEN ? AND ? AND NOT is_total ORDER BY call_id""",
            id_range(session_id),
        ).fetchall()
        steps, carrying = [call[0] for call in calls], _carrying(calls)
        for _, record_id, step, tokens in own:
            usd = 0.0 if calls else None  # No model read it, or its runtime records no usage.
            if (position := bisect(steps, step)) < len(calls):
                _, context, unit, fresh, _ = calls[position]
                usd = unit and min(tokens, context) * (unit * fresh + carrying[position])
            yield session_id, record_id, usd


def _carrying(calls: list[Any]) -> list[float]:
    """For each call, what a token of its input costs in the later calls that still have it."""
    costs = [0.0] * len(calls)
    for position in range(len(calls) - 1, 0, -1):
        _, context, unit, fresh, cached = calls[position]
        if context * 4 > calls[position - 1][1] * 3:
            costs[position - 1] = costs[position] + (unit or 0) * (_READ if cached else fresh)
    return costs


def _abandoned_branches(db: IndexReader, where: Conditions) -> Iterable[Any]:
    """A branch is a run of rewound Items, and has the model calls up to the next Item."""
    last_id = f"(first.session_id + 1) * {STRIDE} - 1"
    return db.execute(
        f"""WITH branches AS MATERIALIZED (
            SELECT session_id, record_id, step AS first_step, (SELECT step FROM main._items
                WHERE item_id BETWEEN first.item_id AND {last_id} AND active
                ORDER BY item_id LIMIT 1) AS next_step
            FROM main._items AS first WHERE NOT active AND {where} AND NOT EXISTS (
                SELECT 1 FROM main._items WHERE item_id = first.item_id - 1 AND NOT active
                    AND {where}))
        SELECT b.session_id, b.record_id, sum(cost_usd)
        FROM branches AS b CROSS JOIN main._model_calls USING (session_id)
        WHERE step >= first_step AND (next_step IS NULL OR step < next_step) AND {_OWN}
        GROUP BY b.session_id, first_step""",
        where.bindings * 2,
    )
