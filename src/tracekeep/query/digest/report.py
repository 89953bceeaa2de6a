"""The digest: each Session's work on each day, with its subagents', grouped by project."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache
from typing import Any

from msgspec import Struct

from tracekeep.index.relations import DUPLICATE, IS_ANSWERED
from tracekeep.index.summaries import QUARTER_MS, spending
from tracekeep.model.ids import STRIDE, is_ledger_session
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.digest.activity import Stretch, active_ms, day_of, stretches
from tracekeep.query.digest.changes import Commit, commits_made, files_changed, shown_commit
from tracekeep.query.digest.endings import (
    ANSWERED,
    UNANSWERED,
    Unfinished,
    answer_of,
    is_unfinished,
    left_unfinished,
)
from tracekeep.query.scope import Scope
from tracekeep.query.sessions import Session, sessions_by_id
from tracekeep.query.totals.sums import SESSION_OF_CHUNK, summed
from tracekeep.query.totals.usage import launchers

_DEFAULT_DAYS = 7


class Totals(Struct):
    sessions: int
    # Without subagents' Loops.
    loops: int
    files: int
    commits: int
    unfinished: int
    active_ms: int
    # As in `usage`: of the calls that have a price, and None if none has.
    cost_usd: float | None
    unpriced_calls: int
    lower_bound_calls: int
    # The ledger's decision cycles, which are not among the `sessions`.
    cycles: int = 0


class Work(Struct):
    """What one Session and its subagents did on one day."""

    session: str
    short_id: str
    runtime: str
    title: str | None
    working_directory: str | None
    branch: str | None
    # How many of its own Loops ended in each way. A Loop counts on its last day.
    outcomes: dict[str, int]
    # The first words of the day's last Loop's answer.
    answer: str | None
    files: list[str]
    commits: list[Commit]
    unfinished: Unfinished | None
    total: Totals


class DigestDay(Struct):
    # A local date, or None for work whose runtime records no time.
    day: str | None
    sessions: list[Work]
    total: Totals


class DigestProject(Struct):
    project: str | None
    days: list[DigestDay]
    total: Totals


class Digest(Struct):
    since: int | None
    until: int | None
    # The one that was active last is first. Days and Sessions are in order of time.
    projects: list[DigestProject]
    # Every total also counts the work that a limit left out.
    total: Totals
    complete: bool


class _Entry(Struct):
    """What is gathered for one `Work`. Nothing is masked yet, which would search every Session."""

    session_id: int
    day: str | None
    last_at: int = 0
    worked: list[Stretch] = []
    outcomes: dict[int, str] = {}
    # Each with the first call that changed it.
    files: dict[str, int] = {}
    commits: list[Commit] = []
    # Each is a cost, and numbers of unpriced calls and of lower bounds.
    spent: list[Any] = []
    # The last Loop, if it was left unfinished.
    unfinished: int | None = None


def read_digest(db: IndexReader, scope: Scope, limit: int) -> Digest:
    if not scope.filters.keys() & {"since", "until", "session"}:
        scope = Scope({**scope.filters, "since": date.today() - timedelta(_DEFAULT_DAYS - 1)})
    # An age would otherwise mean a later moment to each query.
    since, until = scope.span()
    scope = Scope({**scope.filters, "since": since, "until": until})
    entries = sorted(_gather(db, scope), key=lambda each: (each.last_at, each.session_id))
    by_claim = sorted(entries, key=_claim)
    shown = {(entry.session_id, entry.day) for entry in by_claim[-limit:]}
    sessions = sessions_by_id(db, (session_id for session_id, _ in shown))
    project_of = _projects(db, {entry.session_id for entry in entries})
    by_project: dict[str | None, list[_Entry]] = defaultdict(list)
    for entry in entries:
        by_project[project_of[entry.session_id]].append(entry)
    projects = []
    for own in sorted(by_project.values(), key=lambda own: -own[-1].last_at):
        by_day: dict[str | None, list[_Entry]] = defaultdict(list)
        for entry in own:
            by_day[entry.day].append(entry)
        days = []
        for day, daily in by_day.items():
            listed = [each for each in daily if (each.session_id, day) in shown]
            if work := [_work(db, each, sessions[each.session_id]) for each in listed]:
                days.append(DigestDay(day, work, _total(daily)))
        if days:
            first = next(each for each in own if (each.session_id, each.day) in shown)
            projects.append(DigestProject(sessions[first.session_id].project, days, _total(own)))
    return Digest(since, until, projects, _total(entries), len(shown) == len(entries))


def _claim(entry: _Entry) -> tuple[bool, bool]:
    """An agent makes so many cycles that they would fill any limit. Unfinished ones matter most."""
    is_cycle = is_ledger_session(entry.session_id)
    return not is_cycle, is_cycle and entry.unfinished is not None


def _projects(db: IndexReader, session_ids: set[int]) -> dict[int, str | None]:
    chosen = Conditions()
    chosen.among("session_id", session_ids)
    query = f"SELECT session_id, project FROM main._sessions WHERE {chosen}"
    return dict(list[Any](db.execute(query, chosen.bindings)))


def _gather(db: IndexReader, scope: Scope) -> Iterable[_Entry]:
    active, span = scope.sessions(db), scope.span()
    active.within("s.last_active_at", (span[0], None))
    begun = "SELECT min(coalesce(started_at, 0)) FROM main._loops WHERE session_id = s.session_id"
    active.within(f"coalesce(({begun}), 0)", (None, span[1]))
    items = Conditions()
    items.of_sessions("i.session_id", active)
    items.add(f"i.inherited != {DUPLICATE}")
    items.within("i.occurred_at", span)
    parents = launchers(db, active)
    entries: dict[tuple[int, str | None], _Entry] = {}

    day_of_quarter = cache(lambda quarter: day_of(quarter * QUARTER_MS))

    def entry_of(session_id: int, at: int | None) -> _Entry:
        day = None if at is None else day_of_quarter(at // QUARTER_MS)
        key = parents.get(session_id, session_id), day
        entry = entries.get(key) or entries.setdefault(key, _Entry(*key))
        entry.last_at = max(entry.last_at, at or 0)
        return entry

    last_days: dict[int, _Entry] = {}
    for stretch in stretches(db, items):
        entry = entry_of(stretch.loop_id // STRIDE, stretch.start)
        entry.worked.append(stretch)
        if entry.session_id == stretch.loop_id // STRIDE:
            last_days[stretch.loop_id] = entry
    last_loops = {}
    for loop_id, outcome, is_active in _outcomes(db, last_days):
        last_days[loop_id].outcomes[loop_id] = outcome
        if is_active:
            last_loops[loop_id // STRIDE] = loop_id, outcome
    for loop_id, outcome in last_loops.values():
        if is_unfinished(db, loop_id, outcome):
            last_days[loop_id].unfinished = loop_id
    for item_id, at, path in files_changed(db, items, exact=True):
        entry_of(item_id // STRIDE, at).files.setdefault(path, item_id)
    for session_id, at, commit in commits_made(db, items):
        entry_of(session_id, at).commits.append(commit)
    for session_id, at, *spent in _spent(db, scope):
        entry_of(session_id, at).spent.append(spent)
    return entries.values()


def _outcomes(db: IndexReader, loop_ids: Iterable[int]) -> list[Any]:
    return db.execute(
        f"""SELECT loop_id, coalesce(outcome, iif({IS_ANSWERED}, '{ANSWERED}', '{UNANSWERED}')),
            active
        FROM main._loops AS l WHERE loop_id IN (SELECT value FROM json_each(?)) ORDER BY 1""",
        (Conditions.listed(loop_ids),),
    ).fetchall()


def _spent(db: IndexReader, scope: Scope) -> list[Any]:
    source, bindings = summed(db, "main._spending", spending, scope)
    return db.execute(
        f"""SELECT {SESSION_OF_CHUNK}, quarter * {QUARTER_MS}, sum(cost_usd), sum(unpriced_calls),
            sum(lower_bound_calls) FROM ({source}) GROUP BY 1, 2""",
        bindings,
    ).fetchall()


def _work(db: IndexReader, entry: _Entry, session: Session) -> Work:
    last = entry.unfinished
    return Work(
        session.native_id,
        session.short_id,
        session.runtime,
        session.title,
        session.working_directory,
        session.branch,
        dict(Counter(entry.outcomes.values())),
        answer_of(db, max(entry.outcomes)) if entry.outcomes else None,
        _shown_files(db, entry),
        [shown_commit(db, commit) for commit in entry.commits],
        None if last is None else left_unfinished(db, last, entry.outcomes[last]),
        _total([entry]),
    )


def _shown_files(db: IndexReader, entry: _Entry) -> list[str]:
    if not (db.masked and entry.files):
        return list(entry.files)
    calls = Conditions()
    calls.among("i.item_id", entry.files.values())
    return list(dict.fromkeys(path for _, _, path in files_changed(db, calls)))


def _total(entries: list[_Entry]) -> Totals:
    spent = [each for entry in entries for each in entry.spent]
    costs = [usd for usd, _, _ in spent if usd is not None]
    session_ids = {entry.session_id for entry in entries}
    cycles = sum(map(is_ledger_session, session_ids))
    return Totals(
        sessions=len(session_ids) - cycles,
        cycles=cycles,
        loops=sum(len(entry.outcomes) for entry in entries),
        files=len({path for entry in entries for path in entry.files}),
        commits=sum(len(entry.commits) for entry in entries),
        unfinished=sum(entry.unfinished is not None for entry in entries),
        active_ms=active_ms(each for entry in entries for each in entry.worked),
        cost_usd=sum(costs) if costs else None,
        unpriced_calls=sum(unpriced for _, unpriced, _ in spent),
        lower_bound_calls=sum(low for _, _, low in spent),
    )
