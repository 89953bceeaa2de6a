"""Reading rows straight from the pages of an SQLite file. SQLite itself stops at the first damage.

It follows SQLite's "Database File Format". It is for salvage alone, and never writes.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from tracekeep.database import CHECKSUM_BYTES

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_FILE_HEADER_BYTES, _LOG_HEADER_BYTES, _LOG_FRAME_HEADER_BYTES = 100, 32, 24
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)
# A row may lack this much of its end, and still have sound Records at its start.
_LONGEST_GAP = 64 << 20
_MALFORMED = (IndexError, ValueError, struct.error)


class RawRow(NamedTuple):
    # None in a table WITHOUT ROWID. A column that is the rowid has no value of its own.
    rowid: int | None
    values: list[Any]
    # Whether every page that it came from passed its checksum.
    sound: bool


class Pages:
    def __init__(self, file: apsw.VFSFile, log: Path, page_size: int) -> None:
        self._file, self._log, self._size = file, log, page_size
        self._logged = self._committed_to_the_log()
        self._count = max([-(-self._file.xFileSize() // page_size), *self._logged])
        self._scratch = apsw.Connection(":memory:")
        self.has_checksums = self._read(1)[20] == CHECKSUM_BYTES or any(
            self._passes(self._read(number)) for number in range(2, 10)
        )
        self._usable = page_size - CHECKSUM_BYTES if self.has_checksums else page_size
        self._visited: set[int] = set()
        # How many pages and rows could not be read so far.
        self.gaps = 0

    def rows(self, root: int, sound: bool = True) -> Iterator[RawRow]:
        """The rows of the tree at a page. A page that was read before is not read again."""
        page = self._read(root)
        header = _FILE_HEADER_BYTES if root == 1 else 0
        kind = page[header]
        is_interior = kind in (_INDEX_INTERIOR, _TABLE_INTERIOR)
        if root in self._visited or not (is_interior or kind in (_INDEX_LEAF, _TABLE_LEAF)):
            self.gaps += 1
            return
        self._visited.add(root)
        sound = sound and self._is_sound(root, page)
        pointers = header + (12 if is_interior else 8)
        for index in range(min(_number(page, header + 3, 2), self._usable // 6)):
            cell = _number(page, pointers + 2 * index, 2)
            if is_interior:
                yield from self.rows(_number(page, cell, 4), sound)
            if kind != _TABLE_INTERIOR:
                try:
                    row = self._row(page, cell + 4 if is_interior else cell, kind == _TABLE_LEAF)
                except _MALFORMED:
                    self.gaps += 1
                else:
                    yield row._replace(sound=sound and row.sound)
        if is_interior:
            yield from self.rows(_number(page, header + 8, 4), sound)

    def stray_rows(self) -> Iterator[RawRow]:
        """The rows of any table's leaves that no tree has led to. Some may be deleted ones."""
        for number in range(2, self._count + 1):
            if number not in self._visited and self._read(number)[0] == _TABLE_LEAF:
                yield from self.rows(number, sound=False)

    def _row(self, page: bytes, at: int, has_rowid: bool) -> RawRow:
        size, at = _varint(page, at)
        rowid, at = _varint(page, at) if has_rowid else (None, at)
        if size > self._count * self._size:
            raise ValueError("a row is larger than its file")
        local = self._bytes_in_the_cell(size, has_rowid)
        payload, sound = bytearray(page[at : at + local]), True
        following = _number(page, at + local, 4)
        while len(payload) < size:
            if not following and size - len(payload) > _LONGEST_GAP:
                raise ValueError("a row's pages end long before it does")
            overflow = self._read(following)
            sound &= self._is_sound(following, overflow)
            payload += overflow[4 : self._usable]
            following = _number(overflow, 0, 4)
        return RawRow(rowid, _values(bytes(payload[:size])), sound)

    def _bytes_in_the_cell(self, size: int, has_rowid: bool) -> int:
        most = self._usable - 35 if has_rowid else (self._usable - 12) * 64 // 255 - 23
        least = (self._usable - 12) * 32 // 255 - 23
        if size <= most:
            return size
        filling = least + (size - least) % (self._usable - 4)
        return filling if filling <= most else least

    def _read(self, number: int) -> bytes:
        """Zeros stand for what cannot be read."""
        data = b""
        with suppress(OSError, apsw.IOError, apsw.CorruptError):
            if number in self._logged:
                with self._log.open("rb") as log:
                    log.seek(self._logged[number])
                    data = log.read(self._size)
            elif number:
                data = self._file.xRead(self._size, (number - 1) * self._size)
        return data.ljust(self._size, b"\0")

    def _is_sound(self, number: int, page: bytes) -> bool:
        # A page gets its checksum only when it leaves the log.
        unchecked = number in self._logged or not self.has_checksums
        return any(page) if unchecked else self._passes(page)

    def _passes(self, page: bytes) -> bool:
        # Zeros have a checksum of zero.
        return any(page) and bool(self._scratch.execute("SELECT verify_checksum(?)", (page,)).get)

    def _committed_to_the_log(self) -> dict[int, int]:
        """A page's number -> where the write-ahead log has its latest version."""
        committed: dict[int, int] = {}
        written: dict[int, int] = {}
        with suppress(OSError), self._log.open("rb") as log:
            salts = log.read(_LOG_HEADER_BYTES)[16:24]
            while (frame := log.read(_LOG_FRAME_HEADER_BYTES)) and frame[8:16] == salts:
                written[_number(frame, 0, 4)] = log.tell()
                if len(log.read(self._size)) == self._size and _number(frame, 4, 4):
                    committed |= written
                    written.clear()
        return committed


def _number(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends. No number here needs the ninth byte."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError("a number is too long")


def _values(record: bytes) -> list[Any]:
    header_end, at = _varint(record, 0)
    values: list[Any] = []
    start = header_end
    while at < header_end:
        kind, at = _varint(record, at)
        size = (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else 0
        size = _INTEGER_BYTES[kind] if kind < 7 else size
        data, start = record[start : start + size], start + size
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        elif kind == 7:
            values.append(struct.unpack(">d", data)[0])
        elif kind >= 8:
            values.append((0, 1)[kind - 8])
        else:
            values.append(int.from_bytes(data, signed=True) if kind else None)
    if start != len(record):
        raise ValueError("a row's values do not add up to its size")
    return values
