"""The Items and titles that match an expression, as plain ids."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec

from tracekeep.index.text import TALK
from tracekeep.model.ids import STRIDE
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import Scope
from tracekeep.query.search.words import SCORE

# A word in more Items than this says little in calls and output, so only conversation is listed.
_MOST_LISTED = 4000
# Its count is then estimated, since counting would take as long as listing.
_ITEMS_FOR_EACH_OF_TALK = 6
_ITEM_FILTERS = ("role", "tool", "failed")
_decode_ids = msgspec.json.Decoder(list[int]).decode


class Postings:
    """A masked search takes out those that match only by a secret."""

    def __init__(self, expression: str) -> None:
        self.expression = expression
        # How many Items and titles match, whatever the filters.
        self.count = 0
        self.items: set[int] = set()
        # Those of the Items that are conversation.
        self.talk: set[int] = set()
        # The Sessions whose titles match.
        self.titles: set[int] = set()

    def has(self, row_id: int, is_title: bool) -> bool:
        """`row_id` is an Item's id, or for a title its Session's."""
        return row_id in (self.titles if is_title else self.items)

    def hide_item(self, item_id: int) -> None:
        self.count -= 1
        self.items.discard(item_id)
        self.talk.discard(item_id)

    def hide_title(self, session_id: int) -> None:
        self.count -= 1
        self.titles.discard(session_id)


class Lookup:
    """Asks the full-text index, within the Sessions of a scope."""

    def __init__(self, db: IndexReader, scope: Scope) -> None:
        self.db, self._within = db, Conditions()
        self._sessions: set[int] | None = None
        # A query of one word asks for it as a clue, and again as the whole query.
        self._ids = cache(self._read_ids)
        if sessions := scope.sessions(db):
            chosen = f"SELECT json_group_array(session_id) FROM _sessions AS s WHERE {sessions}"
            self._sessions = set(_decode_ids(db.execute(chosen, sessions.bindings).get))
            self._within.among(f"rowid / {STRIDE}", list(self._sessions))
        self._lists_all = bool(sessions) or any(map(scope.filters.get, _ITEM_FILTERS))

    def postings(self, expression: str, *, whole: bool = False) -> Postings:
        """Unless `whole`, a very common word has only its Items of conversation."""
        found = Postings(expression)
        if whole or self._lists_all:
            found.items = set(self._ids(expression))
            found.count = self._count(expression) if self._within else len(found.items)
            found.talk = set(self._ids(_in_talk(expression))) if found.items else set()
        else:
            found.talk = found.items = set(self._ids(_in_talk(expression)))
            found.count = len(found.talk) * _ITEMS_FOR_EACH_OF_TALK
            if found.count <= _MOST_LISTED:
                some = self._ids(expression, _MOST_LISTED + 1)
                found.count = len(some)
                found.items = set(some) if len(some) <= _MOST_LISTED else found.talk
        titles = "SELECT json_group_array(rowid) FROM item_search_titles(?)"
        found.titles = set(_decode_ids(self.db.execute(titles, (expression,)).get))
        found.count += len(found.titles)
        if self._sessions is not None:
            found.titles &= self._sessions
        return found

    def strengths(self, expression: str, *, talk: bool) -> dict[int, float]:
        """Each matching Item's BM25, the best first. Higher is better."""
        rows: Any = self.db.execute(
            f"SELECT rowid, -{SCORE} FROM item_search(?) WHERE {self._within}"
            " ORDER BY 2 DESC, 1 DESC",
            (_in_talk(expression) if talk else expression, *self._within.bindings),
        )
        return dict(rows)

    def excludes(self, row_id: int, is_title: bool) -> bool:
        """Whether a NOT that the expressions leave out applies. Only a masked search has one."""
        return False

    def within_sessions(self, item_ids: Iterable[int]) -> list[int]:
        chosen = self._sessions
        return [each for each in item_ids if chosen is None or each // STRIDE in chosen]

    def _count(self, expression: str) -> int:
        return int(self.db.execute("SELECT count(*) FROM item_search(?)", (expression,)).get)

    def _read_ids(self, expression: str, most: int = -1) -> list[int]:
        ids = f"SELECT rowid AS id FROM item_search(?) WHERE {self._within} LIMIT ?"
        bindings = (expression, *self._within.bindings, most)
        return _decode_ids(
            self.db.execute(f"SELECT json_group_array(id) FROM ({ids})", bindings).get
        )


def _in_talk(expression: str) -> str:
    return f'({expression}) AND "{TALK}"'
