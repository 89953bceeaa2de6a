"""Archives that are made only to be indexed, and whose ids their maker chooses."""

from collections.abc import Iterable

from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.frames import pack_records
from tracekeep.evidence.store import Evidence


def prepare(evidence: Evidence, origin: str, first_id: int, first_record_id: int) -> None:
    """Number a new archive's Sessions and Sources from `first_id`. Commits are not flushed."""
    evidence.db.pragma("synchronous", "off")
    evidence.db.execute(
        """UPDATE store SET origin = :origin, next_record_id = :record;
        INSERT INTO sqlite_sequence VALUES ('sessions', :before), ('sources', :before)""",
        {"origin": origin, "record": first_record_id, "before": first_id - 1},
    )


def last_id(evidence: Evidence) -> int:
    """The highest id of a Session or a Source."""
    query = "SELECT max(seq) FROM sqlite_sequence WHERE name IN ('sessions', 'sources')"
    return int(evidence.db.execute(query).get)


def add_source(
    archive: Archive, label: Label, path: str, records: Iterable[tuple[int, bytes]]
) -> None:
    """Add a Source whose Records have the given ids."""
    source = archive.add_source(label, archive.session(label.runtime, label.key))
    query = "INSERT INTO paths (path, source_id) VALUES (?, ?)"
    archive.db.execute(query, (path.encode(), source.source_id))
    for record_id, content in records:
        archive.set_next_record_id(record_id)
        source = archive.append(source, pack_records([content]))
