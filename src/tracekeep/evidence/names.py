"""Taking forgotten secrets out of the paths and names that the archive has stored."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tracekeep.evidence.archive import Archive
from tracekeep.evidence.redaction import redact
from tracekeep.evidence.seals import Leaf
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import OURS
from tracekeep.folder import printable

if TYPE_CHECKING:
    from tracekeep.secrets.matching import Matcher

# The Sources that only `:origin` holds. Another origin's secret changes no other name.
_ITS_SOURCES = """(SELECT source_id FROM imported_paths WHERE origin = :origin
    EXCEPT SELECT source_id FROM imported_paths WHERE origin != :origin
    EXCEPT SELECT source_id FROM paths)"""
_ITS_SESSIONS = f"""(SELECT session_id FROM sessions
    EXCEPT SELECT session_id FROM sources WHERE source_id NOT IN {_ITS_SOURCES}
    EXCEPT SELECT session_id FROM forgotten WHERE origin != :origin)"""


class _Column(NamedTuple):
    table: str
    name: str
    # The rows that an origin's secret may change.
    of_origin: str = "0"
    # The column that it shares with `sources`, if the index shows its values.
    link: str | None = None


_COLUMNS = (
    _Column("paths", "path", link="source_id"),
    _Column("paths", "place", link="source_id"),
    _Column("imported_paths", "path", "origin = :origin", "source_id"),
    _Column("imported_paths", "place", "origin = :origin", "source_id"),
    _Column("sources", "name", f"source_id IN {_ITS_SOURCES}", "source_id"),
    _Column("journal", "path"),
    _Column("roots", "path"),
    _Column(
        "session_metadata",
        "native_id",
        f"native_id IN (SELECT key FROM sessions WHERE session_id IN {_ITS_SESSIONS})",
    ),
    _Column("sessions", "key", f"session_id IN {_ITS_SESSIONS}", "session_id"),
    _Column("sessions", "working_directory", f"session_id IN {_ITS_SESSIONS}", "session_id"),
    _Column("forgotten_marks", "mark", "1"),
)
_ORIGINS = [_Column(each, "origin") for each in ("store", "sources", "imported_archives")]


def _values_holding(
    evidence: Evidence, secrets: Matcher, column: _Column
) -> Iterator[tuple[str | bytes, str]]:
    """Each value that holds a secret, and the same redacted."""
    query = f"SELECT DISTINCT {column.name} FROM {column.table} WHERE {column.name} NOT NULL"
    for (value,) in list(evidence.db.execute(query)):
        if (redacted := redact(os.fsdecode(value), secrets)) != os.fsdecode(value):
            yield value, redacted


def paths_holding(evidence: Evidence, secrets: Matcher) -> list[str]:
    """The stored paths that hold a secret, as they will be once redacted."""
    columns = (each for each in _COLUMNS if each.name == "path")
    found = {path for each in columns for _, path in _values_holding(evidence, secrets, each)}
    return sorted(map(printable, found))


def tables_holding(evidence: Evidence, secrets: Matcher) -> list[str]:
    """The tables in whose paths, names or origins a secret still is."""
    found = {c.table for c in (*_COLUMNS, *_ORIGINS) if any(_values_holding(evidence, secrets, c))}
    return sorted(found | {"sealed" for _ in _leaves_holding(evidence, secrets)})


def redact_columns(archive: Archive, secrets: Matcher) -> None:
    """Redact the rows that the archive's origin may change, which for our own is all of them."""
    db, changes = archive.db, archive.db.total_changes()
    for column in _COLUMNS:
        _redact_column(archive, secrets, column)
    query = f"SELECT * FROM kept_lineage WHERE :origin = '' OR session_id IN {_ITS_SESSIONS}"
    for session_id, data in list(db.execute(query, {"origin": archive.origin})):
        if secrets.is_in(data):
            db.execute("DELETE FROM kept_lineage WHERE session_id = ?", (session_id,))
    if db.total_changes() > changes:
        archive.request_scrub()


def _redact_column(archive: Archive, secrets: Matcher, column: _Column) -> None:
    db, table, name, link = archive.db, column.table, column.name, column.link
    where = f"{name} = :old AND ({'1' if archive.origin == OURS else column.of_origin})"
    # If a Session is there in both forms, each needs its row. `forget`'s check reports that.
    conflict = "IGNORE" if table == "sessions" else "REPLACE"
    for old, redacted in _values_holding(archive.evidence, secrets, column):
        new = redacted if isinstance(old, str) else os.fsencode(redacted)
        bindings = {"old": old, "new": new, "origin": archive.origin}
        if link:
            changing = f"SELECT {link} FROM {table} WHERE {where}"
            query = f"SELECT source_id FROM sources WHERE {link} IN ({changing})"
            for (source_id,) in list(db.execute(query, bindings)):
                archive.read_again(source_id)
        db.execute(f"UPDATE OR {conflict} {table} SET {name} = :new WHERE {where}", bindings)


def _leaves_holding(evidence: Evidence, secrets: Matcher, origin: str = OURS) -> Iterator[bytes]:
    """A leaf names its file and its Session."""
    rows = evidence.db.execute(
        "SELECT leaf, text ->> 'name', text ->> 'session'"
        " FROM (SELECT *, CAST(leaf AS TEXT) AS text FROM sealed)"
        f" WHERE json_valid(text) AND (:origin = '' OR source_id IN {_ITS_SOURCES})"
        " ORDER BY first_record_id",
        {"origin": origin},
    )
    for leaf, *names in list(rows):
        if any(redact(name, secrets) != name for name in filter(None, names)):
            yield leaf


def redacted_leaves(archive: Archive, secrets: Matcher) -> dict[bytes, Leaf]:
    """For each leaf that names a secret, by its stored JSON: the same leaf with redacted names."""
    db, found = archive.db, {}
    for encoded in _leaves_holding(archive.evidence, secrets, archive.origin):
        try:
            old = msgspec.json.decode(encoded, type=Leaf)
        except msgspec.ValidationError:  # `audit` and `forget`'s check both report it.
            continue
        query = "SELECT 1 FROM sessions WHERE runtime = ? AND key = ?"
        keeps_key = old.session is None or db.execute(query, (old.runtime, old.session)).get
        session = old.session if keeps_key else redact(old.session or "", secrets)
        new = msgspec.structs.replace(old, name=redact(old.name, secrets), session=session)
        if new != old:
            found[encoded] = new
    return found
