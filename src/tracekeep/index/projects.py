"""Keeping each Session's project up to date. `repositories.py` has the rules."""

from typing import Any

import apsw

from tracekeep.index.repositories import Place, projects_of
from tracekeep.model.facts import PULL_REQUEST

# Claude Code writes `HEAD` also where there is no repository.
_PLACE = "{0}.working_directory, {0}.repository, {0}.remote, coalesce({0}.branch != 'HEAD', 0)"
_OLD, _NEW, _OWN = map(_PLACE.format, ("old", "new", "_sessions"))
_IS_AT = f"({_OWN}) IS (?1, ?2, ?3, ?4)"
_TRIGGERS = f"""
CREATE TEMP TRIGGER IF NOT EXISTS place_came AFTER INSERT ON main._sessions
BEGIN SELECT touch_place(NULL, {_NEW}); END;
CREATE TEMP TRIGGER IF NOT EXISTS place_went AFTER DELETE ON main._sessions
BEGIN SELECT touch_place(old.project, {_OLD}); END;
CREATE TEMP TRIGGER IF NOT EXISTS place_changed
AFTER UPDATE OF working_directory, repository, remote, branch ON main._sessions
WHEN ({_OLD}) IS NOT ({_NEW})
BEGIN
    SELECT touch_place(old.project, {_OLD}), touch_place(NULL, {_NEW});
    UPDATE _sessions SET project = NULL WHERE session_id = new.session_id;
END;
CREATE TEMP TRIGGER IF NOT EXISTS link_came AFTER INSERT ON main._session_facts
WHEN new.kind = '{PULL_REQUEST}' BEGIN SELECT touch_links(); END;
CREATE TEMP TRIGGER IF NOT EXISTS link_went AFTER DELETE ON main._session_facts
WHEN old.kind = '{PULL_REQUEST}' BEGIN SELECT touch_links(); END;
"""
_LINKS = f"""SELECT value, {_OWN} FROM _session_facts CROSS JOIN _sessions USING (session_id)
WHERE kind = '{PULL_REQUEST}'"""
_SET = f"UPDATE _sessions SET project = ?5 WHERE {_IS_AT} AND project IS NOT ?5"
_NOWHERE = Place(None, None, None, has_branch=False)


class Projects:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        # The places that Sessions came to or left, each with the project that it had, if known.
        self._touched: dict[Place, str | None] = {}
        self._links_changed = False
        db.create_scalar_function("touch_place", self._touch)
        db.create_scalar_function("touch_links", self._touch_links)
        db.execute(_TRIGGERS)

    def _touch(self, *values: Any) -> None:
        project, place = values[0], Place(*values[1:])
        if place != _NOWHERE:
            self._touched[place] = project or self._touched.get(place)

    def _touch_links(self, *_none: Any) -> None:
        self._links_changed = True

    def update(self) -> None:
        """All projects are worked out anew, unless the set of places is as it was."""
        if self._touched or self._links_changed:
            found = None if self._links_changed else self._as_before()
            changes = self._anew() if found is None else found
            self._db.executemany(_SET, [(*place, name) for place, name in changes.items()])
        self._touched.clear()
        self._links_changed = False

    def _as_before(self) -> dict[Place, str | None] | None:
        found: dict[Place, str | None] = {}
        query = f"SELECT count(*), max(project) FROM _sessions WHERE {_IS_AT}"
        for place, former in self._touched.items():
            sessions, project = self._db.execute(query, place).get
            if not sessions or not (project or former):
                return None
            found[place] = project or former
        return found

    def _anew(self) -> dict[Place, str | None]:
        rows: Any = self._db.execute(f"SELECT DISTINCT project, {_OWN} FROM _sessions")
        stored = [(Place(*place), project) for project, *place in rows]
        rows = self._db.execute(_LINKS)
        links = [(Place(*place), url) for url, *place in rows]
        projects = projects_of({place for place, _ in stored}, links)
        return {place: projects[place] for place, project in stored if project != projects[place]}
