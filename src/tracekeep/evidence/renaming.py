"""Taking a forgotten secret out of the paths and names that the archive has stored."""

import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tracekeep.evidence import seals
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.veils import veil
from tracekeep.secrets.signs import Signs

_FRAMES_IN_A_NOTE = 1000


class _Column(NamedTuple):
    table: str
    name: str
    # The Source that a row is about.
    source: str = "NULL"


_COLUMNS = (
    _Column("paths", "path", "source_id"),
    _Column("paths", "place", "source_id"),
    _Column("imported_paths", "path", "source_id"),
    _Column("imported_paths", "place", "source_id"),
    _Column("sources", "name", "source_id"),
    _Column("journal", "path", "data ->> 'source_id'"),
    _Column("roots", "path"),
    _Column("sessions", "key"),
    _Column("sessions", "working_directory"),
    _Column("session_metadata", "native_id"),
    _Column("forgotten_marks", "mark"),
)


def _holding(
    evidence: Evidence, secrets: Signs, column: _Column
) -> Iterator[tuple[str | bytes, str, int | None]]:
    """Each value that holds a secret, the same veiled, and its Source."""
    table, name, source = column
    for value, source_id in list(
        evidence.db.execute(f"SELECT {name}, {source} FROM {table} WHERE {name} NOT NULL")
    ):
        if (veiled := veil(os.fsdecode(value), secrets)) != os.fsdecode(value):
            yield value, veiled, source_id


def paths_holding(evidence: Evidence, secrets: Signs) -> list[str]:
    """Veiled."""
    paths = (column for column in _COLUMNS if column.name == "path")
    return sorted({path for each in paths for _, path, _ in _holding(evidence, secrets, each)})


def veil_names(archive: Archive, secrets: Signs, among: Collection[int] | None = None) -> None:
    """Everywhere, or only in what is said of some Sources."""
    evidence, db, changed = archive.evidence, archive.db, set[int | None]()
    for column in _COLUMNS:
        table, name, source = column
        # An id that is there in both forms is left to `forget`'s check: a Session needs its row.
        conflict = "IGNORE" if table == "sessions" else "REPLACE"
        for value, veiled, source_id in _holding(evidence, secrets, column):
            if among is None or source_id in among:
                db.execute(
                    f"UPDATE OR {conflict} {table} SET {name} = ?"
                    f" WHERE {name} = ? AND {source} IS ?",
                    (veiled if isinstance(value, str) else os.fsencode(veiled), value, source_id),
                )
                changed.add(source_id)
    leaves = _drop_leaves(archive, secrets, among)
    for source_id in filter(None, changed | leaves):
        archive.read_again(source_id)
    for session_id, data in list(db.execute("SELECT session_id, data FROM kept_lineage")):
        if among is None and secrets.is_in(data):
            db.execute("DELETE FROM kept_lineage WHERE session_id = ?", (session_id,))
            changed.add(None)
    if changed or leaves:
        archive.needs_scrubbing()


def _drop_leaves(archive: Archive, secrets: Signs, among: Collection[int] | None) -> set[int]:
    """A leaf names its Source and Session. Return the Sources that are to be sealed again."""
    evidence, db = archive.evidence, archive.db
    found = {
        first: source_id
        for first, source_id, name, session in db.execute(
            "SELECT first_record_id, source_id, leaf ->> 'name', leaf ->> 'session' FROM"
            " (SELECT first_record_id, source_id, CAST(leaf AS TEXT) AS leaf FROM sealed)"
            " WHERE json_valid(leaf)"
        )
        if (among is None or source_id in among) and secrets.is_in(f"{name}\0{session}".encode())
    }
    # A frame that fails its seal must not pass under a new one.
    sound = [first for first in found if seals.holds(evidence, first)]
    db.executemany("UPDATE sealed SET leaf = NULL WHERE first_record_id = ?", zip(found))
    db.executemany(
        "INSERT INTO former_leaves SELECT entry_id, first_record_id, hash FROM sealed"
        " WHERE first_record_id = :first; DELETE FROM sealed WHERE first_record_id = :first",
        [{"first": first} for first in sound],
    )
    for start in range(0, len(sound), _FRAMES_IN_A_NOTE):
        seals.note(evidence, seals.FORGOTTEN, {"leaves": sound[start : start + _FRAMES_IN_A_NOTE]})
    return set(found.values())
