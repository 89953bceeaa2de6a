"""Which Sessions a question is about, and which time."""

from collections.abc import Mapping
from typing import Any

import apsw

from tracekeep.errors import InvalidInputError
from tracekeep.model.facts import BRANCH
from tracekeep.model.ids import LEDGER
from tracekeep.query.conditions import Conditions
from tracekeep.query.file_uses import uses_of
from tracekeep.query.sessions import find_session, with_subagents
from tracekeep.when import moment

# Those that were on it at any time, and their subagents that do not say where they were.
_ON_BRANCH = f"""s.session_id IN (WITH RECURSIVE found (session_id) AS (
    SELECT session_id FROM _session_facts WHERE kind = '{BRANCH}' AND value = ?
    UNION SELECT child.session_id FROM found JOIN _sessions AS parent USING (session_id)
        JOIN _sessions AS child ON child.delegated_key = parent.key
        AND child.runtime = parent.runtime WHERE child.branch IS NULL)
    SELECT * FROM found)"""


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
        from tracekeep.query.projects import keep_folder, keep_project

        (keep_folder if whole_names else keep_project)(db, where, project)


class Scope:
    """The filters of one question, by the names in `api/filters.py`."""

    def __init__(self, filters: Mapping[str, Any]) -> None:
        self.filters = {name: value for name, value in filters.items() if value is not None}
        # After `sessions`: how each Session used the `file`.
        self.file_uses: dict[int, str] = {}

    def sessions(self, db: apsw.Connection) -> Conditions:
        """Conditions on the Sessions, `s`. Time is not among them."""
        where, given = Conditions(), self.filters
        if "runtime" in given:
            _check_runtime(db, given["runtime"])
        narrow(db, where, given.get("runtime"), given.get("project"))
        if "branch" in given:
            where.add(_ON_BRANCH, given["branch"].removeprefix("refs/heads/"))
        if "origin" in given:
            known = db.execute("SELECT DISTINCT origin FROM _sessions")
            check_origin(given["origin"], {origin for (origin,) in known})
            where.add("s.origin = ? COLLATE NOCASE", given["origin"])
        if "session" in given:
            family = with_subagents(db, [find_session(db, given["session"])])
            where.among("s.session_id", [each.session_id for each in family])
        if "file" in given:
            self.file_uses = uses_of(db, given["file"])
            where.among("s.session_id", list(self.file_uses))
        return where

    def rows(self, db: apsw.Connection) -> Conditions:
        """Conditions on Items or model calls, for a query that another index leads."""
        where = Conditions()
        where.of_sessions("+session_id", self.sessions(db))
        where.within("occurred_at", self.span())
        return where

    def span(self) -> tuple[int | None, int | None]:
        """From when, and before when."""
        given = self.filters
        since = moment(given["since"]) if "since" in given else None
        return since, moment(given["until"], end=True) if "until" in given else None


def _check_runtime(db: apsw.Connection, name: str) -> None:
    # Asking the index is much quicker than loading the runtimes.
    if not db.execute("SELECT 1 FROM _sessions WHERE runtime = lower(?) LIMIT 1", (name,)).get:
        from tracekeep.runtimes.registry import runtimes

        if name.lower() not in (known := dict.fromkeys([*runtimes(), LEDGER])):
            raise InvalidInputError(f"the runtime {name!r} is not one of {', '.join(known)}")


def check_origin(name: str, known: set[str]) -> None:
    if known and name.lower() not in map(str.lower, known):
        raise InvalidInputError(f"the origin {name!r} is not one of {', '.join(sorted(known))}")
