"""Facts as flat rows: what a worker hands to the process that writes the index."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from tracekeep.compression import compress, compress_parts
from tracekeep.index.pricing.stored import call_row
from tracekeep.index.text import search_forms
from tracekeep.model.facts import Amendment, Facts, Item, Loop
from tracekeep.pricing.prices import Prices, StoredRates

# Values in the order of a table's columns. The writer inserts them without looking inside.
Row = tuple[Any, ...]

# Text is compressed in blocks of about this size: larger pack better, smaller read faster.
BLOCK_BYTES = 192 << 10

_TEXT = Item.__struct_fields__.index("text")
_TEXT_COLUMNS = ("block_id", "text_start", "text_bytes", "detail_bytes", "digest")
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
    extent: str | None = None


class SessionRow(NamedTuple):
    """Without its parents, which `lineage` fills in."""

    session_id: int
    runtime: str
    key: str
    native_id: str
    identity_record_id: int | None
    rule: str | None
    name: str | None
    generated_title: str | None
    working_directory: str | None
    opening: str | None
    branch: str | None
    git_commit: str | None
    remote: str | None
    repository: str | None
    permission_mode: str | None
    last_active_at: int | None
    loops: int
    items: int
    origin: str


class Stretch(NamedTuple):
    table: str
    first_id: int
    last_id: int


class Block(Struct, array_like=True, gc=False):
    block_id: int
    data: bytes
    # (item id, start, end) of each text in it.
    texts: list[tuple[int, int, int]]


class Batch(Struct):
    """Changes to the index, applied in the order of these fields."""

    cleared_sessions: list[int] = []
    cleared_sources: list[int] = []
    # See `differences.py`. These were read whole, and keep the rows that the next three leave.
    reread_sessions: list[int] = []
    reread_sources: list[int] = []
    # (source id, the position from which its Records go)
    cut_sources: list[tuple[int, int]] = []
    stale: list[Stretch] = []
    # (record id, first item id, last item id)
    citations: list[tuple[int, int, int]] = []
    records: list[Row] = []
    # (record id, status, detail)
    oddities: list[tuple[int, str, str | None]] = []
    dropped_loops: list[int] = []
    loops: list[Row] = []
    items: list[Row] = []
    blocks: list[Block] = []
    # By item id: the results of `search_forms`.
    normalised_texts: dict[int, bytes] = {}
    extra_terms: dict[int, bytes] = {}
    # By call: all of its rows, in place of any that it had.
    edits: dict[int, list[Row]] = {}
    commits: dict[int, list[Row]] = {}
    model_calls: list[Row] = []
    rates: list[StoredRates] = []
    # The ids from which each Session's running sums are out of date.
    first_changed_items: list[int] = []
    first_changed_calls: list[int] = []
    amendments: list[Amendment] = []
    witnesses: list[Row] = []
    # (session id, ranges of steps) for Sessions that were rewound.
    abandoned: list[tuple[int, list[tuple[int, int]]]] = []
    history: list[Row] = []
    family_keys: list[Row] = []
    sessions: list[SessionRow] = []
    session_facts: list[Row] = []
    # See `side_facts.py`: the Sources whose statements go, and rows of three tables.
    restated_sources: list[int] = []
    statements: list[Row] = []
    subjects: list[tuple[int, int]] = []
    imports: list[tuple[int, int, str | None]] = []
    states: list[Row] = []
    sources: list[SourceRow] = []
    bytes_read: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode, (msgspec.msgpack.encode(self),)  # Several times as fast as pickle.


def _decode(data: bytes) -> Batch:
    return msgspec.msgpack.decode(data, type=Batch)


class BatchBuilder:
    """Does the costly work on facts: it compresses text, finds search terms and prices calls."""

    def __init__(self, rates: list[StoredRates], *, searchable: bool) -> None:
        self.batch = Batch()
        self._prices, self._searchable = Prices(rates), searchable
        # The block that is being filled.
        self._block_id = self._size = 0
        self._parts: list[bytes] = []
        self._texts: list[tuple[int, int, int]] = []

    def take(self) -> Batch:
        """Return the batch, and start another."""
        full, self.batch = self.batch, Batch()
        full.rates = self._prices.take_new_rates()
        return full

    def add(self, session_id: int, runtime: str, facts: Facts, block_id: int) -> int:
        """Add the facts, their text in blocks from `block_id` on. Return the next free block id."""
        batch, self._block_id = self.batch, block_id
        for amendment in facts.amendments:
            values = amendment.values
            if text := values.pop("text", None):
                place = self._add_text(amendment.row_id, values.get("role", ""), text, None)
                values |= zip(_TEXT_COLUMNS, place, strict=True)
            if values:
                batch.amendments.append(amendment)
        for item in facts.items:
            row = astuple(item)
            place = self._add_text(item.item_id, item.role, item.text, item.detail)
            batch.items.append(row[:_TEXT] + place + row[_TEXT + 2 :])
        self._close_block()
        if facts.items:  # An output changes the sums of its call.
            batch.first_changed_items.append(min(i.call_item_id or i.item_id for i in facts.items))
        batch.model_calls += [call_row(call, self._prices) for call in facts.model_calls.values()]
        if facts.model_calls:
            batch.first_changed_calls.append(min(facts.model_calls))
        batch.edits |= {call: [*map(astuple, rows)] for call, rows in facts.edits.items()}
        batch.commits |= {call: [*map(astuple, rows)] for call, rows in facts.commits.items()}
        batch.dropped_loops += facts.dropped_loops
        batch.loops += [astuple(loop)[: len(LOOP_COLUMNS)] for loop in facts.loops.values()]
        batch.witnesses += facts.witnesses
        batch.session_facts += map(astuple, facts.session_facts)
        if facts.history:
            batch.history.append((session_id, compress(msgspec.msgpack.encode(facts.history))))
        batch.family_keys += [(f"{runtime} {key}", session_id) for key in facts.family_keys]
        return self._block_id

    def _add_text(self, item_id: int, role: str, text: str | None, detail: bytes | None) -> Row:
        """Return the values of `_TEXT_COLUMNS`."""
        if not text and not detail:
            return None, None, None, None, None
        if self._size >= BLOCK_BYTES:
            self._close_block()
        start, size, digest = self._size, None, None
        if text:
            if "\0" in text:  # SQLite's functions, and most other tools, take it for the end.
                text = text.replace("\0", "\ufffd")
            encoded = text.encode()
            size, digest = len(encoded), xxh3_64_intdigest(encoded) >> 17  # Six bytes in SQLite.
            if self._searchable:
                normalised, terms = search_forms(text, encoded, role)
                if normalised:
                    self.batch.normalised_texts[item_id] = normalised
                if terms:
                    self.batch.extra_terms[item_id] = terms
            self._parts.append(encoded)
            self._size += size
            self._texts.append((item_id, start, self._size))
        if detail:
            self._parts.append(detail)
            self._size += len(detail)
        return self._block_id, start, size, len(detail) if detail else None, digest

    def _close_block(self) -> None:
        if self._parts:
            block = Block(self._block_id, compress_parts(self._parts), self._texts)
            self.batch.blocks.append(block)
            self._block_id, self._size, self._parts, self._texts = self._block_id + 1, 0, [], []
