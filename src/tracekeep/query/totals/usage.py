"""Tokens and their cost, added up or call by call."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any

import apsw
from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.index.relations import DUPLICATE
from tracekeep.index.summaries import QUARTER_MS, spending
from tracekeep.model.ids import STRIDE
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import define
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import Session, find_session, sessions_by_id
from tracekeep.query.totals.sums import SESSION_OF_CHUNK, summed
from tracekeep.when import period_name

_LOCAL = f"quarter * {QUARTER_MS // 1000}, 'unixepoch', 'localtime'"
_IN_ZONE = "_wall_clock(quarter), 'unixepoch'"
_OF_SESSION = "(SELECT {} FROM {} WHERE session_id = owner)"
# What a row is added up by, given its `quarter`, its `model` and the Session that is its `owner`.
KEYS = {
    "day": f"date({_LOCAL})",
    "week": f"date({_LOCAL}, '-6 days', 'weekday 1')",
    "month": f"strftime('%Y-%m', {_LOCAL})",
    "model": "model",
    "project": _OF_SESSION.format("project", "_sessions"),
    "runtime": _OF_SESSION.format("runtime", "_sessions"),
    "origin": _OF_SESSION.format("origin", "_sessions"),
    # The Session that launched it, at any depth.
    "session": """iif(owner NOT IN (SELECT session_id FROM _sessions WHERE delegated_key NOT NULL),
        owner, (WITH RECURSIVE up (id) AS (SELECT owner UNION SELECT parent.session_id
            FROM up JOIN _sessions AS own ON own.session_id = id
            JOIN _sessions AS parent ON parent.key = own.delegated_key
                AND parent.runtime = own.runtime)
        SELECT coalesce(min(id) FILTER (WHERE NOT EXISTS (SELECT 1 FROM _sessions AS own
            JOIN _sessions AS parent ON parent.key = own.delegated_key
                AND parent.runtime = own.runtime WHERE own.session_id = id)), min(id)) FROM up))""",
}
PERIODS = ("day", "week", "month")
# What the rows of any other key can be ranked by.
MEASURES = {"cost": "cost_usd", "input": "input", "output": "output"}
# Names the row of calls that have no key: no time, no model or no folder.
UNKNOWN = "unknown"
_SUMMED = """calls input cached cache_write cache_write_1h output reasoning cost_usd unpriced_calls
    lower_bound_calls"""


class UsageRow(Struct):
    """`input` includes `cached` and `cache_write`; `output` includes `reasoning`."""

    # A date, a week's Monday, a month, a name, a folder or a native id. None if not known.
    key: str | None
    calls: int
    input: int
    cached: int | None
    cache_write: int | None
    cache_write_1h: int | None
    output: int
    reasoning: int | None
    # Of the calls that have a price. None if none has.
    cost_usd: float | None
    unpriced_calls: int
    # Priced calls for which the provider may have billed more.
    lower_bound_calls: int
    # In a report by session.
    session: Session | None = None


class Usage(Struct):
    by: str
    # Periods in order of time; anything else with the costliest first.
    rows: list[UsageRow]
    # Of all rows, also those that a limit left out.
    total: UsageRow
    unpriced_models: list[str | None]
    complete: bool


class ModelCall(Struct):
    record_id: int
    session: str
    short_id: str
    loop: int | None
    occurred_at: int | None
    model: str | None
    input: int
    cached: int | None
    cache_write: int | None
    cache_write_1h: int | None
    output: int
    reasoning: int | None
    cost_usd: float | None
    # Whether the provider may have billed more.
    lower_bound: bool


class ModelCalls(Struct):
    calls: list[ModelCall]
    complete: bool


def _key(by: str, zone: tzinfo | None = None) -> str:
    if by not in KEYS:
        raise InvalidInputError(f"usage is by {', '.join(KEYS)}; not by {by!r}")
    return KEYS[by].replace(_LOCAL, _IN_ZONE) if zone else KEYS[by]


def _set_wall_clock(db: apsw.Connection, zone: tzinfo) -> None:
    """SQLite knows only this machine's zone."""

    @cache
    def seconds(quarter: int | None) -> float | None:
        if quarter is None:
            return None
        at = datetime.fromtimestamp(quarter * QUARTER_MS // 1000, zone)
        return at.replace(tzinfo=UTC).timestamp()

    define(db, _wall_clock=seconds)


def launchers(db: apsw.Connection, sessions: Conditions) -> dict[int, int]:
    """For each subagent among the Sessions, `s`, the Session that it counts with."""
    subagents = f"""SELECT session_id AS owner FROM _sessions AS s
        WHERE delegated_key NOT NULL AND {sessions}"""
    query = f"SELECT owner, {KEYS['session']} FROM ({subagents})"
    return dict(list[Any](db.execute(query, sessions.bindings)))


def _of_model(scope: Scope) -> Conditions:
    where = Conditions()
    if (model := scope.filters.get("model")) is not None:
        # One model's whole name is often the start of another's.
        is_whole = "EXISTS (SELECT 1 FROM _spending AS named WHERE named.model = ?)"
        part = f"instr(lower(coalesce(model, '')), lower(?)) OR (model IS NULL AND ? = '{UNKNOWN}')"
        where.add(f"iif({is_whole}, model = ?, {part})", *[model] * 4)
    return where


def _spending_in(db: apsw.Connection, scope: Scope) -> tuple[str, list[Any]]:
    """A subquery for the rows that `KEYS` apply to, and its bindings."""
    chosen = _of_model(scope)
    source, bindings = summed(db, "_spending", spending, scope)
    rows = f"(SELECT *, {SESSION_OF_CHUNK} AS owner FROM ({source}) WHERE {chosen})"
    return rows, [*bindings, *chosen.bindings]


def _ranked(
    db: apsw.Connection,
    spent: tuple[str, list[Any]],
    pages: Mapping[str, range],
    sort: str = "cost",
    zone: tzinfo | None = None,
) -> dict[str, list[Any]]:
    """For each key, the sums at these places: periods in order, else the largest first."""
    if sort not in MEASURES:
        raise InvalidInputError(f"usage is ranked by {', '.join(MEASURES)}; not by {sort!r:.40}")
    if zone:
        _set_wall_clock(db, zone)
    sums = ", ".join(f"sum({name}) AS {name}" for name in _SUMMED.split())
    largest = f"sum({MEASURES[sort]}) DESC, sum(input + output) DESC, 2"
    rankings = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT '{by}', {_key(by, zone)}, {sums}
        FROM {"owners" if len(pages) > 1 and by not in (*PERIODS, "model") else "spent"} GROUP BY 2
        ORDER BY {"2 NULLS FIRST" if by in PERIODS else largest}
        LIMIT {len(places)} OFFSET {places.start})"""
        for by, places in pages.items()
    )
    # For several keys, each Session's rows are added up once and the sums are shared.
    owners = f"owners AS MATERIALIZED (SELECT owner, {sums} FROM spent GROUP BY chunk)"
    query = f"WITH spent AS NOT MATERIALIZED {spent[0]}, {owners} {rankings}"
    found: dict[str, list[Any]] = {by: [] for by in pages}
    for by, *row in db.execute(query, spent[1]) if pages else ():
        found[by].append(row)
    return found


def _usage_rows(db: apsw.Connection, by: str, sums: list[Any]) -> list[UsageRow]:
    if by != "session":
        return [UsageRow(*row) for row in sums]
    sessions = sessions_by_id(db, (row[0] for row in sums))
    rows: list[Any] = [(sessions[key].native_id, *row, sessions[key]) for key, *row in sums]
    return [UsageRow(*row) for row in rows]


def read_costliest(
    db: apsw.Connection, scope: Scope, pages: Mapping[str, range], sort: str
) -> dict[str, list[UsageRow]]:
    ranked = _ranked(db, _spending_in(db, scope), pages, sort)
    return {by: _usage_rows(db, by, sums) for by, sums in ranked.items()}


def read_usage(
    db: apsw.Connection, by: str, scope: Scope, limit: int, zone: tzinfo | None = None
) -> Usage:
    rows, bindings = spent = _spending_in(db, scope)
    found = _ranked(db, spent, {by: range(sys.maxsize)}, zone=zone)[by]
    kept = found[-limit:] if by in PERIODS else found[: limit or None]
    usage = Usage(by, _usage_rows(db, by, kept), _total(found), [], len(kept) == len(found))
    if usage.total.unpriced_calls:
        unpriced = f"SELECT DISTINCT model FROM {rows} WHERE unpriced_calls ORDER BY 1"
        usage.unpriced_models = [name for (name,) in db.execute(unpriced, bindings)]
    return usage


def _total(rows: list[Any]) -> UsageRow:
    if not rows:
        return UsageRow(None, 0, 0, None, None, None, 0, None, None, 0, 0)
    columns = ([each for each in column if each is not None] for column in zip(*rows, strict=True))
    next(columns)
    sums: list[Any] = [sum(column) if column else None for column in columns]
    return UsageRow(None, *sums)


def _folder_named(db: apsw.Connection, name: str) -> str:
    """A project's folder, given whole or by a last part that only it has."""
    where = Conditions()
    where.add("substr(replace(project, '\\', '/'), -length(?1)) = ?1", f"/{name}")
    query = f"SELECT DISTINCT project FROM _sessions WHERE {where} LIMIT 5"
    folders: list[str] = [folder for (folder,) in db.execute(query, where.bindings)]
    if len(folders) > 1:
        raise InvalidInputError(f"{name!r} names several folders: {', '.join(folders)}")
    return folders[0] if folders else name


def read_calls(
    db: apsw.Connection, by: str, key: str | None, scope: Scope, limit: int
) -> ModelCalls:
    where, expression = _of_model(scope), _key(by)
    where.add(f"inherited != {DUPLICATE}")
    where.of_sessions("owner", scope.sessions(db))
    where.within("occurred_at", scope.span())
    if key is not None:
        if by == "project":
            key = _folder_named(db, key)
        elif by in PERIODS and key != UNKNOWN:
            key = period_name(by, key)
        wanted = find_session(db, key).session_id if by == "session" else key
        where.add(f"coalesce({expression}, '{UNKNOWN}') = ?", wanted)
    rows: list[Any] = db.execute(
        f"""SELECT record_id, owner, loop_id % {STRIDE}, occurred_at, model, input, cached,
            cache_write, cache_write_1h, output, reasoning, cost_usd, lower_bound
        FROM (SELECT *, session_id AS owner, occurred_at / {QUARTER_MS} AS quarter
            FROM _model_calls)
        WHERE {where} ORDER BY cost_usd DESC, input + output DESC, call_id LIMIT ?""",
        (*where.bindings, limit + 1 if limit else -1),
    ).fetchall()
    if key is not None and not rows:
        raise NotFoundError(f"usage by {by} has no row {key!r}")
    sessions = sessions_by_id(db, (row[1] for row in rows))
    calls = [
        ModelCall(record_id, sessions[owner].native_id, sessions[owner].short_id, *rest)
        for record_id, owner, *rest in rows[: limit or None]
    ]
    for call in calls:
        call.lower_bound = bool(call.lower_bound)
    return ModelCalls(calls, len(calls) == len(rows))
