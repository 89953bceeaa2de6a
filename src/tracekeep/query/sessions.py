"""Reading Sessions, and finding the one that a name means, or a Session's relatives."""

import os
import re
from collections.abc import Iterable
from typing import Any

import apsw
from msgspec import Struct
from msgspec.json import decode

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.index.relations import PULL_REQUESTS, SESSION_TITLE
from tracekeep.model.ids import LEDGER, is_ledger_session

# Names the Session that was active last.
LAST = "last"
LATEST_FIRST = "ORDER BY last_active_at DESC, session_id DESC"
NO_CYCLE = f"runtime != '{LEDGER}'"
# Leaves out each Session that only retells another, and adds nothing to it.
NO_RETELLING = """s.session_id NOT IN (SELECT session_id FROM main._imports
    WHERE retells NOT NULL AND duplicated_through = imported_through)"""
_UNRESOLVED = """iif(coalesce(forked_key, delegated_key) IS NULL, '[]', (
    SELECT json_group_array(DISTINCT value) FROM json_each(json_array(forked_key, delegated_key))
        AS named WHERE value NOT NULL AND NOT EXISTS (
        SELECT 1 FROM _sessions AS p WHERE p.key = named.value AND p.runtime = s.runtime)))"""


class Session(Struct):
    session_id: int
    runtime: str
    native_id: str
    # The shortest prefix of the native id, of eight characters or more, that names only this one.
    # For a decision cycle, its agent's name and its id.
    short_id: str
    name: str | None
    # The first words of its own first input.
    opening: str | None
    # Its name, else the title that its runtime generated, else its opening.
    title: str | None
    working_directory: str | None
    # The main folder of its repository, alike for all worktrees, subfolders and clones.
    project: str | None
    # The latest that its Records state. The remote is without any credential.
    branch: str | None
    git_commit: str | None
    remote: str | None
    permission_mode: str | None
    created_at: int | None
    last_active_at: int | None
    loops: int
    items: int
    # The parents' native ids, whether or not those are indexed.
    forked_from: str | None
    delegated_from: str | None
    # Those of the two that are not indexed.
    unresolved_parents: list[str]
    pull_requests: list[str]
    # Whether every file of it is gone, so that the archive has the only copy.
    missing: bool
    # The machine or person that it first came from.
    origin: str
    # Whether some of it is not indexed, as `status` explains.
    incomplete: bool
    # In a list of those that used a file: wrote, unconfirmed, inherited, tried or read.
    file_use: str | None = None

    @property
    def is_cycle(self) -> bool:
        """Whether it is a decision cycle, whose Records are in the ledger."""
        return is_ledger_session(self.session_id)


def select_sessions(db: apsw.Connection, where: str, *bindings: Any) -> list[Session]:
    rows = db.execute(
        f"""SELECT session_id, runtime, native_id,
            (SELECT max(native_id) FROM _sessions WHERE native_id < s.native_id),
            (SELECT min(native_id) FROM _sessions WHERE native_id > s.native_id),
            name, opening, {SESSION_TITLE}, working_directory, project, branch, git_commit, remote,
            permission_mode, created_at, last_active_at, loops, items, forked_key, delegated_key,
            {_UNRESOLVED}, {PULL_REQUESTS},
            (SELECT min(missing) FROM _sources WHERE session_id = s.session_id),
            origin,
            EXISTS (SELECT 1 FROM _sources WHERE session_id = s.session_id AND problem NOT NULL)
        FROM _sessions AS s WHERE {where}""",
        bindings,
    )
    sessions = []
    for session_id, runtime, native_id, before, after, name, *rest, missing, origin, lacks in rows:
        cycle = is_ledger_session(session_id) and f"{name}/{native_id.partition('/')[2]}"
        short = cycle or _short(native_id, before, after)
        rest[-2:] = map(decode, rest[-2:])
        rest += [bool(missing), origin, bool(lacks)]
        sessions.append(Session(session_id, runtime, native_id, short, name, *rest))
    return sessions


def sessions_by_id(db: apsw.Connection, ids: Iterable[int]) -> dict[int, Session]:
    found = select_sessions(db, "session_id IN (SELECT value FROM json_each(?))", str([*{*ids}]))
    return {session.session_id: session for session in found}


def session_with_id(db: apsw.Connection, session_id: int) -> Session:
    for session in sessions_by_id(db, [session_id]).values():
        return session
    raise NotFoundError(f"there is no Session {session_id}. It may have been forgotten.")


def _short(native_id: str, *neighbours: str | None) -> str:
    shared = max(len(os.path.commonprefix([native_id, each or ""])) for each in neighbours)  # noqa: RUF071
    # Such a start is common to a runtime's ids, or a day's, so the next Session would have it too.
    common = re.match(r"session_|sess_|child-|\d{8}_", native_id)
    return native_id[: max(shared + 1, common.end() + 6 if common else 8)]


def find_session(db: apsw.Connection, name: str) -> Session:
    """The Session whose native id is `name` or begins with it. `runtime:` may come first."""
    name = name.strip().encode(errors="replace").decode()
    runtime, _, rest = name.partition(":")
    if cycles := _cycles_named(db, name.removeprefix(f"{LEDGER}:")):
        return _only(name, cycles + select_sessions(db, f"native_id = ? AND {NO_CYCLE}", name))
    for within, prefix in ((None, name), (None, name.lower()), (runtime, rest)):
        found = select_sessions(
            db,
            "native_id >= ?1 AND native_id < ?1 || char(1114111) AND ?1 != ''"
            f" AND coalesce(runtime = ?2, {NO_RETELLING}) AND {NO_CYCLE}"
            " ORDER BY native_id LIMIT 6",
            prefix,
            within,
        )
        if found:
            return _only(name, [each for each in found if each.native_id == prefix] or found)
    if name == LAST:
        for session in select_sessions(db, f"{NO_CYCLE} AND {NO_RETELLING} {LATEST_FIRST} LIMIT 1"):
            return session
    raise NotFoundError(f"no Session's id begins with {name!r}. `tracekeep sessions` lists them.")


def _cycles_named(db: apsw.Connection, name: str) -> list[Session]:
    """`[AGENT/]CYCLE`. People number their cycles, so the start of such an id names none."""
    agent, _, cycle = name.partition("/")
    named = """SELECT agent_id || '/' || cycle FROM _trace_records
        WHERE cycle = ?1 OR (cycle = ?3 AND ?2 IN (agent, agent_id))"""
    where = f"runtime = '{LEDGER}' AND native_id IN ({named}) LIMIT 6"
    return select_sessions(db, where, name, agent, cycle)


def _only(name: str, found: list[Session]) -> Session:
    if len(found) > 1:
        names = ", ".join(f"{each.runtime}:{each.native_id}" for each in found[:5])
        more = " and more" if len(found) > 5 else ""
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


def with_retellings(db: apsw.Connection, sessions: list[Session]) -> list[Session]:
    """The Sessions, and the same ones as another runtime keeps them."""
    ids = [session.session_id for session in sessions]
    where = """session_id IN (SELECT other.session_id
        FROM json_each(?1) CROSS JOIN _sessions AS own ON own.session_id = value
        CROSS JOIN _sessions AS other ON other.key = own.key AND other.runtime != own.runtime
        CROSS JOIN _imports AS i ON i.session_id IN (own.session_id, other.session_id)
        WHERE retells IN (own.runtime, other.runtime) EXCEPT SELECT value FROM json_each(?1))"""
    return sessions + select_sessions(db, where, str(ids))


def _with_relatives(db: apsw.Connection, sessions: list[Session], link: str) -> list[Session]:
    return select_sessions(
        db,
        f"""session_id IN (WITH RECURSIVE reached (session_id) AS (SELECT value FROM json_each(?)
            UNION SELECT other.session_id FROM reached JOIN _sessions AS known USING (session_id)
            JOIN _sessions AS other ON {link} AND other.runtime = known.runtime)
            SELECT * FROM reached)""",
        str([session.session_id for session in sessions]),
    )
