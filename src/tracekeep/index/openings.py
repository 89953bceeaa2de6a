"""The first words of a Session that began as a copy: its own, not those that it inherited."""

from typing import Any

import apsw

from tracekeep.compression import decompress
from tracekeep.index.relations import OWN
from tracekeep.model import roles
from tracekeep.model.ids import id_range
from tracekeep.model.text import first_words

_FIRST_INPUT = f"""SELECT item_id FROM main._items WHERE item_id BETWEEN ?1 AND ?2
    AND role IN {(roles.REQUEST, roles.STEERING, roles.DELEGATION)} AND text_bytes NOT NULL
    AND tool_name IS NULL AND other_session IS NULL AND {{}} ORDER BY item_id LIMIT 1"""
# A fork that has asked nothing yet is still about what it copied. A subagent never is.
_IS_NO_SUBAGENT = "(SELECT delegated_key IS NULL FROM main._sessions WHERE session_id = ?3)"
_OPENING_ITEM = f"""SELECT coalesce(({_FIRST_INPUT.format(f"inherited = {OWN}")}),
    ({_FIRST_INPUT.format(_IS_NO_SUBAGENT)}))"""
# Lineage sets the column for every member of a family that changed.
_TRIGGER = """CREATE TEMP TRIGGER IF NOT EXISTS copy_settled
AFTER UPDATE OF was_copied ON main._sessions WHEN new.was_copied
BEGIN SELECT touch_copy(new.session_id); END"""
_TEXT = """SELECT data, text_start, text_bytes FROM _items JOIN _blocks USING (block_id)
WHERE item_id = ?"""


def opening_item(db: apsw.Connection, session_id: int) -> int | None:
    """The id of the input whose first words stand for the Session."""
    found: int | None = db.execute(_OPENING_ITEM, (*id_range(session_id), session_id)).get
    return found


class Openings:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._copies: set[int] = set()
        touch: Any = self._copies.add
        db.create_scalar_function("touch_copy", touch, 1)
        db.execute(_TRIGGER)

    def update(self) -> None:
        """Call it once lineage has said what is inherited."""
        rows = [(self._opening(session_id), session_id) for session_id in self._copies]
        self._db.executemany("UPDATE _sessions SET opening = ? WHERE session_id = ?", rows)
        self._copies.clear()

    def _opening(self, session_id: int) -> str | None:
        for data, start, size in self._db.execute(_TEXT, (opening_item(self._db, session_id),)):
            return first_words(decompress(data)[start : start + size].decode())
        return None
