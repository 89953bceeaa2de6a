"""The latest version of each of a Session's rows, or else the lines of its older file."""

import msgspec
from msgspec import Struct

from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.goose.lines import Block, Line, Metadata, Row

_decode_blocks = msgspec.json.Decoder(list[Block]).decode
_decode_metadata = msgspec.json.Decoder(Metadata | None).decode
_VISIBLE = Metadata()
_LARGEST_SECONDS = 10**10


def time_of(created: int) -> int | None:
    """Goose writes seconds, and some of its clients milliseconds."""
    return epoch_ms(created if created > _LARGEST_SECONDS else created * 1000) or None


class Message(Struct, gc=False):
    record_id: int
    number: int
    id: str | None
    role: str | None
    at: int | None
    blocks: list[Block]
    metadata: Metadata = _VISIBLE
    is_deleted: bool = False
    is_summary: bool = False

    def content(self) -> bytes:
        """What a copy of it has too."""
        return msgspec.msgpack.encode((self.role, self.at, self.blocks))


class Latest(Struct):
    # Rows are held with the ids of their Records.
    session: tuple[int, Row] | None = None
    is_deleted: bool = False
    calls: dict[str, tuple[int, Row]] = {}
    rows: dict[str, Message] = {}
    # Goose copied each file into the database, and left the file behind.
    header: tuple[int, Row] | None = None
    lines: list[Message] = []

    def add(self, line: Line, record_id: int) -> str | None:
        """Return the line's kind if it is unknown."""
        row, key = line.row, line.id or ""
        if line.table == "messages":
            self._message(key, row, record_id)
        elif line.table == "sessions":
            self.is_deleted = row is None
            self.session = self.session if row is None else (record_id, row)
        elif line.table == "usage_ledger":
            if row is not None:  # Deleting it refunds nothing.
                self.calls[key] = record_id, row
        elif line.table is not None:
            return None if line.table == "thread_messages" else line.table
        elif line.role is not None:
            at, metadata = time_of(line.created), line.metadata or _VISIBLE
            self.lines.append(Message(record_id, 0, line.id, line.role, at, line.content, metadata))
        elif line.description is not None:
            self.header = record_id, line
        else:
            return "a line of no type"
        return None

    def _message(self, key: str, row: Row | None, record_id: int) -> None:
        if row is None:
            if key in self.rows:
                self.rows[key].is_deleted = True
            return
        blocks, number = row.content_json, int(key) if key.isdecimal() else 0
        blocks = _decode_blocks(blocks) if isinstance(blocks, str) else blocks
        at = time_of(row.created_timestamp)
        message = self.rows[key] = Message(record_id, number, row.message_id, row.role, at, blocks)
        message.metadata = _decode_metadata(row.metadata_json or "null") or _VISIBLE

    def messages(self) -> list[Message]:
        """In Goose's order. A row that was deleted only to be written again is left out."""
        if not self.rows:
            return self.lines
        rows = sorted(self.rows.values(), key=lambda each: (each.at or 0, each.number))
        if not any(each.is_deleted for each in rows):
            return rows
        last = {each.content(): each for each in rows}
        rows = [each for each in rows if not each.is_deleted or last[each.content()] is each]
        if self.is_deleted:  # That undoes nothing that was said in it.
            for each in rows:
                each.is_deleted = False
        return rows
