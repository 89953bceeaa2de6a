"""Reading Sessions, and finding the one that a name means, or a Session's relatives."""

import os
from collections.abc import Iterable
from typing import Any

import apsw
from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError

# Names the Session that was active last.
LAST = "last"
LATEST_FIRST = "ORDER BY last_active_at DESC, session_id DESC"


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
    # The machine or person that it first came from.
    origin: str
    # Whether some of it is not indexed, as `status` explains.
    incomplete: bool


def select_sessions(db: apsw.Connection, where: str, *bindings: Any) -> list[Session]:
    rows = db.execute(
        f"""SELECT session_id, runtime, native_id,
            (SELECT max(native_id) FROM _sessions WHERE native_id < s.native_id),
            (SELECT min(native_id) FROM _sessions WHERE native_id > s.native_id),
            name, opening, working_directory, created_at, last_active_at, loops, items, forked_key,
            delegated_key, (SELECT min(missing) FROM _sources WHERE session_id = s.session_id),
            origin,
            EXISTS (SELECT 1 FROM _sources WHERE session_id = s.session_id AND problem NOT NULL)
        FROM _sessions AS s WHERE {where}""",
        bindings,
    )
    sessions = []
    for session_id, runtime, native_id, before, after, name, *rest, missing, origin, lacks in rows:
        cycle = runtime == "ledger" and f"{name}/{native_id.partition('/')[2]}"
        short = cycle or _short(native_id, before, after)
        rest += [bool(missing), origin, bool(lacks)]
        sessions.append(Session(session_id, runtime, native_id, short, name, *rest))
    return sessions


def sessions_by_id(db: apsw.Connection, ids: Iterable[int]) -> dict[int, Session]:
    found = select_sessions(db, "session_id IN (SELECT value FROM json_each(?))", str([*{*ids}]))
    return {session.session_id: session for session in found}


def session_with_id(db: apsw.Connection, session_id: int) -> Session:
    for session in select_sessions(db, "session_id = ?", session_id):
        return session
    raise NotFoundError(f"there is no Session {session_id}. It may have been forgotten.")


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
    if name == LAST:
        latest = f"runtime != 'ledger' {LATEST_FIRST} LIMIT 1"
        for session in select_sessions(db, latest):
            return session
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
