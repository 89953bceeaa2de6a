"""Building a segment of the search index in a database of its own, and putting it in the index.

FTS5 has no command for that, so the segment's rows are copied into its shadow tables. Their format
is part of SQLite's file format: https://sqlite.org/fts5.html#fts5_data_structures.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count, islice
from typing import NamedTuple

import apsw

from tracekeep.database import insert_rows
from tracekeep.index.rows import Row
from tracekeep.index.schema import ITEM_SEARCH

# The ids of two rows of `item_search_data`. In a page's id, the segment's stands above these bits.
_AVERAGES, _STRUCTURE = 1, 10
_PAGE_BITS = 37
# The pages that list a segment's deleted rows stand under its id plus this.
_DELETIONS = 1 << 16
# Follows the cookie in the structure of a table with `contentless_delete`.
_WITH_ORIGINS = b"\xff\x00\x00\x01"
# So that FTS5 holds all of the text in memory, and writes one segment.
_NEVER_FULL = (1 << 31) - 1
_COMMAND = "INSERT INTO item_search (item_search, rank) VALUES (?, ?)"
_PUT = "REPLACE INTO item_search_data VALUES (?, ?)"
_PAGES = "FROM item_search_data WHERE id BETWEEN ? AND ?"


class Segment(NamedTuple):
    """Rows of the shadow tables, without the segment's id."""

    pages: list[Row]
    first_terms: list[Row]
    # As JSON, which is inserted in one step: each text's id, and its sizes in hex.
    sizes: str
    averages: bytes
    entry: "_Entry"


class _Entry(NamedTuple):
    """A segment, as the structure lists it."""

    segment_id: int
    first_page: int
    last_page: int
    # A row's origin tells which segment holds it, and so where a deletion is noted.
    first_origin: int
    last_origin: int
    tombstone_pages: int
    tombstones: int
    rows: int


class _Structure:
    """The list of a search index's segments, in levels from the newest to the oldest."""

    def __init__(self, db: apsw.Connection) -> None:
        record = _record(db, _STRUCTURE)
        self._header = record[:4] + _WITH_ORIGINS
        numbers = _numbers(record.removeprefix(self._header))
        levels, _, self._writes = islice(numbers, 3)
        # For each level, how many of its segments are being merged, and all of them.
        self.levels: list[tuple[int, list[_Entry]]] = []
        for _ in range(levels):
            merging, size = islice(numbers, 2)
            entries = [_Entry(*islice(numbers, len(_Entry._fields))) for _ in range(size)]
            self.levels.append((merging, entries))

    @property
    def entries(self) -> list[_Entry]:
        return [entry for _, entries in self.levels for entry in entries]

    def add(self, entry: _Entry) -> _Entry:
        """List it as the newest, under an id and an origin that no other has."""
        taken = {each.segment_id for each in self.entries}
        origin = max((each.last_origin for each in self.entries), default=0) + 1
        segment_id = next(each for each in count(1) if each not in taken)
        entry = entry._replace(segment_id=segment_id, first_origin=origin, last_origin=origin)
        self.levels = self.levels or [(0, [])]
        self.levels[0][1].append(entry)
        return entry

    def wholes(self) -> list[list[_Entry]]:
        """Each segment alone, but those of an unfinished merge together, its output first."""
        merges = [
            [self.levels[level + 1][1][-1], *entries[:merging]]
            for level, (merging, entries) in enumerate(self.levels)
            if merging
        ]
        merged = {entry for merge in merges for entry in merge}
        return merges + [[entry] for entry in self.entries if entry not in merged]

    def replace(self, whole: list[_Entry], entry: _Entry | None) -> None:
        """Put the entry where the first of these stood, and drop the others."""
        for level, (merging, entries) in enumerate(self.levels):
            is_merged = merging and entries[0] in whole
            left = (
                entry if each == whole[0] else each for each in entries if each not in whole[1:]
            )
            self.levels[level] = 0 if is_merged else merging, [*filter(None, left)]

    def record(self) -> bytes:
        numbers = [len(self.levels), len(self.entries), self._writes]
        for merging, entries in self.levels:
            numbers += [merging, len(entries), *(number for each in entries for number in each)]
        return self._header + _varints(numbers)


def build(rows: Iterable[Row]) -> Segment | None:
    """Index rows of `item_search`, or return None if they have no word.

    SQLite does nearly all of this without Python's lock, so threads can build segments at once.
    """
    with closing(apsw.Connection(":memory:")) as db:
        db.execute(ITEM_SEARCH)
        db.execute(_COMMAND, ("hashsize", _NEVER_FULL))
        db.execute("CREATE TABLE texts (item_id INTEGER PRIMARY KEY, text, parts)")
        insert_rows(db, "REPLACE INTO texts", list(rows))
        db.execute("INSERT INTO item_search (rowid, text, parts) SELECT * FROM texts")
        if not (entries := _Structure(db).entries):
            return None
        (entry,) = entries
        pages = "SELECT id - ?1, block FROM item_search_data WHERE id > ?1"
        return Segment(
            db.execute(pages, (entry.segment_id << _PAGE_BITS,)).fetchall(),
            db.execute("SELECT term, pgno FROM item_search_idx").fetchall(),
            db.execute("SELECT json_group_object(id, hex(sz)) FROM item_search_docsize").get,
            _record(db, _AVERAGES),
            entry,
        )


def add(db: apsw.Connection, segment: Segment) -> None:
    """Add the segment to the index, which must have none of its rows."""
    _take_over(db)
    structure = _Structure(db)
    entry = structure.add(segment.entry)
    offset = entry.segment_id << _PAGE_BITS
    db.executemany(f"INSERT INTO item_search_data VALUES (? + {offset}, ?)", segment.pages)
    db.executemany(
        f"INSERT INTO item_search_idx VALUES ({entry.segment_id}, ?, ?)", segment.first_terms
    )
    db.execute(
        "INSERT INTO item_search_docsize SELECT key, unhex(value), ? FROM json_each(?)",
        (entry.first_origin, segment.sizes),
    )
    before = _numbers(_record(db, _AVERAGES))
    averages = _varints(added + next(before, 0) for added in _numbers(segment.averages))
    replaced = [(_STRUCTURE, structure.record()), (_AVERAGES, averages)]
    db.executemany(_PUT, replaced)
    # As much merging as FTS5 would have done after writing the segment itself.
    db.execute(_COMMAND, ("merge", entry.last_page * len(structure.levels)))


def purge(db: apsw.Connection) -> None:
    """Write anew each segment that has a deleted row, whose terms FTS5 keeps until a merge.

    Its own `optimize` would write all segments. The caller holds the transaction.
    """
    _take_over(db)
    structure = _Structure(db)
    for whole in structure.wholes():
        if any(entry.tombstone_pages for entry in whole):
            structure.replace(whole, _merge(db, whole))
    db.execute(_PUT, (_STRUCTURE, structure.record()))


def _merge(db: apsw.Connection, whole: list[_Entry]) -> _Entry | None:
    """Make one segment of them, under the first one's id. Return None if no word is left."""
    with closing(apsw.Connection("")) as apart, apart:  # A file, since a segment can be huge.
        apart.execute(ITEM_SEARCH)
        _take_over(apart)
        for entry in whole:
            for owner in (entry.segment_id, entry.segment_id + _DELETIONS):
                apart.executemany(_PUT, db.execute(f"SELECT id, block {_PAGES}", _ids(owner)))
                db.execute(f"DELETE {_PAGES}", _ids(owner))
            db.execute("DELETE FROM item_search_idx WHERE segid = ?", (entry.segment_id,))
        structure = _Structure(apart)
        structure.levels = [(0, whole)]
        apart.execute(_PUT, (_STRUCTURE, structure.record()))
        apart.execute(_COMMAND, ("optimize", None))
        if not (entries := _Structure(apart).entries):
            return None
        (merged,), segment_id = entries, whole[0].segment_id
        shift = (segment_id - merged.segment_id) << _PAGE_BITS
        pages = f"SELECT id + {shift}, block {_PAGES}"
        db.executemany(_PUT, apart.execute(pages, _ids(merged.segment_id)))
        first_terms = apart.execute(f"SELECT {segment_id}, term, pgno FROM item_search_idx")
        db.executemany("INSERT INTO item_search_idx VALUES (?, ?, ?)", first_terms)
    return merged._replace(
        segment_id=segment_id,
        first_origin=min(entry.first_origin for entry in whole),
        last_origin=max(entry.last_origin for entry in whole),
    )


def _ids(segment_id: int) -> tuple[int, int]:
    return segment_id << _PAGE_BITS, ((segment_id + 1) << _PAGE_BITS) - 1


def _take_over(db: apsw.Connection) -> None:
    """After this FTS5 has written all that it held back, and reads the two records afresh."""
    db.executemany(_COMMAND, [("merge", 0), ("flush", None)])


def _record(db: apsw.Connection, record_id: int) -> bytes:
    query = "SELECT block FROM item_search_data WHERE id = ?"
    return bytes(db.execute(query, (record_id,)).get)


def _numbers(varints: bytes) -> Iterator[int]:
    number = 0
    for byte in varints:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            yield number
            number = 0


def _varints(numbers: Iterable[int]) -> bytes:
    written = bytearray()
    for number in numbers:
        shifts = range((number.bit_length() - 1) // 7 * 7, 0, -7)
        written += bytes([*(number >> shift & 0x7F | 0x80 for shift in shifts), number & 0x7F])
    return bytes(written)
