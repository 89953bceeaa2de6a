"""Which words the full-text index has."""

from bisect import bisect_left
from collections.abc import Iterable

import apsw

from tracekeep.database import BUSY_TIMEOUT_MS

_TABLES = ("item_search", "item_search_titles")


class Vocabulary:
    """It has a connection of its own, so that no user's SQL can reach its lists of words."""

    def __init__(self, index_path: str) -> None:
        self._db = apsw.Connection(index_path, flags=apsw.SQLITE_OPEN_READONLY)
        self._db.set_busy_timeout(BUSY_TIMEOUT_MS)
        self._db.execute("BEGIN")
        for table in _TABLES:
            words = f"fts5vocab(main, {table}, instance)"
            self._db.execute(f"CREATE VIRTUAL TABLE temp.words_of_{table} USING {words}")
        self._porter = self._db.fts5_tokenizer("porter", ["ascii"])

    def close(self) -> None:
        self._db.close()

    def stem_of(self, word: str) -> str:
        """Of an English word."""
        stems = list(self._porter(word.encode(), apsw.FTS5_TOKENIZE_QUERY, None))
        return str(stems[0][-1]) if stems else word

    def among(self, guesses: Iterable[str]) -> list[str]:
        """Both lists are in order, so a look-up skips all guesses before the index's next word."""
        ordered, found = sorted(guesses), set[str]()
        for table in _TABLES:
            query, at = f"SELECT term FROM words_of_{table} WHERE term >= ? LIMIT 1", 0
            while at < len(ordered) and (word := self._db.execute(query, (ordered[at],)).get):
                at = bisect_left(ordered, word, at)
                if ordered[at : at + 1] == [word]:
                    found.add(word)
                    at += 1
        return sorted(found)
