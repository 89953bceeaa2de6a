"""Listing Sessions, and finding the one that a name means."""

import os
from collections.abc import Iterable
from typing import Any

import apsw
from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.index.summaries import FULL_PATH
from tracekeep.model.ids import FIRST_LEDGER_SESSION
from tracekeep.query.when import When, moment


class Session(Struct):
    session_id: int
    runtime: str
    native_id: str
    # The shortest prefix of the native id, of eight characters or more, that names only this one.
    # For a decision cycle, its agent's name and its id.
    short_id: str
    name: str | None
    # The first words of its first input.
    opening: str | None
    working_directory: str | None
    created_at: int | None
    last_active_at: int | None
    loops: int
    items: int
    # The parents' native ids, whether or not those are indexed.
    forked_from: str | None
    delegated_from: str | None
    # Whether every file of it is gone, so that the archive has the only copy.
    missing: bool


class SessionList(Struct):
    sessions: list[Session]
    total: int
    complete: bool
    # The ledger's decision cycles that fit too, and are listed only as the runtime "ledger".
    cycles: int = 0


class Conditions:
    """SQL conditions and their bindings."""

    def __init__(self) -> None:
        self._clauses: list[str] = []
        self.bindings: list[Any] = []

    def add(self, clause: str, *bindings: Any) -> None:
        self._clauses.append(f"({clause})")
        self.bindings += [
            each.encode(errors="replace").decode() if isinstance(each, str) else each
            for each in bindings
        ]

    def among(self, column: str, ids: list[int]) -> None:
        self.add(f"{column} IN (SELECT value FROM json_each(?))", str(ids))

    def within(self, column: str, span: tuple[int | None, int | None]) -> None:
        for comparison, edge in zip((">=", "<"), span, strict=True):
            if edge is not None:
                self.add(f"{column} {comparison} ?", edge)

    def of_sessions(self, column: str, sessions: "Conditions") -> None:
        """Keep the rows whose `column` is the id of one of these Sessions."""
        if sessions:
            chosen = f"SELECT session_id FROM _sessions AS s WHERE {sessions}"
            self.add(f"{column} IN ({chosen})", *sessions.bindings)

    def __bool__(self) -> bool:
        return bool(self._clauses)

    def __str__(self) -> str:
        return " AND ".join(self._clauses) or "1"


def narrow(
    where: Conditions, runtime: str | None, project: str | None, *, whole_names: bool = False
) -> None:
    """Keep the Sessions, `s`, of a runtime and of a project.

    A project is a folder, or any part of its path; with `whole_names`, only whole folder names.
    """
    if runtime is not None:
        where.add("s.runtime = ?", runtime.lower())
    if project is None:
        return
    directory = "replace(s.working_directory, '\\', '/')"
    if project.startswith(("~", "./", "../")) or project in (".", ".."):
        project = os.path.abspath(os.path.expanduser(project))
    name = project.replace("\\", "/")
    if name.startswith("/") or name[1:3] == ":/":
        where.add(f"instr({directory} || '/', ?) = 1", name.rstrip("/") + "/")
    elif whole_names:
        where.add(f"instr({directory} || '/', ?)", f"/{name.strip('/')}/")
    else:
        where.add(f"instr(lower({directory}), lower(?))", name.rstrip("/"))


class Scope(Struct):
    """Which Sessions a question is about, and which time."""

    runtime: str | None = None
    project: str | None = None
    since: When | None = None
    until: When | None = None
    # With its subagents.
    session: str | None = None
    # A file that one of the Session's calls names.
    file: str | None = None

    def sessions(self, db: apsw.Connection) -> Conditions:
        """Conditions on the Sessions, `s`. Time is not among them."""
        where = Conditions()
        if self.runtime is not None:
            _check_runtime(db, self.runtime)
        narrow(where, self.runtime, self.project)
        if self.session is not None:
            family = with_subagents(db, [find_session(db, self.session)])
            where.among("s.session_id", [each.session_id for each in family])
        if self.file is not None:
            where.among("s.session_id", _touching(db, self.file))
        return where

    def span(self) -> tuple[int | None, int | None]:
        """From when, and before when."""
        return (
            None if self.since is None else moment(self.since),
            None if self.until is None else moment(self.until, end=True),
        )


def _check_runtime(db: apsw.Connection, name: str) -> None:
    # Asking the index is much quicker than loading the runtimes.
    if not db.execute("SELECT 1 FROM _sessions WHERE runtime = lower(?) LIMIT 1", (name,)).get:
        from tracekeep.runtimes.registry import runtimes

        if name.lower() not in (known := dict.fromkeys([*runtimes(), "ledger"])):
            raise InvalidInputError(f"the runtime {name!r} is not one of {', '.join(known)}")


def _touching(db: apsw.Connection, file: str) -> list[int]:
    """The Sessions with a call on this file, named by any number of its path's last parts."""
    if file.startswith(("~", "./", "../")):
        file = os.path.abspath(os.path.expanduser(file))
    path = file.replace("\\", "/")
    rows = db.execute(
        f"""SELECT DISTINCT session_id FROM _items CROSS JOIN _sessions USING (session_id),
            json_each(files)
        WHERE files NOT NULL AND instr(files, rtrim(substr(json_quote(?1), 2), '"'))
            AND substr('/' || replace({FULL_PATH}, '\\', '/'), -length(?2)) = ?2""",
        (path.rpartition("/")[2], "/" + path),
    )
    return [session_id for (session_id,) in rows]


def leave_out_cycles(db: apsw.Connection, where: Conditions) -> int:
    """Return how many there were. An agent makes so many that they would bury all else."""
    query = f"SELECT count(*) FROM _sessions AS s WHERE session_id >= ? AND {where}"
    if cycles := int(db.execute(query, [FIRST_LEDGER_SESSION, *where.bindings]).get):
        where.add("+s.session_id < ?", FIRST_LEDGER_SESSION)
    return cycles


def list_sessions(
    db: apsw.Connection, scope: Scope, limit: int = 0, *, cycles: bool = True
) -> SessionList:
    where, (since, until) = scope.sessions(db), scope.span()
    if since is not None:
        where.add("s.last_active_at >= ?", since)
    if until is not None:
        where.add("s.created_at < ?", until)
    left_out = 0 if cycles or scope.runtime else leave_out_cycles(db, where)
    total = db.execute(f"SELECT count(*) FROM _sessions AS s WHERE {where}", where.bindings).get
    order = "ORDER BY last_active_at DESC, session_id DESC LIMIT ?"
    found = select_sessions(db, f"{where} {order}", *where.bindings, limit or -1)
    return SessionList(found, total, len(found) == total, left_out)


def select_sessions(db: apsw.Connection, where: str, *bindings: Any) -> list[Session]:
    rows = db.execute(
        f"""SELECT session_id, runtime, native_id,
            (SELECT max(native_id) FROM _sessions WHERE native_id < s.native_id),
            (SELECT min(native_id) FROM _sessions WHERE native_id > s.native_id),
            name, opening, working_directory, created_at, last_active_at, loops, items, forked_key,
            delegated_key, (SELECT min(missing) FROM _sources WHERE session_id = s.session_id)
        FROM _sessions AS s WHERE {where}""",
        bindings,
    )
    sessions = []
    for session_id, runtime, native_id, before, after, name, *rest, missing in rows:
        cycle = runtime == "ledger" and f"{name}/{native_id.partition('/')[2]}"
        short = cycle or _short(native_id, before, after)
        sessions.append(Session(session_id, runtime, native_id, short, name, *rest, bool(missing)))  # type: ignore[call-arg]
    return sessions


def sessions_by_id(db: apsw.Connection, ids: Iterable[int]) -> dict[int, Session]:
    found = select_sessions(db, "session_id IN (SELECT value FROM json_each(?))", str([*{*ids}]))
    return {session.session_id: session for session in found}


def _short(native_id: str, *neighbours: str | None) -> str:
    shared = max(len(os.path.commonprefix([native_id, each or ""])) for each in neighbours)  # noqa: RUF071
    return native_id[: max(shared + 1, 8)]


def find_session(db: apsw.Connection, name: str) -> Session:
    """The Session whose native id is `name` or begins with it. `runtime:` may come first."""
    name = name.strip().encode(errors="replace").decode()
    runtime, _, rest = name.partition(":")
    if cycles := _cycles_named(db, name.removeprefix("ledger:")):
        return _only(
            name, cycles + select_sessions(db, "native_id = ? AND runtime != 'ledger'", name)
        )
    for within, prefix in ((None, name), (None, name.lower()), (runtime, rest)):
        found = select_sessions(
            db,
            "native_id >= ?1 AND native_id < ?1 || char(1114111) AND ?1 != ''"
            " AND runtime = coalesce(?2, runtime) AND runtime != 'ledger'"
            " ORDER BY native_id LIMIT 6",
            prefix,
            within,
        )
        if found:
            return _only(name, [each for each in found if each.native_id == prefix] or found)
    raise NotFoundError(f"no Session's id begins with {name!r}. `tracekeep sessions` lists them.")


def _cycles_named(db: apsw.Connection, name: str) -> list[Session]:
    """`[AGENT/]CYCLE`. People number their cycles, so the start of such an id names none."""
    agent, _, cycle = name.partition("/")
    return select_sessions(
        db,
        "runtime = 'ledger' AND native_id IN (SELECT agent_id || '/' || cycle FROM _trace_records"
        " WHERE cycle = ?1 OR (cycle = ?3 AND ?2 IN (agent, agent_id))) LIMIT 6",
        name,
        agent,
        cycle,
    )


def _only(name: str, found: list[Session]) -> Session:
    if len(found) > 1:
        names = ", ".join(f"{each.runtime}:{each.native_id}" for each in found[:5])
        more = " and more" * (len(found) > 5)
        raise InvalidInputError(f"{name!r} begins the ids of several Sessions: {names}{more}")
    return found[0]


def children(db: apsw.Connection, session: Session, link: str) -> list[Session]:
    """Those whose `delegated_key` or `forked_key` names the Session, the oldest first."""
    return select_sessions(
        db,
        f"runtime = ? AND {link} = (SELECT key FROM _sessions WHERE session_id = ?)"
        " ORDER BY created_at, native_id",
        session.runtime,
        session.session_id,
    )


def with_subagents(db: apsw.Connection, sessions: list[Session]) -> list[Session]:
    """The Sessions, and those that they launched, at any depth."""
    return _with_relatives(db, sessions, "other.delegated_key = known.key")


def with_ancestors(db: apsw.Connection, sessions: list[Session]) -> list[Session]:
    """The Sessions, and those that they were forked from, at any depth."""
    return _with_relatives(db, sessions, "other.key = known.forked_key")


def _with_relatives(db: apsw.Connection, sessions: list[Session], link: str) -> list[Session]:
    return select_sessions(
        db,
        f"""session_id IN (WITH RECURSIVE reached (session_id) AS (SELECT value FROM json_each(?)
            UNION SELECT other.session_id FROM reached JOIN _sessions AS known USING (session_id)
            JOIN _sessions AS other ON {link} AND other.runtime = known.runtime)
            SELECT * FROM reached)""",
        str([session.session_id for session in sessions]),
    )
