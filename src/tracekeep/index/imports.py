"""Sessions that one runtime imported from another, so that the same work is in both.

An import has new ids and keeps only text. Its original is the Session that a side file names.
Failing that, it is an earlier one of another runtime in the same folder with the same first
request. The Loops up to the last request that the original also has are duplicates. While no
original is indexed, an earlier import of it stands in for it.

A retelling is one runtime's lesser copy of a Session that another keeps under the same key.
"""

from collections import Counter
from typing import NamedTuple

import apsw

from tracekeep.model import roles
from tracekeep.model.ids import LEDGER, id_range
from tracekeep.runtimes.sides import IMPORTED_FROM

# Each import, with each Session that may be its original and the Record that says so, if any.
# Codex's keys sort by time, so an import with a lower one is earlier.
_CANDIDATES = f"""
SELECT i.session_id, other.session_id, _statements.record_id, value, 0 FROM _imports AS i
CROSS JOIN _subjects USING (session_id) CROSS JOIN _statements USING (subject)
LEFT JOIN _sessions AS other ON other.key = value AND other.session_id != i.session_id
WHERE kind = '{IMPORTED_FROM}'
UNION ALL
SELECT own.session_id, other.session_id, NULL, other.key, other.runtime = own.runtime FROM _imports
CROSS JOIN _sessions AS own USING (session_id) CROSS JOIN _sessions AS other
ON other.working_directory = own.working_directory
AND iif(other.runtime = own.runtime,
    other.key < own.key AND other.session_id IN (SELECT session_id FROM _imports),
    other.runtime != '{LEDGER}')
WHERE retells IS NULL
UNION ALL
SELECT own.session_id, other.session_id, own.identity_record_id, other.key, 0 FROM _imports
CROSS JOIN _sessions AS own USING (session_id) CROSS JOIN _sessions AS other
ON other.key = own.key AND other.runtime = retells
"""
_WITH_CANDIDATES = f"WITH candidates (own, other, record_id, key, is_import) AS ({_CANDIDATES})"
_NAMED_ORIGINALS = f"""SELECT value FROM _subjects JOIN _statements USING (subject)
WHERE session_id = ? AND kind = '{IMPORTED_FROM}'"""
_INPUTS = f"""SELECT digest, step, record_id, occurred_at FROM _items
WHERE item_id BETWEEN ? AND ? AND role IN {roles.REQUEST, roles.STEERING} AND digest NOT NULL"""
_LAST_STEP_OF_LOOP = """SELECT min(step) - 1 FROM _loops
WHERE loop_id BETWEEN ? AND ? AND step > ?"""
_SET_ORIGINAL = """UPDATE _imports SET original_id = ?2, record_id = ?3, heuristic = ?4,
    duplicated_through = ?5 WHERE session_id = ?1"""


class _Candidate(NamedTuple):
    session_id: int | None  # None if it is named and not indexed.
    record_id: int | None
    key: str
    is_import: bool


class _Input(NamedTuple):
    digest: int
    step: int
    record_id: int
    at: int | None


def duplicated_through(db: apsw.Connection, session_id: int) -> int:
    """The last of the Session's steps that its original accounts for."""
    query = "SELECT duplicated_through FROM _imports WHERE session_id = ?"
    return db.execute(query, (session_id,)).get or 0


def find_originals(db: apsw.Connection, changed: set[int]) -> set[int]:
    """Match anew each import that these Sessions may bear on. Return the ids of those imports."""
    orphaned = """SELECT session_id FROM _imports WHERE original_id NOT NULL
        AND NOT EXISTS (SELECT 1 FROM _sessions WHERE session_id = original_id)"""
    stale = {each for (each,) in db.execute(orphaned)}
    ids = "(SELECT value FROM json_each(?1))"
    affected = f"""{_WITH_CANDIDATES}
        SELECT own FROM candidates WHERE other IN {ids}
        UNION SELECT session_id FROM _imports WHERE session_id IN {ids} OR original_id IN {ids}"""
    if changed:
        stale.update(each for (each,) in db.execute(affected, (str([*changed]),)))
    matcher = _Matcher(db)
    db.executemany(_SET_ORIGINAL, [(each, *matcher.original(each)) for each in stale])
    return stale


class _Matcher:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._first_inputs: dict[int, _Input | None] = {}

    def original(self, session_id: int) -> tuple[int | None, int | None, bool | None, int]:
        """Its id, the Record of the link, whether that is heuristic, and the last step copied."""
        db = self._db
        inputs = self._inputs(session_id)
        query = f"""{_WITH_CANDIDATES}
            SELECT other, record_id, key, is_import FROM candidates WHERE own = ? ORDER BY key"""
        found = list(map(_Candidate._make, db.execute(query, (session_id,))))
        shared = {
            (other, record_id): self._last_shared(session_id, inputs, other)
            for other, record_id in (self._likeliest(found, inputs[0]) if inputs else ())
        }
        if not shared:
            return None, None, None, 0
        original, record_id = max(shared, key=shared.__getitem__)
        step = shared[original, record_id]
        end = step and db.execute(_LAST_STEP_OF_LOOP, (*id_range(session_id), step)).get
        through = self._imported_through(session_id)
        last = through if end is None else min(end, through)
        return original, record_id or inputs[0].record_id, record_id is None, last

    def _likeliest(self, found: list[_Candidate], first: _Input) -> list[tuple[int, int | None]]:
        """The Sessions that may be the original, each with the Record that names it, if any."""
        names = {each.key for each in found if each.record_id}
        named = [(other, record_id) for other, record_id, *_ in found if other and record_id]
        if named:
            return [*named]
        alike = [
            (other, is_import)
            for other, _, _, is_import in found
            if other and (is_import or not names) and self._began_with(other, first)
        ]
        originals = [other for other, is_import in alike if not is_import]
        others = originals or [other for other, _ in alike if self._may_be_of(other, names)]
        return [(other, None) for other in others]

    def _may_be_of(self, session_id: int, names: set[str]) -> bool:
        """Whether nothing says that this import is of another Session than those named."""
        own = {name for (name,) in self._db.execute(_NAMED_ORIGINALS, (session_id,))}
        return not (own and names and own.isdisjoint(names))

    def _imported_through(self, session_id: int) -> int:
        query = "SELECT imported_through FROM _imports WHERE session_id = ?"
        return self._db.execute(query, (session_id,)).get or 0

    def _inputs(self, session_id: int) -> list[_Input]:
        """Of an import, only those that were imported."""
        through = self._imported_through(session_id)
        inputs = map(_Input._make, self._db.execute(_INPUTS, id_range(session_id)))
        return [each for each in inputs if not through or each.step <= through]

    def _began_with(self, session_id: int, request: _Input) -> bool:
        if session_id not in self._first_inputs:
            row = self._db.execute(f"{_INPUTS} LIMIT 1", id_range(session_id)).get
            self._first_inputs[session_id] = row and _Input._make(row)
        first = self._first_inputs[session_id]
        if first is None or first.digest != request.digest:
            return False
        return not (first.at and request.at and first.at > request.at)

    def _last_shared(self, session_id: int, inputs: list[_Input], original: int) -> int:
        """The step of the last input that the original has too. One said twice must be so there."""
        originals = self._inputs(original)
        if self._db.execute("SELECT retells FROM _imports WHERE session_id = ?", (session_id,)).get:
            # It may spell them in another way, and their order is enough.
            return max((each.step for each in inputs[: len(originals)]), default=0)
        unmatched, last = Counter(each.digest for each in originals), 0
        for each in inputs:
            if unmatched[each.digest]:
                unmatched[each.digest] -= 1
                last = each.step
        return last
