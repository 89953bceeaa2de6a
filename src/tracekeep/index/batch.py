"""Facts as flat rows: what a worker hands to the process that writes the index."""

from typing import Any

import msgspec
from msgspec.structs import astuple

from tracekeep.compression import compress
from tracekeep.index.text import searchable, stored, stored_json
from tracekeep.model.facts import Facts, Item, Loop, Parent

Row = tuple[Any, ...]

_TEXT = Item.__struct_fields__.index("text")
ITEM_COLUMNS = (*Item.__struct_fields__[:_TEXT], "text_bytes", *Item.__struct_fields__[_TEXT + 2 :])
LOOP_COLUMNS = Loop.__struct_fields__[: Loop.__struct_fields__.index("items")]


class Batch:
    """Applied in the order of its fields."""

    def __init__(self) -> None:
        self.cleared_sessions: list[int] = []
        self.cleared_sources: list[int] = []
        self.records: list[Row] = []
        self.oddities: list[Row] = []
        self.dropped_loops: list[int] = []
        self.loops: list[Row] = []
        self.items: list[Row] = []
        self.texts: list[Row] = []
        self.details: list[Row] = []
        self.search: list[Row] = []
        self.model_calls: list[Row] = []
        self.amendments: list[tuple[str, int, dict[str, Any]]] = []
        # (item id, stored text, searchable text) for Items whose text was amended.
        self.new_texts: list[Row] = []
        self.witnesses: list[Row] = []
        self.marks: list[Row] = []
        self.kin: list[Row] = []
        # (session id, ranges of steps) for Sessions that were rewound.
        self.abandoned: list[tuple[int, list[tuple[int, int]]]] = []
        self.sessions: list[Row] = []
        self.states: list[Row] = []
        self.sources: list[Row] = []
        self.bytes_read = 0

    def add(self, session_id: int, runtime: str, facts: Facts) -> None:
        items, texts, search = self.items, self.texts, self.search
        for item in facts.items:
            row, text, size = astuple(item), item.text, None
            if text:
                size, kept, words = _text_forms(text)
                texts.append((item.item_id, kept))
                search.append((item.item_id, words))
            if item.detail:
                self.details.append((item.item_id, stored_json(item.detail)))
            items.append((*row[:_TEXT], size, *row[_TEXT + 2 :]))
        self.dropped_loops += facts.dropped_loops
        self.loops += [astuple(loop)[: len(LOOP_COLUMNS)] for loop in facts.loops.values()]
        self.model_calls += [
            astuple(call)[:-1] + astuple(call.usage) for call in facts.model_calls.values()
        ]
        for amendment in facts.amendments:
            values = amendment.values
            if text := values.pop("text", None):
                values["text_bytes"], kept, words = _text_forms(text)
                self.new_texts.append((amendment.row_id, kept, words))
            if values:
                self.amendments.append((amendment.table, amendment.row_id, values))
        self.witnesses += facts.witnesses
        if facts.marks:
            self.marks.append((session_id, compress(msgspec.msgpack.encode(facts.marks))))
        self.kin += [(f"{runtime} {key}", session_id) for key in facts.kin]


def parent_columns(parent: Parent | None) -> Row:
    return (None,) * 4 if parent is None else astuple(parent)


def _text_forms(text: str) -> tuple[int, str | bytes, bytes]:
    if "\0" in text:  # SQLite's functions, and most other tools, take it for the end.
        text = text.replace("\0", "\ufffd")
    encoded = text.encode()
    return len(encoded), stored(text, encoded), searchable(text, encoded)
