"""Which rows of a runtime's SQLite database are a Session's, and the Record of a row.

A Record is `{"table", "id", "changed", "row"}`, where `row` has each column by its name. If some
are BLOBs, `blobs` names them: with null if `row` has the exact bytes, and else with their base64.
"""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

# Keeps sums of times exact in a float.
_MODULUS = 1_000_000_007
# Of a database that is kept whole: its rows have each `sql` that made it, and its `user_version`.
SCHEMA_TABLE = "sqlite_master"

_ZSTD = b"\x28\xb5\x2f\xfd"
_LARGEST_DECOMPRESSED = 32 << 20  # With its exact bytes, it must fit a Record.
_TEXT_RUN = re.compile(rb"[^\0-\x1f]{4,}")
# Not `tokens_used`, `input_tokens` or `token_budget`, which are counts.
_is_credential = re.compile(
    r"(.*_)?(secrets?|passwords?|passwd|passphrase|credentials?|cookies?|authorization|bearer|jwt"
    r"|(api|private|access|secret|signing|encryption)_?keys?)(_.*)?"
    r"|(.*_)?(token|o?auth|(access|refresh|auth)_?tokens?)(_(json|data|value|hash|enc.*))?"
).fullmatch


def words_of(name: str) -> str:
    """A table's or column's name in snake case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W]+", "_", name).lower()


def is_credential_column(name: str) -> bool:
    return bool(_is_credential(words_of(name)))


class Table(Struct, frozen=True):
    """A table whose rows each belong to one Session. Only `json_column` must be a plain column;
    the others may be SQL expressions. A subclass can choose rows in another way."""

    name: str
    session_column: str
    # The time of the row's last change, as a number.
    changed_column: str | None = None
    # Holds JSON, which is archived as JSON and not as a string.
    json_column: str | None = None
    required: bool = True
    # Unique among a Session's rows in this table.
    id_column: str = "id"
    order: str = "rowid"
    # Columns that it must have, if other programs have a table of that name too.
    told_by: tuple[str, ...] = ()

    def sessions_query(self) -> str:
        """SQL for the keys of all Sessions. Only a runtime's first table is asked."""
        key = f"CAST({self.session_column} AS TEXT)"
        return f"SELECT DISTINCT {key} FROM {self.name} WHERE {key} != '' ORDER BY {self.order}"

    def condition(self) -> str:
        """SQL that holds for the rows of the Session whose key is `?1`."""
        return f"({self.session_column}) = ?1"

    def summary_query(self, columns: list[str]) -> str:
        """SQL for a Session's size, latest time, checksum and row count. It reads no long value."""
        names, checked = list(map(quoted, columns)), self._changed()
        if self.changed_column is None:  # A changed flag or a replaced row shows in its integers.
            integers = (
                f"iif(typeof({each}) = 'integer', {each}, 0)" for each in (*names, self.order)
            )
            checked = " + ".join(f"{each} % {_MODULUS}" for each in integers)
        elif self.json_column:
            names = [self.json_column]
        size = " + ".join(f"total(octet_length({name}))" for name in names)
        return (
            f"SELECT {size}, coalesce(max({self._changed()}), 0), total(({checked}) % {_MODULUS}),"
            f" count(*) FROM {self.name} WHERE {self.condition()}"
        )

    def rows_query(self, columns: list[str]) -> str:
        """SQL for each row's id, its Record with BLOBs as text, and each column if it is a BLOB."""
        members, blobs = [], []
        for column in columns:
            name = quoted(column)
            text, is_blob = f"CAST({name} AS TEXT)", f"typeof({name}) = 'blob'"
            value = f"iif({is_blob}, {text}, {name})"
            if column == self.json_column:
                value = f"iif(json_valid({text}), json({text}), {text})"
            members += [quoted(column, "'"), value]
            blobs.append(f"iif({is_blob}, {name}, NULL)")
        row_id, table = f"CAST({self.id_column} AS TEXT)", quoted(self.name, "'")
        return (
            f"SELECT {row_id}, CAST(json_object('table', {table}, 'id', {row_id}, 'changed',"
            f" {self._changed()}, 'row', json_object({', '.join(members)})) AS BLOB),"
            f" {', '.join(blobs)} FROM {quoted(self.name)}"
            f" WHERE ({self.condition()}) AND {row_id} NOT NULL ORDER BY {self.order}"
        )

    def _changed(self) -> str:
        return f"coalesce(CAST({self.changed_column or 0} AS INTEGER), 0)"


class KeyValueTable(Table, frozen=True):
    """A table of keys and values, in which a Session has the keys `PREFIX+KEY` and `PREFIX+KEY:…`.

    `session_column` holds the keys. Rows under no prefix, such as credentials, are never read.
    """

    session_column: str = "key"
    id_column: str = "key"
    # The first has one key for each Session.
    prefixes: tuple[str, ...] = ()

    def sessions_query(self) -> str:
        key, prefix = self.session_column, self.prefixes[0]
        found = f"SELECT substr({key}, {len(prefix) + 1}) FROM {self.name} WHERE {key} GLOB "
        return found + quoted(f"{prefix}?*", "'")

    def condition(self) -> str:
        key, starts = self.session_column, (quoted(each, "'") + " || ?1" for each in self.prefixes)
        # ";" is the character after ":", so the index on the keys serves the range.
        ranges = (f"{key} = {at} OR {key} > {at} || ':' AND {key} < {at} || ';'" for at in starts)
        return " OR ".join(ranges)


class RowVersion(Struct, omit_defaults=True):
    table: str
    id: str
    changed: int | None = None
    # None if the row was deleted.
    row: dict[str, Raw] | None = None
    blobs: dict[str, bytes | None] = {}

    @classmethod
    def of(cls, record: bytes) -> "RowVersion":
        text = record.decode(errors="replace")
        try:
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError:  # JavaScript cuts texts within an emoji, which msgspec refuses.
            fields = json.loads(text)
            row = fields.pop("row")
            version = msgspec.convert(fields, cls)
            compact = json.JSONEncoder(separators=(",", ":")).encode
            version.row = {name: Raw(compact(value)) for name, value in row.items()}
            return version

    def values(self) -> dict[str, Any]:
        """The columns as SQLite had them."""
        values = {name: _value(raw) for name, raw in (self.row or {}).items()}
        for name, blob in self.blobs.items():
            values[name] = str(values[name]).encode() if blob is None else blob
        return values


def with_blobs(record: bytes, blobs: dict[str, bytes], readable: bool = False) -> bytes:
    """The Record, with these columns exact. Text stays text, so that secrets in it are found.

    So does a compressed value's, and if `readable` any binary value's, beside its exact bytes.
    """
    version = RowVersion.of(record)
    assert version.row is not None
    for name, blob in blobs.items():
        version.blobs[name] = blob
        with suppress(UnicodeError):
            if blob.decode() == str(_value(version.row[name])):
                version.blobs[name] = None
            continue
        if inner := _decompressed(blob):
            version.row[name] = _as_cell(inner.decode(errors="replace"))
            continue
        text = b"\n".join(_TEXT_RUN.findall(blob)).decode(errors="ignore") if readable else None
        version.row[name] = Raw(msgspec.json.encode(text))
    return msgspec.json.encode(version)


def _decompressed(blob: bytes) -> bytes:
    """As much as there is before any damage."""
    if not blob.startswith(_ZSTD):
        return b""
    import zstandard

    stream = zstandard.ZstdDecompressor().stream_reader(blob, read_across_frames=True)
    text = bytearray()
    with suppress(zstandard.ZstdError):
        while len(text) < _LARGEST_DECOMPRESSED and (piece := stream.read(1 << 16)):
            text += piece
    return bytes(text)


def _as_cell(text: str) -> Raw:
    """JSON stays JSON, as in a `json_column`."""
    with suppress(ValueError, RecursionError):
        json.loads(text, parse_constant=int)  # It takes half an emoji, and `int` refuses NaN.
        return Raw(re.sub("[\r\n]", "", text).strip().encode())
    return Raw(msgspec.json.encode(text))


def _value(raw: Raw) -> Any:
    text = str(raw, "utf-8", "replace")
    return text if text.startswith(("{", "[", "t", "f")) else json.loads(text)


def quoted(name: str, quote: str = '"') -> str:
    return quote + name.replace(quote, quote * 2) + quote
