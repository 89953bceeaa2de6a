"""One relation's rows into staged Parquet files, in bounded memory."""

import re
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from tracekeep.export.parquet.location import Location

# Spark passes over names that begin with an underscore.
PRIVATE = "_tracekeep"
STAGING = f"{PRIVATE}/staging"
is_ours = re.compile(r"tracekeep-[0-9a-f]{24}\.parquet").fullmatch

GROUP_BYTES = 32 << 20
# A file's footer is held until it ends, and S3 copies no object over 5 GB in one request.
_FILE_BYTES = 256 << 20
# Python's objects take several times the room of Arrow's arrays, so few rows wait as such.
_WAITING_ROWS = 4096
_WAITING_CHARACTERS = 2 << 20
# Long and seldom equal: a dictionary, a least and a greatest value would only copy them.
_PROSE = frozenset(("body", "content_range", "fingerprint", "metadata", "semantic", "text"))


class DataFile(NamedTuple):
    relation: str
    name: str
    rows: int
    size: int

    @property
    def staged(self) -> str:
        return f"{STAGING}/{self.name}"

    @property
    def published(self) -> str:
        return f"{self.relation}/{self.name}"


class RelationWriter:
    """Its `files` are complete once it has been left without an error."""

    def __init__(self, location: Location, relation: str, schema: pa.Schema) -> None:
        self.files: list[DataFile] = []
        self._location, self._relation, self._schema = location, relation, schema
        self._long = [place for place, name in enumerate(schema.names) if name in _PROSE]
        self._waiting: list[Sequence[Any]] = []
        self._characters = 0
        self._group: list[pa.Table] = []
        self._group_bytes = 0
        self._open = ExitStack()
        self._writer: pq.ParquetWriter | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_error: object) -> None:
        with self._open:
            if failure is None:
                self._convert()
                self._write_group()
                self._end_file()

    def add(self, row: Sequence[Any]) -> None:
        """A row as SQLite gives it."""
        self._waiting.append(row)
        for place in self._long:
            self._characters += len(row[place] or "")
        if self._characters >= _WAITING_CHARACTERS or len(self._waiting) >= _WAITING_ROWS:
            self._convert()

    def add_table(self, table: pa.Table) -> None:
        if table.num_rows:
            self._group.append(table)
            self._group_bytes += table.nbytes
        if self._group_bytes >= GROUP_BYTES:
            self._write_group()

    def empty_file(self) -> DataFile:
        """Readers take a relation's columns from its files, and refuse a folder that has none."""
        with self:
            self._begin_file()
        return self.files[0]

    def _convert(self) -> None:
        if self._waiting:
            arrays = list(map(_array, zip(*self._waiting, strict=True), self._schema.types))
            self._waiting, self._characters = [], 0
            self.add_table(pa.Table.from_arrays(arrays, schema=self._schema))

    def _write_group(self) -> None:
        if self._group:
            table = pa.concat_tables(self._group)
            self._group, self._group_bytes = [], 0
            (self._writer or self._begin_file()).write_table(table)
            self._rows += table.num_rows
            if self._stream.tell() >= _FILE_BYTES:
                self._end_file()

    def _begin_file(self) -> pq.ParquetWriter:
        self._name, self._rows = f"tracekeep-{secrets.token_hex(12)}.parquet", 0
        self._stream = self._open.enter_context(self._location.create(f"{STAGING}/{self._name}"))
        short = [name for name in self._schema.names if name not in _PROSE]
        self._writer = self._open.enter_context(
            pq.ParquetWriter(
                self._stream,
                self._schema,
                compression="zstd",
                use_dictionary=short,
                write_statistics=short,
            )
        )
        return self._writer

    def _end_file(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self.files.append(DataFile(self._relation, self._name, self._rows, self._stream.tell()))
            self._writer = None
            self._open.close()


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if pa.types.is_boolean(kind):
        return pa.array([None if value is None else bool(value) for value in values], kind)
    return pa.array(values, kind)
