"""Making facts of Sessions from what side files state.

Statements wait in a table of their own, and are joined to their Sessions before each commit. So it
cannot matter which arrives first, and a side file can change without any trace being read again.
"""

from collections import defaultdict
from typing import NamedTuple

import apsw

from tracekeep.database import insert_rows
from tracekeep.index.lineage import header_of
from tracekeep.index.rows import Batch
from tracekeep.model.facts import BRANCH, NAME, REPOSITORY, TITLE
from tracekeep.runtimes.sides import IMPORTED_FROM, WORKING_DIRECTORY

# The step of a fact that comes from a side file.
_BESIDE = -1
# A side file has the current value of these. Of any other kind, it only fills a gap in the trace.
_KEPT_CURRENT = (NAME, TITLE)
_COLUMNS = {
    NAME: "name",
    TITLE: "generated_title",
    WORKING_DIRECTORY: "working_directory",
    BRANCH: "branch",
    REPOSITORY: "repository",
}
_LISTED = "IN (SELECT value FROM json_each(?))"
_STATED = """SELECT source_id, record_id, occurred_at, kind, value
FROM _subjects JOIN _statements USING (subject) WHERE session_id = ? ORDER BY source_id, position"""
_WITH_STATEMENTS = """SELECT DISTINCT session_id FROM json_each(?) AS changed
CROSS JOIN _subjects ON session_id = changed.value
WHERE EXISTS (SELECT 1 FROM _statements WHERE subject = _subjects.subject)"""
_FACTS = """SELECT step, record_id, occurred_at, kind, value FROM _session_facts
WHERE session_id = ? AND step >= 0 ORDER BY position"""


class _Fact(NamedTuple):
    step: int
    record_id: int
    at: int | None
    kind: str
    value: str


class SideFacts:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        # (subject, record id) of the statements that went, and of those that came.
        self._withdrawn: set[tuple[int, int]] = set()
        self._added: set[tuple[int, int]] = set()
        # The Sessions that have left a subject, as by moving to another folder.
        self._moved: set[int] = set()

    def add(self, batch: Batch) -> None:
        db = self._db
        self.withdraw(batch.restated_sources)
        db.executemany("INSERT INTO _statements VALUES (?, ?, ?, ?, ?, ?, ?)", batch.statements)
        self._added.update(row[2:4] for row in batch.statements)
        left = db.execute(
            f"DELETE FROM _subjects WHERE session_id {_LISTED} RETURNING session_id, subject",
            (str([row.session_id for row in batch.sessions]),),
        )
        self._moved.update(session_id for session_id, _ in set(left).difference(batch.subjects))
        insert_rows(db, "INSERT INTO _subjects", batch.subjects)

    def withdraw(self, source_ids: list[int]) -> None:
        delete = f"DELETE FROM _statements WHERE source_id {_LISTED} RETURNING subject, record_id"
        gone = set(self._db.execute(delete, (str(source_ids),)))
        self._withdrawn |= gone - self._added
        self._added -= gone

    def update(self, projected: set[int]) -> set[int]:
        """Give the facts to Sessions that were projected or spoken of. Return their ids."""
        db, subjects = self._db, {each for each, _ in self._withdrawn ^ self._added}
        query = "SELECT session_id FROM _subjects WHERE subject = ?"
        changed = {each for (each,) in db.executemany(query, zip(subjects))} | self._moved
        changed.update(each for (each,) in db.execute(_WITH_STATEMENTS, (str([*projected]),)))
        for session_id in changed:
            self._join(session_id)
        self._withdrawn, self._added, self._moved = set(), set(), set()
        return changed

    def _join(self, session_id: int) -> None:
        db, header = self._db, header_of(self._db, session_id)
        own = list(map(_Fact._make, db.execute(_FACTS, (session_id,))))
        latest = {fact.kind: fact for fact in own}
        values: dict[str, str | None] = {**header.stated}
        values[WORKING_DIRECTORY] = header.working_directory
        added = []
        for fact in self._stated(session_id):
            rival = latest.get(fact.kind)
            is_older = rival and rival.at and fact.at and fact.at < rival.at
            holds = (fact.kind in _KEPT_CURRENT and not is_older) or not values.get(fact.kind)
            if holds and fact.value != (values.get(fact.kind) or ""):
                values[fact.kind] = fact.value
                if fact.value and fact.kind != IMPORTED_FROM:
                    added.append(fact)
        db.execute("DELETE FROM _session_facts WHERE session_id = ?", (session_id,))
        db.executemany(
            "INSERT INTO _session_facts VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(session_id, *fact, position) for position, fact in enumerate(own + added)],
        )
        settings = ", ".join(f"{column} = ?" for column in _COLUMNS.values())
        db.execute(
            f"UPDATE _sessions SET {settings} WHERE session_id = ?",
            (*(values.get(kind) or None for kind in _COLUMNS), session_id),
        )

    def _stated(self, session_id: int) -> list[_Fact]:
        """In each file's order. Of several files, the one that spoke last comes last."""
        by_source = defaultdict(list)
        for source_id, *row in self._db.execute(_STATED, (session_id,)):
            by_source[source_id].append(_Fact(_BESIDE, *row))
        files = sorted(by_source.values(), key=lambda facts: (facts[-1].at or 0, facts[-1].value))
        return [fact for facts in files for fact in facts]
