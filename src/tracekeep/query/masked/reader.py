"""A reader whose text is masked before anything can cut, compare or encode it."""

import re
from functools import lru_cache
from pathlib import Path

import apsw
import msgspec

from tracekeep.index.relations import RELATIONS
from tracekeep.index.text import spaced
from tracekeep.model import roles
from tracekeep.model.ids import id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.calls import mask_detail
from tracekeep.runtimes.timeline import OPENING_LENGTH
from tracekeep.secrets import mask, mask_json

# Text that the tables hold outside the blocks, and what stands in for it. Temporary views of the
# same names come before the tables in every query.
_COLUMNS = {
    "_sessions": {
        "name": "_masked(name)",
        "working_directory": "_masked(working_directory)",
        # It was cut when it was stored, perhaps in the middle of a secret.
        "opening": "iif(opening IS NULL, NULL, _opening(session_id))",
    },
    "_items": {
        "tool_name": "iif(tool_name IS NULL, NULL, _masked(tool_name))",
        "programs": "iif(programs IS NULL, NULL, _masked_names(programs, item_id))",
        "files": "iif(files IS NULL, NULL, _masked_names(files, item_id))",
    },
    "_sources": {"locator": "_masked(locator)", "problem": "_masked(problem)"},
    # With the rest of a line known, its hash would confirm a guess at a password.
    "_records": {"fingerprint": "zeroblob(32)"},
}
_MAY_BE_A_KEY = re.compile(r"(?=[^\"]*\d)[A-Za-z0-9+/=]{40}").search
_masked = lru_cache(4096)(lambda text: text and mask(text))
_masked_json = lru_cache(4096)(lambda text: text and mask_json(text))


class MaskedReader(IndexReader):
    masked = True

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._rehearsal: apsw.Connection | None = None
        self.create_scalar_function("_masked", _masked, deterministic=True)
        self.create_scalar_function("_masked_json", mask_json, deterministic=True)
        self.create_scalar_function("_masked_names", self._names, deterministic=True)
        self.create_scalar_function("_opening", self._opening, deterministic=True)
        self.pragma("temp_store", "memory")
        views = {table: self._masked_rows(table) for table in _COLUMNS} | RELATIONS
        self.execute("".join(f"CREATE TEMP VIEW {name} AS {rows};" for name, rows in views.items()))

    def _masked_rows(self, table: str) -> str:
        names = [row[1] for row in self.execute(f"PRAGMA main.table_info({table})")]
        columns = (f'{_COLUMNS[table].get(name, name)} AS "{name}"' for name in names)
        return f"SELECT {', '.join(columns)} FROM main.{table}"

    def text(self, block_id: int, start: int, size: int | None) -> str | None:
        text = super().text(block_id, start, size)
        return text and mask(text)

    def detail(
        self, block_id: int, start: int, text_size: int | None, size: int | None
    ) -> str | None:
        detail = super().detail(block_id, start, text_size, size)
        return detail and mask_detail(detail, super().text(block_id, start, text_size) or "")

    def text_if_masked(self, item_id: int) -> str | None:
        """The Item's masked text, or None if it has nothing to mask."""
        query = "SELECT block_id, text_start, text_bytes FROM main._items WHERE item_id = ?"
        place = self.execute(query, (item_id,)).get
        exact = (place and super().text(*place)) or ""
        return masked if (masked := mask(exact)) != exact else None

    def matches(self, text: str, expression: str) -> bool:
        """Whether the full-text index would find that text."""
        if self._rehearsal is None:
            self._rehearsal = apsw.Connection(":memory:")
            definition = "SELECT sql FROM main.sqlite_schema WHERE name = 'item_search'"
            self._rehearsal.execute(self.execute(definition).get)
        return bool(
            self._rehearsal.execute(
                "INSERT INTO item_search (item_search) VALUES ('delete-all');"
                "INSERT INTO item_search (rowid, text) VALUES (1, ?);"
                "SELECT count(*) FROM item_search(?)",
                (spaced(text), expression),
            ).get
        )

    def _opening(self, session_id: int) -> str | None:
        place = self.execute(
            "SELECT block_id, text_start, text_bytes FROM main._items WHERE item_id BETWEEN ? AND ?"
            " AND role IN (?, ?, ?) AND text_bytes NOT NULL ORDER BY item_id LIMIT 1",
            (*id_range(session_id), roles.REQUEST, roles.STEERING, roles.DELEGATION),
        ).get
        if place is None:
            return None
        text = self.text(*place) or ""
        return " ".join(text[: 4 * OPENING_LENGTH].split())[:OPENING_LENGTH]

    def _names(self, names: str, item_id: int) -> str:
        masked: str = _masked_json(names)
        # A pasted key's lines are parsed as programs, and alone they do not look secret.
        if _MAY_BE_A_KEY(masked) and (text := self.text_if_masked(item_id)):
            kept = [name for name in msgspec.json.decode(masked) if name in text]
            return msgspec.json.encode(kept).decode()
        return masked
