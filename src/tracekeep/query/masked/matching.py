"""Whether the full-text index would find an Item, had it been given the masked text."""

import re
from typing import NamedTuple

import apsw

from tracekeep.index.scripts import UNSPACED, unmarked
from tracekeep.index.text import search_forms
from tracekeep.secrets.masking import MARKS

# A private-use character is a word to the tokenizer, so no phrase leads across it.
_GAP = "\ue002"
# With the vowel signs of Indic scripts, which `\w` leaves out.
_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
# A word that touches `[masked:…]` goes with it: the index has the two as one word.
_MASKED_WORDS = rf"(?:(?<!{_LETTER}){_LETTER}*+)?{MARKS.pattern}{_LETTER}*+"


class Shown(NamedTuple):
    role: str
    text: str
    # Whether anything in it is masked.
    changed: bool


def without_masks(text: str) -> str:
    return re.sub(_MASKED_WORDS, f" {_GAP} ", unmarked(text))


class Matcher:
    """It matches nothing that the stored text does not, or `MARK OR guess` would test a guess."""

    def __init__(self, index: apsw.Connection) -> None:
        self._db = apsw.Connection(":memory:")
        self._db.execute(
            index.execute("SELECT sql FROM main.sqlite_schema WHERE name = 'item_search'").get
        )
        self._held: Shown | None = None

    def matches(self, item: Shown, expression: str) -> bool:
        if item is not self._held:
            text = without_masks(item.text) if item.changed else item.text
            words, parts = search_forms(text, encoded := text.encode(), item.role)
            self._db.execute(
                "INSERT INTO item_search (item_search) VALUES ('delete-all');"
                "INSERT INTO item_search (rowid, text, parts) VALUES (1, ?, ?)",
                (words or encoded, parts),
            )
            self._held = item
        found = self._db.execute("SELECT count(*) FROM item_search(?)", (expression,)).get
        return bool(found) and _GAP not in expression
