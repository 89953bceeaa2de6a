"""A read-only connection to the index, with the functions that its relations use."""

from pathlib import Path
from typing import Any

import apsw
import msgspec

from tracekeep.compression import decompress
from tracekeep.database import BUSY_TIMEOUT_MS, is_blank
from tracekeep.errors import InvalidInputError, NoIndexError
from tracekeep.folder import INDEX_FILE
from tracekeep.index.schema import VERSION
from tracekeep.model.numbers import passing_number
from tracekeep.model.text import estimated_tokens
from tracekeep.query.conditions import Conditions

_BYTES_KEPT = 16 << 20
_PLACE = "SELECT block_id, text_start, text_bytes FROM _items WHERE item_id = ?"


class _Detail(msgspec.Struct):
    arguments: Any = None


_decode_detail = msgspec.json.Decoder(_Detail, float_hook=passing_number).decode


class IndexReader(apsw.Connection):
    """Close it when done. Call `end_question` before reading a later state of the index."""

    masked = False

    def __init__(self, folder: Path) -> None:
        path = folder / INDEX_FILE
        if is_blank(path):
            raise NoIndexError(f"there is no index in {folder} yet. Run `tracekeep sync`.")
        super().__init__(str(path), flags=apsw.SQLITE_OPEN_READONLY)
        self.set_busy_timeout(BUSY_TIMEOUT_MS)
        self._blocks: dict[int, bytes] = {}
        self._bytes_kept = 0
        try:
            self.refuse_unless_whole()
        except BaseException:
            self.close(force=True)
            raise
        define(self, _text=self.text, _detail=self.detail)
        self.add_functions(self)

    def refuse_unless_whole(self) -> None:
        """Part of an index would answer wrongly."""
        if self.pragma("user_version") != VERSION:
            raise NoIndexError(
                f"{self.filename} is not of this release. Run `tracekeep sync` to renew it. If the "
                "archive has gone, only the release that wrote this index can export its text."
            )
        if not self.execute("SELECT whole FROM _progress").get:
            raise NoIndexError(
                f"{self.filename} is not built yet. Run `tracekeep sync`, or let the one that is "
                "at work finish."
            )

    def add_functions(self, db: apsw.Connection) -> None:
        """The functions that users' SQL may call."""
        functions: dict[str, Any] = {
            "blob_text": self.item_text,
            "estimated_tokens": lambda text: None if text is None else estimated_tokens(str(text)),
            "search_query": _search_query,
            "search_snippet": _search_snippet,
            "trigram_query": self._trigram_query,
        }
        define(db, **functions)

    def _trigram_query(self, literal: Any) -> str:
        from tracekeep.query.sql.substrings import literal_match

        if self.masked:  # Its result lists words of the index, which may be secrets.
            raise InvalidInputError("with secrets masked, use search_query for trigram_query")
        return literal_match(self.filename, str(literal))

    def end_question(self) -> None:
        self.forget_blocks()

    def forget_blocks(self) -> None:
        self._blocks.clear()
        self._bytes_kept = 0

    def text(self, block_id: int, start: int, size: int | None) -> str | None:
        """The text at a place that `_items` gives."""
        return None if size is None else self.exact_text(block_id, start, size)

    def detail(
        self, block_id: int, start: int, text_size: int | None, size: int | None
    ) -> str | None:
        """What follows a call's text: the members of a JSON object, without its braces."""
        return None if size is None else self.exact_text(block_id, start + (text_size or 0), size)

    def arguments(self, block_id: int, start: int, text_size: int | None, size: int) -> Any:
        """A call's arguments alone. Its shell structure is several times as long."""
        return self.exact_arguments(block_id, start, text_size, size)

    def exact_arguments(self, block_id: int, start: int, text_size: int | None, size: int) -> Any:
        detail = self.exact_text(block_id, start + (text_size or 0), size)
        return _decode_detail(f"{{{detail}}}").arguments

    def exact_text(self, block_id: int, start: int, size: int) -> str:
        return self.exact_bytes(block_id, start, size).decode()

    def exact_bytes(self, block_id: int, start: int, size: int) -> bytes:
        block = self._blocks.get(block_id)
        if block is None:
            if self._bytes_kept > _BYTES_KEPT:
                self.forget_blocks()
            data = self.execute("SELECT data FROM main._blocks WHERE block_id = ?", (block_id,)).get
            block = self._blocks[block_id] = decompress(data)
            self._bytes_kept += len(block)
        return block[start : start + size]

    def mask_error(self, error: Exception) -> None:
        """For one that may quote the archive."""

    def add_view(self, name: str, table: str) -> None:
        """Show a temporary table under a public name."""
        self.execute(f"CREATE TEMP VIEW {name} AS SELECT * FROM {table}")

    def shown_name(self, name: str, session_id: int) -> str:
        """A name from one of this Session's rows in `main`, as it may be shown."""
        return name

    def tally_names(self, kind: str, names: list[str], sessions: Conditions) -> list[str]:
        """These names from `main._tallies`, as they may be shown for these Sessions."""
        return names

    def tally_is(self, name: str, collation: str) -> tuple[str, tuple[str, ...]]:
        """The condition that a row of `main._tallies` is shown under this name, with bindings."""
        return f"name = ? COLLATE {collation}", (name,)

    def item_text(self, item_id: int) -> str | None:
        place = self.execute(_PLACE, (item_id,)).get
        return None if place is None else self.text(*place)

    def exact_item_text(self, item_id: int) -> str:
        return self.exact_text(*self.execute(_PLACE, (item_id,)).get)


def record_ids(first: int, others: str | None) -> list[int]:
    """From an Item's `record_id` and `witnesses`."""
    return [first, *map(int, others[1:].split(","))] if others else [first]


def define(db: apsw.Connection, **functions: Any) -> None:
    for name, function in functions.items():
        db.create_scalar_function(name, function, deterministic=True)


def _search_query(query: Any) -> str:
    from tracekeep.query.search.terms import parse

    return parse(str(query)).expression()


def _search_snippet(text: Any, query: Any, length: int, literal: Any = None) -> str | None:
    from tracekeep.query.search.snippets import places, snippet
    from tracekeep.query.search.terms import parse

    if text is None:
        return None
    text = str(text)
    if isinstance(literal, str) and literal and (start := text.find(literal)) >= 0:
        return snippet(text, [(start, start + len(literal), 0)], int(length))[0]
    return snippet(text, places(text, parse(str(query)).each_alone()), int(length))[0]
