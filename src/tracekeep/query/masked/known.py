"""A Session's passwords: seen once beside their names, they are secret wherever they recur."""

from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128_digest

from tracekeep.compression import decompress
from tracekeep.model.ids import id_range
from tracekeep.query.connection import IndexReader
from tracekeep.query.masked.screening import Place, suspects
from tracekeep.secrets.detection import MARK, Finding, byte_spans, find, named_values

# A value -> its mark, the longest first.
Marks = dict[str, str]

_SHORTEST = 8
_BLOCKS_KEPT = 50_000
_SESSIONS_KEPT = 10_000
_PLACES = """SELECT block_id, text_start, coalesce(text_bytes, 0), detail_bytes FROM main._items
    WHERE item_id BETWEEN ? AND ? AND block_id NOT NULL ORDER BY item_id"""


class Screened(NamedTuple):
    marks: Marks
    # By the block and start of each Item that may hold a credential, what its text does hold.
    # Only a whole scan finds them all.
    suspects: dict[tuple[int, int], list[Finding]]


# So that neither another connection nor a Session that has grown scans a block again. The key has
# a hash of all that the scan reads, since a rebuilt index gives the same ids to other text.
_in_blocks: dict[tuple[int, bool, bytes], Screened] = {}


class KnownSecrets:
    def __init__(self, db: IndexReader, *, whole: bool = False) -> None:
        """A `whole` scan learns the same marks, takes longer, and finds every suspect."""
        self._db, self._whole = db, whole
        self._in_session: dict[int, Screened] = {}
        self._version: int | None = None
        self._expired = True

    def expire(self) -> None:
        """Call it before reading a later state of the index."""
        self._expired = True

    def of(self, session_id: int) -> Marks:
        return self.screened(session_id).marks

    def of_record(self, record_id: int) -> Marks:
        query = """SELECT session_id FROM main._records JOIN main._sources USING (source_id)
            WHERE record_id = ?"""
        return self.of(self._db.execute(query, (record_id,)).get or 0)

    def screened(self, session_id: int) -> Screened:
        if self._expired:
            version = self._db.execute("PRAGMA main.data_version").get
            if version != self._version:
                self._in_session.clear()
            self._version, self._expired = version, False
        if session_id not in self._in_session:
            if len(self._in_session) >= _SESSIONS_KEPT:
                self._in_session.clear()
            self._in_session[session_id] = self._session(session_id)
        return self._in_session[session_id]

    def _session(self, session_id: int) -> Screened:
        marks, found = Screened({}, {})
        rows = self._db.execute(_PLACES, id_range(session_id))
        for block_id, places in groupby(rows, itemgetter(0)):
            block = self._block(block_id, list(places))
            marks |= block.marks
            found |= block.suspects
        return Screened(dict(sorted(marks.items(), key=lambda mark: -len(mark[0]))), found)

    def _block(self, block_id: int, places: list[Place]) -> Screened:
        data = self._db.execute("SELECT data FROM _blocks WHERE block_id = ?", (block_id,)).get
        key = block_id, self._whole, xxh3_128_digest(data + msgspec.msgpack.encode(places))
        if (found := _in_blocks.get(key)) is None:
            found = Screened({}, {})
            for start, encoded in suspects(decompress(data), places, whole=self._whole):
                findings = found.suspects[block_id, start] = find(text := encoded.decode())
                # Only where a quick scan would, so that all readers mask alike.
                if findings and byte_spans(encoded, whole=False):
                    found.marks.update(_marks(text, findings, named_values(encoded)))
            if len(_in_blocks) >= _BLOCKS_KEPT:
                _in_blocks.clear()
            _in_blocks[key] = found
        return found


def _marks(text: str, findings: list[Finding], named: dict[str, str]) -> Marks:
    rules = named | {text[first:last]: rule for rule, first, last in findings}
    return {value: MARK.format(rule) for value, rule in rules.items() if _is_distinctive(value)}


def may_repeat(title: str) -> bool:
    """Whether it is worth scanning a Session to mask this. Most titles are plain words."""
    return any(_is_distinctive(word.rstrip(".,:")) for word in title.split())


def _is_distinctive(value: str) -> bool:
    """A password such as `postgres` is mostly just that word."""
    is_word = value.isalpha() and value[1:].islower()
    return len(value) >= _SHORTEST and not (is_word or value.replace(".", "").isdigit())
