"""A reader whose text is masked before anything can cut, compare or encode it."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from tracekeep.index.relations import RELATIONS
from tracekeep.index.text import search_forms
from tracekeep.model import roles
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.model.numbers import passing_number
from tracekeep.model.opening import first_words
from tracekeep.query.connection import IndexReader, define
from tracekeep.query.masked.calls import mask_detail
from tracekeep.query.masked.known import KnownSecrets, may_repeat
from tracekeep.query.search.terms import Query
from tracekeep.query.totals.sums import SESSION_OF_CHUNK
from tracekeep.secrets import mask, mask_json
from tracekeep.secrets.detection import MARK
from tracekeep.secrets.masking import mask_known

# Text that the tables hold outside the blocks, and what stands in for it. Temporary views of the
# same names come before the tables in every query.
_COLUMNS = {
    "_sessions": {
        "name": "iif(name IS NULL, NULL, _masked_title(name, session_id))",
        "working_directory": "_masked(working_directory)",
        # It was cut when it was stored, perhaps in the middle of a secret.
        "opening": "iif(opening IS NULL, NULL, _opening(session_id, opening))",
    },
    "_items": {
        "tool_name": "iif(tool_name IS NULL, NULL, _masked(tool_name))",
        "programs": "iif(programs IS NULL, NULL, _masked_names(programs, item_id))",
        "files": "iif(files IS NULL, NULL, _masked_names(files, item_id))",
    },
    "_trace_records": {"body": "iif(body IS NULL, NULL, _masked_body(body, record_id))"},
    "_tallies": {"name": "_masked_tally(kind, name)"},
    "_totals": {"name": "_masked_tally(kind, name)"},
    "_sources": {"locator": "_masked(locator)", "problem": "_masked(problem)"},
    # With the rest of a line known, its hash would confirm a guess at a password.
    "_records": {"fingerprint": "zeroblob(32)"},
}
# A pasted key's lines are parsed as programs, and alone they do not look secret.
_MAY_BE_A_KEY = re.compile(
    r"(?<![\w.-])(?=\w*[A-Z])(?=\w*[a-z])[A-Za-z0-9+=]{12,}(?![\w.-])"
).search
_MARK_START = MARK.partition("{")[0]
_masked = lru_cache(4096)(lambda text: text and mask(text))
_masked_json = lru_cache(4096)(lambda text: text and mask_json(text))


def _masked_tally(kind: str, name: str) -> str:
    return MARK.format("program") if kind == "program" and _MAY_BE_A_KEY(name) else _masked(name)


def _may_hold_password(kind: str, name: str) -> bool:
    return kind != "tool" and may_repeat(name)


class Shown(NamedTuple):
    role: str
    text: str
    changed: bool


class MaskedReader(IndexReader):
    masked = True

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.known = KnownSecrets(self)
        self._rehearsal: apsw.Connection | None = None
        define(self, _masked=_masked, _masked_json=mask_json, _masked_tally=_masked_tally)
        define(self, _masked_names=self._names, _opening=self._opening, _masked_body=self._body)
        define(self, _masked_title=self._title, _masked_in=self._tally_in)
        views = {table: self._masked_rows(table) for table in _COLUMNS} | RELATIONS
        self.execute("".join(f"CREATE TEMP VIEW {name} AS {rows};" for name, rows in views.items()))

    def _masked_rows(self, table: str) -> str:
        names = [row[1] for row in self.execute(f"PRAGMA main.table_info({table})")]
        columns = (f'{_COLUMNS[table].get(name, name)} AS "{name}"' for name in names)
        return f"SELECT {', '.join(columns)} FROM main.{table}"

    def text(self, block_id: int, start: int, size: int | None) -> str | None:
        text = super().text(block_id, start, size)
        return text and self._mask(text, block_id)

    def _mask(self, text: str, block_id: int) -> str:
        return mask_known(mask(text), self.known.of(block_id // STRIDE))

    def forget_blocks(self) -> None:
        super().forget_blocks()
        self.known.expire()

    def detail(
        self, block_id: int, start: int, text_size: int | None, size: int | None
    ) -> str | None:
        detail = super().detail(block_id, start, text_size, size)
        text = super().text(block_id, start, text_size) or ""
        return detail and mask_detail(detail, text, self.known.of(block_id // STRIDE))

    def arguments(self, block_id: int, start: int, text_size: int | None, size: int) -> Any:
        exact = msgspec.json.encode(super().arguments(block_id, start, text_size, size)).decode()
        text = super().text(block_id, start, text_size) or ""
        masked = mask_detail(f'"arguments":{exact}', text, self.known.of(block_id // STRIDE))
        return msgspec.json.Decoder(float_hook=passing_number).decode(masked.partition(":")[2])

    def shows_match(self, item_id: int, query: Query) -> bool:
        item = self.shown(item_id)
        return not (item.changed or query.excluded) or self.matches(item, query.expression())

    def shown(self, item_id: int) -> Shown:
        role, *place = self.execute(
            "SELECT role, block_id, text_start, text_bytes FROM main._items WHERE item_id = ?",
            (item_id,),
        ).get
        exact = super().text(*place) or ""
        return Shown(role, masked := exact and self._mask(exact, place[0]), masked != exact)

    def matches(self, item: Shown, expression: str) -> bool:
        """Whether the full-text index would find it, had it been given the masked text."""
        if self._rehearsal is None:
            self._rehearsal = apsw.Connection(":memory:")
            definition = "SELECT sql FROM main.sqlite_schema WHERE name = 'item_search'"
            self._rehearsal.execute(self.execute(definition).get)
        words, parts = search_forms(item.text, encoded := item.text.encode(), item.role)
        return bool(
            self._rehearsal.execute(
                "INSERT INTO item_search (item_search) VALUES ('delete-all');"
                "INSERT INTO item_search (rowid, text, parts) VALUES (1, ?, ?);"
                "SELECT count(*) FROM item_search(?)",
                (words or encoded, parts, expression),
            ).get
        )

    def tally_names(self, kind: str, names: list[str]) -> list[str]:
        """The views leave a Session's passwords in, since finding them all takes a whole scan."""
        shown = {name: name for name in names if _may_hold_password(kind, name)}
        if shown:
            # The table is quicker than its view, and has the same name where nothing was masked.
            table = "_tallies" if any(_MARK_START in name for name in shown) else "main._tallies"
            users: list[Any] = self.execute(
                f"SELECT DISTINCT name, {SESSION_OF_CHUNK} FROM {table}"
                " WHERE kind = ? AND name IN (SELECT value FROM json_each(?))",
                (kind, msgspec.json.encode(list(shown)).decode()),
            ).fetchall()
            for name, session_id in users:
                shown[name] = self._tally_in(kind, shown[name], session_id)
        return [shown.get(name, name) for name in names]

    def tally_is(self, name: str) -> tuple[str, tuple[str, ...]]:
        start, mark, _ = name.partition(_MARK_START)
        near = "instr(name, ?) = 1" if mark else "name = ?"  # Only their Sessions are scanned.
        return f"iif({near}, _masked_in(kind, name, {SESSION_OF_CHUNK}) = ?, 0)", (start, name)

    def _tally_in(self, kind: str, name: str, session_id: int) -> str:
        is_suspect = _may_hold_password(kind, name)
        return mask_known(name, self.known.of(session_id)) if is_suspect else name

    def _opening(self, session_id: int, stored: str) -> str | None:
        item_id = self.execute(
            "SELECT item_id FROM main._items WHERE item_id BETWEEN ? AND ?"
            " AND role IN (?, ?, ?) AND tool_name IS NULL AND text_bytes NOT NULL"
            " ORDER BY item_id LIMIT 1",
            (*id_range(session_id), roles.REQUEST, roles.STEERING, roles.DELEGATION),
        ).get
        if item_id is None:
            return None
        if not (item := self.shown(item_id)).changed:
            return mask(stored)
        return first_words(item.text)

    def _title(self, name: str, session_id: int) -> str:
        masked: str = _masked(name)
        return mask_known(masked, self.known.of(session_id)) if may_repeat(masked) else masked

    def _body(self, body: str, record_id: int) -> str:
        return mask_known(mask_json(body), self.known.of_record(record_id))

    def _names(self, names: str, item_id: int) -> str:
        masked = mask_known(_masked_json(names), self.known.of(item_id // STRIDE))
        if _MAY_BE_A_KEY(masked) and (item := self.shown(item_id)).changed:
            kept = [name for name in msgspec.json.decode(masked) if name in item.text]
            return msgspec.json.encode(kept).decode()
        return masked
