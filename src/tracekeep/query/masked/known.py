"""A Session's passwords: seen once beside their names, they are secret wherever they recur."""

from tracekeep.compression import decompress
from tracekeep.model.ids import id_range
from tracekeep.query.connection import IndexReader
from tracekeep.secrets.detection import MARK, find, named_spans

# A value -> its mark, the longest first.
Marks = dict[str, str]
_Block = tuple[int, int]

_SHORTEST = 8
_BLOCKS_KEPT = 100_000


# What each block of an index holds, by its id and stored size, so that neither another connection
# nor a Session that has grown reads it again.
_in_blocks: dict[str, dict[_Block, Marks]] = {}


class KnownSecrets:
    def __init__(self, db: IndexReader) -> None:
        self._db = db
        self._in_block = _in_blocks.setdefault(db.filename, {})
        self._in_session: dict[int, Marks] = {}

    def expire(self) -> None:
        """Call it before reading a later state of the index."""
        self._in_session.clear()
        if len(self._in_block) > _BLOCKS_KEPT:
            self._in_block = _in_blocks[self._db.filename] = {}

    def of(self, session_id: int) -> Marks:
        if session_id not in self._in_session:
            query = "SELECT block_id, length(data) FROM _blocks WHERE block_id BETWEEN ? AND ?"
            blocks: list[_Block] = list(self._db.execute(query, id_range(session_id)))
            self._read(session_id, [each for each in blocks if each not in self._in_block])
            marks = [mark for each in blocks for mark in self._in_block[each].items()]
            self._in_session[session_id] = dict(sorted(marks, key=lambda mark: -len(mark[0])))
        return self._in_session[session_id]

    def of_record(self, record_id: int) -> Marks:
        query = """SELECT session_id FROM main._records JOIN main._sources USING (source_id)
            WHERE record_id = ?"""
        return self.of(self._db.execute(query, (record_id,)).get or 0)

    def _read(self, session_id: int, blocks: list[_Block]) -> None:
        db, found, suspects = self._db, {key: Marks() for key in blocks}, {}
        for key in blocks:
            data = db.execute("SELECT data FROM _blocks WHERE block_id = ?", key[:1]).get
            if spans := named_spans(decompress(data)):
                suspects[key[0]] = spans, found[key]
        query = """SELECT block_id, text_start, text_bytes FROM main._items
            WHERE item_id BETWEEN ? AND ? AND text_bytes NOT NULL
                AND block_id IN (SELECT value FROM json_each(?))"""
        bindings = *id_range(session_id), str(list(suspects))
        for block_id, start, size in db.execute(query, bindings) if suspects else ():
            spans, marks = suspects[block_id]
            if any(first < start + size and last > start for first, last in spans):
                marks |= secrets_in(db.exact_text(block_id, start, size))
        self._in_block |= found


def secrets_in(text: str) -> Marks:
    found = {text[first:last]: MARK.format(rule) for rule, first, last in find(text)}
    return {value: mark for value, mark in found.items() if _is_distinctive(value)}


def _is_distinctive(value: str) -> bool:
    """A password such as `postgres` is mostly just that word."""
    is_word = value.isalpha() and value[1:].islower()
    return len(value) >= _SHORTEST and not (is_word or value.replace(".", "").isdigit())
