"""The full-text index of Sessions' given and generated titles. An opening is an Item's text."""

from typing import Any

import apsw

from tracekeep.index.text import search_forms
from tracekeep.model import roles
from tracekeep.model.ids import is_ledger_session

TITLE = "coalesce(name, generated_title)"
_TRIGGERS = """
CREATE TEMP TRIGGER IF NOT EXISTS title_added AFTER INSERT ON main._sessions
WHEN coalesce(new.name, new.generated_title) NOT NULL
BEGIN SELECT touch_title(new.session_id); END;
CREATE TEMP TRIGGER IF NOT EXISTS title_changed AFTER UPDATE OF name, generated_title
ON main._sessions WHEN new.name IS NOT old.name OR new.generated_title IS NOT old.generated_title
BEGIN SELECT touch_title(new.session_id); END;
CREATE TEMP TRIGGER IF NOT EXISTS title_removed AFTER DELETE ON main._sessions
BEGIN SELECT touch_title(old.session_id); END"""


def title_of(index: apsw.Connection, session_id: int, table: str = "_sessions") -> str:
    query = f"SELECT {TITLE} FROM {table} WHERE session_id = ?"
    return index.execute(query, (session_id,)).get or ""


class TitleSearch:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._changed: set[int] = set()
        touch: Any = self._changed.add
        db.create_scalar_function("touch_title", touch, 1)
        db.execute(_TRIGGERS)

    def update(self) -> None:
        db, changed = self._db, sorted(self._changed)
        db.executemany("DELETE FROM item_search_titles WHERE rowid = ?", zip(changed))
        rows = []
        for session_id in changed:
            # A cycle's name is its agent's, which all of that agent's cycles share.
            if (text := title_of(db, session_id)) and not is_ledger_session(session_id):
                words, parts = search_forms(text, encoded := text.encode(), roles.REQUEST)
                rows.append((session_id, words or encoded, parts))
        db.executemany("INSERT INTO item_search_titles (rowid, text, parts) VALUES (?, ?, ?)", rows)
        self._changed.clear()
