"""Taking forgotten secrets out of the paths and names that the archive has stored."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tracekeep.evidence.archive import Archive
from tracekeep.evidence.redaction import redact
from tracekeep.evidence.seals import Leaf
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import OURS
from tracekeep.folder import printable
from tracekeep.ledger.signing.merkle import leaf_hash
from tracekeep.secrets.matching import Matcher
from tracekeep.sync.sealing import note_seal

# What `:origin` alone holds. Another origin's secret changes no other name.
_ITS_SOURCES = """(SELECT source_id FROM imported_paths WHERE origin = :origin
    EXCEPT SELECT source_id FROM imported_paths WHERE origin != :origin
    EXCEPT SELECT source_id FROM paths)"""
_ITS_SESSIONS = f"""(SELECT session_id FROM sessions
    EXCEPT SELECT session_id FROM sources WHERE source_id NOT IN {_ITS_SOURCES}
    EXCEPT SELECT session_id FROM forgotten WHERE origin != :origin)"""


class Column(NamedTuple):
    table: str
    name: str
    # The rows that an origin's secret may change.
    of_origin: str = "0"
    # The column that it shares with `sources`, if the index shows its values.
    link: str | None = None


COLUMNS = (
    Column("paths", "path", link="source_id"),
    Column("paths", "place", link="source_id"),
    Column("imported_paths", "path", "origin = :origin", "source_id"),
    Column("imported_paths", "place", "origin = :origin", "source_id"),
    Column("sources", "name", f"source_id IN {_ITS_SOURCES}", "source_id"),
    Column("journal", "path"),
    Column("roots", "path"),
    Column(
        "session_metadata",
        "native_id",
        f"native_id IN (SELECT key FROM sessions WHERE session_id IN {_ITS_SESSIONS})",
    ),
    Column("sessions", "key", f"session_id IN {_ITS_SESSIONS}", "session_id"),
    Column("sessions", "working_directory", f"session_id IN {_ITS_SESSIONS}", "session_id"),
    Column("forgotten_marks", "mark", "1"),
)


def values_holding(
    evidence: Evidence, secrets: Matcher, column: Column
) -> Iterator[tuple[str | bytes, str]]:
    """Each value that holds a secret, and the same redacted."""
    query = f"SELECT DISTINCT {column.name} FROM {column.table} WHERE {column.name} NOT NULL"
    for (value,) in list(evidence.db.execute(query)):
        if (redacted := redact(os.fsdecode(value), secrets)) != os.fsdecode(value):
            yield value, redacted


def paths_holding(evidence: Evidence, secrets: Matcher) -> list[str]:
    """The stored paths that hold a secret, as they will be once redacted."""
    columns = (each for each in COLUMNS if each.name == "path")
    found = {path for each in columns for _, path in values_holding(evidence, secrets, each)}
    return sorted(map(printable, found))


def redact_names(archive: Archive) -> None:
    """Apply the secrets of the archive's origin, which are our own unless it is importing."""
    if not (secrets := archive.theirs.secrets()):
        return
    db, changes = archive.db, archive.db.total_changes()
    for column in COLUMNS:
        _redact_column(archive, secrets, column)
    query = f"SELECT * FROM kept_lineage WHERE :origin = '' OR session_id IN {_ITS_SESSIONS}"
    for session_id, data in list(db.execute(query, {"origin": archive.origin})):
        if secrets.is_in(data):
            db.execute("DELETE FROM kept_lineage WHERE session_id = ?", (session_id,))
    _seal_again(archive, secrets)
    if db.total_changes() > changes:
        archive.needs_scrubbing()


def _redact_column(archive: Archive, secrets: Matcher, column: Column) -> None:
    db, table, name, link = archive.db, column.table, column.name, column.link
    where = f"{name} = :old AND ({'1' if archive.origin == OURS else column.of_origin})"
    # If a Session is there in both forms, each needs its row. `forget`'s check reports that.
    conflict = "IGNORE" if table == "sessions" else "REPLACE"
    for old, redacted in values_holding(archive.evidence, secrets, column):
        new = redacted if isinstance(old, str) else os.fsencode(redacted)
        bindings = {"old": old, "new": new, "origin": archive.origin}
        if link:
            changing = f"SELECT {link} FROM {table} WHERE {where}"
            query = f"SELECT source_id FROM sources WHERE {link} IN ({changing})"
            for (source_id,) in list(db.execute(query, bindings)):
                archive.read_again(source_id)
        db.execute(f"UPDATE OR {conflict} {table} SET {name} = :new WHERE {where}", bindings)


def leaves_holding(evidence: Evidence, secrets: Matcher, origin: str = OURS) -> Iterator[bytes]:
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


def _seal_again(archive: Archive, secrets: Matcher) -> None:
    """Each new leaf is the old one with other names, so a frame that was altered still fails."""
    db, leaves = archive.db, []
    for encoded in leaves_holding(archive.evidence, secrets, archive.origin):
        try:
            old = msgspec.json.decode(encoded, type=Leaf)
        except msgspec.ValidationError:  # `audit` and `forget`'s check both report it.
            continue
        query = "SELECT 1 FROM sessions WHERE runtime = ? AND key = ?"
        keeps_key = old.session is None or db.execute(query, (old.runtime, old.session)).get
        session = old.session if keeps_key else redact(old.session or "", secrets)
        new = msgspec.structs.replace(old, name=redact(old.name, secrets), session=session)
        if new != old:
            # Hashed anew, so that a leaf which was altered goes on failing its seal.
            db.execute(
                """INSERT INTO former_leaves SELECT entry_id, first_record_id, :hash, content_hash
                    FROM sealed WHERE first_record_id = :first;
                DELETE FROM sealed WHERE first_record_id = :first""",
                {"hash": leaf_hash(encoded), "first": old.first_record_id},
            )
            leaves.append(new)
    if leaves:
        note_seal(archive.evidence, leaves)
