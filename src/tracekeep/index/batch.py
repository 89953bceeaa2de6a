"""Facts as flat rows: what a worker hands to the process that writes the index."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from tracekeep.compression import compress, compress_parts
from tracekeep.index.text import search_forms
from tracekeep.model.facts import Facts, Item, Loop, Parent

Row = Any

# Text is compressed in blocks of about this size: larger pack better, smaller read faster.
BLOCK_BYTES = 192 << 10

_TEXT = Item.__struct_fields__.index("text")
ITEM_COLUMNS = (
    *Item.__struct_fields__[:_TEXT],
    *("block_id", "text_start", "text_bytes", "detail_bytes", "digest"),
    *Item.__struct_fields__[_TEXT + 2 :],
)
LOOP_COLUMNS = Loop.__struct_fields__[: Loop.__struct_fields__.index("items")]


class SourceRow(NamedTuple):
    source_id: int
    session_id: int | None
    runtime: str
    kind: str
    locator: str
    missing: bool
    records: int
    size: int
    revision: int
    problem: str | None
    origin: str
    reader: int | None
    extent: str | None


class Block(Struct, array_like=True, gc=False):
    block_id: int
    data: bytes
    # (item id, start, end) of each text in it.
    texts: list[tuple[int, int, int]]


class Batch(Struct):
    """Applied in the order of its fields."""

    cleared_sessions: list[int] = []
    cleared_sources: list[int] = []
    records: list[Row] = []
    oddities: list[Row] = []
    dropped_loops: list[int] = []
    loops: list[Row] = []
    items: list[Row] = []
    blocks: list[Block] = []
    # Item id -> what to index in place of its text.
    respelled: dict[int, bytes] = {}
    # Item id -> the parts of its identifiers, and words that escapes hide.
    parts: dict[int, bytes] = {}
    model_calls: list[Row] = []
    amendments: list[tuple[str, int, dict[str, Any]]] = []
    witnesses: list[Row] = []
    marks: list[Row] = []
    kin: list[Row] = []
    # (session id, ranges of steps) for Sessions that were rewound.
    abandoned: list[tuple[int, list[tuple[int, int]]]] = []
    sessions: list[Row] = []
    states: list[Row] = []
    sources: list[SourceRow] = []
    bytes_read: int = 0
    searchable: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode, (msgspec.msgpack.encode(self),)  # Several times as fast as pickle.

    def add(self, session_id: int, runtime: str, facts: Facts, block_id: int) -> int:
        """Add the facts, their text in blocks from `block_id` on. Return the next free block id."""
        items, blocks = self.items, _Blocks(self, block_id)
        for amendment in facts.amendments:
            values = amendment.values
            if text := values.pop("text", None):
                place = blocks.add(amendment.row_id, values.get("role", ""), text, None)
                values |= zip(ITEM_COLUMNS[_TEXT:], place, strict=False)
            if values:
                self.amendments.append((amendment.table, amendment.row_id, values))
        for item in facts.items:
            row = astuple(item)
            place = blocks.add(row[0], item.role, item.text, item.detail)
            items.append(row[:_TEXT] + place + row[_TEXT + 2 :])
        blocks.close()
        self.dropped_loops += facts.dropped_loops
        self.loops += [astuple(loop)[: len(LOOP_COLUMNS)] for loop in facts.loops.values()]
        self.model_calls += [
            astuple(call)[:-1] + astuple(call.usage) for call in facts.model_calls.values()
        ]
        self.witnesses += facts.witnesses
        if facts.marks:
            self.marks.append((session_id, compress(msgspec.msgpack.encode(facts.marks))))
        self.kin += [(f"{runtime} {key}", session_id) for key in facts.kin]
        return blocks.block_id


def _decode(data: bytes) -> Batch:
    return msgspec.msgpack.decode(data, type=Batch)


def parent_columns(parent: Parent | None) -> tuple[Any, ...]:
    return (None,) * 4 if parent is None else astuple(parent)


class _Blocks:
    __slots__ = ("batch", "block_id", "parts", "size", "texts")

    def __init__(self, batch: Batch, block_id: int) -> None:
        self.batch, self.block_id, self.size = batch, block_id, 0
        self.parts: list[bytes] = []
        self.texts: list[tuple[int, int, int]] = []

    def add(
        self, item_id: int, role: str, text: str | None, detail: bytes | None
    ) -> tuple[int | None, ...]:
        """Return the block, the text's start and length, the detail's length, and a digest."""
        if not text and not detail:
            return None, None, None, None, None
        if self.size >= BLOCK_BYTES:
            self.close()
        start, size, digest = self.size, None, None
        if text:
            if "\0" in text:  # SQLite's functions, and most other tools, take it for the end.
                text = text.replace("\0", "\ufffd")
            encoded = text.encode()
            size, digest = len(encoded), xxh3_64_intdigest(encoded) >> 17  # Six bytes in SQLite.
            words, parts = (
                search_forms(text, encoded, role) if self.batch.searchable else (b"", b"")
            )
            if words:
                self.batch.respelled[item_id] = words
            if parts:
                self.batch.parts[item_id] = parts
            self.parts.append(encoded)
            self.size += size
            self.texts.append((item_id, start, self.size))
        if detail:
            self.parts.append(detail)
            self.size += len(detail)
        return self.block_id, start, size, len(detail) if detail else None, digest

    def close(self) -> None:
        if self.parts:
            self.batch.blocks.append(Block(self.block_id, compress_parts(self.parts), self.texts))
            self.block_id, self.size, self.parts, self.texts = self.block_id + 1, 0, [], []
