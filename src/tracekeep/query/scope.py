"""Which Sessions a question is about, and which time."""

import os

import apsw
import msgspec
from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.index.summaries import FULL_PATH
from tracekeep.query.conditions import Conditions
from tracekeep.query.sessions import find_session, with_subagents
from tracekeep.query.when import When, moment


def narrow(
    db: apsw.Connection,
    where: Conditions,
    runtime: str | None,
    project: str | None,
    *,
    whole_names: bool = False,
) -> None:
    """Keep the Sessions, `s`, of a runtime and of a project."""
    if runtime is not None:
        where.add("s.runtime = ?", runtime.lower())
    if project is not None:
        from tracekeep.query.folders import in_project

        query = "SELECT DISTINCT working_directory FROM _sessions WHERE working_directory NOT NULL"
        directories = (directory for (directory,) in db.execute(query))
        chosen = list(filter(in_project(project, whole_names=whole_names), directories))
        listed = msgspec.json.encode(chosen).decode()
        where.add("s.working_directory IN (SELECT value FROM json_each(?))", listed)


class Scope(Struct):
    runtime: str | None = None
    project: str | None = None
    since: When | None = None
    until: When | None = None
    # With its subagents.
    session: str | None = None
    # A file that one of the Session's calls names.
    file: str | None = None
    origin: str | None = None

    def sessions(self, db: apsw.Connection) -> Conditions:
        """Conditions on the Sessions, `s`. Time is not among them."""
        where = Conditions()
        if self.runtime is not None:
            _check_runtime(db, self.runtime)
        narrow(db, where, self.runtime, self.project)
        if self.origin is not None:
            known = db.execute("SELECT DISTINCT origin FROM _sessions")
            check_origin(self.origin, {origin for (origin,) in known})
            where.add("s.origin = ? COLLATE NOCASE", self.origin)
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


def check_origin(name: str, known: set[str]) -> None:
    if known and name.lower() not in map(str.lower, known):
        raise InvalidInputError(f"the origin {name!r} is not one of {', '.join(sorted(known))}")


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
