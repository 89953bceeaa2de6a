"""Taking in another archive, doubling nothing. The caller holds the transaction."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.files import LONG_RECORD_BYTES, Ending, Piece
from tracekeep.evidence.frames import FINGERPRINT_BYTES, Frame, Value, repack
from tracekeep.evidence.seals import REWRITTEN
from tracekeep.evidence.store import GONE, PRESENT, REPLACED, Evidence, Source

_ERASED = bytes(FINGERPRINT_BYTES)


class _Generation(NamedTuple):
    generation_id: int
    records: int
    unterminated: bool


def merge(archive: Archive, other: Evidence, origin: str) -> None:
    """`origin` is whose archive the other is."""
    last_entry = archive.db.execute("SELECT coalesce(max(entry_id), 0) FROM journal").get
    _merge_tombstones(archive, other)
    for theirs in other.sources():
        label = Label(theirs.runtime, *theirs[3:8])
        session_id, forgotten = archive.session(label)
        if not forgotten:
            _SourceMerge(archive, other, theirs, origin).run(label, session_id)
    # Generations that came with it are no change to a file here.
    archive.db.execute(
        "DELETE FROM journal WHERE entry_id > ? AND kind = ?", (last_entry, REWRITTEN)
    )
    archive.db.executemany(
        "INSERT INTO session_metadata SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS (SELECT 1 FROM"
        " sessions WHERE runtime = ?1 AND key = ?2 AND forgotten_at NOT NULL)"
        " ON CONFLICT DO UPDATE SET metadata = ?3, version = max(version + 1, ?4), updated_at = ?5"
        " WHERE updated_at < ?5",
        other.db.execute("SELECT * FROM session_metadata"),
    )


def _merge_tombstones(archive: Archive, other: Evidence) -> None:
    """What was forgotten there stays out of here. Nothing that is here already is removed."""
    archive.db.executemany(
        "INSERT OR IGNORE INTO sessions (runtime, key, forgotten_at) VALUES (?, ?, ?)",
        other.db.execute("SELECT runtime, key, forgotten_at FROM sessions WHERE forgotten_at"),
    )
    for fingerprint, runtime, key in other.db.execute(
        "SELECT fingerprint, runtime, key FROM tombstones LEFT JOIN sessions USING (session_id)"
    ):
        archive.add_tombstone(fingerprint, _session_id(archive, runtime, key))
    for runtime, key, *start in other.db.execute(
        "SELECT runtime, key, position, size, digest"
        " FROM erased_starts LEFT JOIN sessions USING (session_id)"
    ):
        row = (_session_id(archive, runtime, key) or 0, *start)
        archive.db.execute("INSERT OR IGNORE INTO erased_starts VALUES (?, ?, ?, ?)", row)
    for runtime, key, *text in other.db.execute(
        "SELECT runtime, key, start, size, salt, digest"
        " FROM erased_texts JOIN sessions USING (session_id)"
    ):
        row = (_session_id(archive, runtime, key) or 0, *text)
        archive.db.execute("INSERT OR IGNORE INTO erased_texts VALUES (?, ?, ?, ?, ?)", row)
    for runtime, key, data in other.db.execute(
        "SELECT runtime, key, data FROM kept_lineage JOIN sessions USING (session_id)"
    ):
        archive.db.execute(
            "INSERT OR IGNORE INTO kept_lineage VALUES (?, ?)",
            (_session_id(archive, runtime, key), data),
        )
    archive.db.executemany(
        "INSERT OR IGNORE INTO forgotten_marks VALUES (?)",
        other.db.execute("SELECT mark FROM forgotten_marks"),
    )


def _session_id(archive: Archive, runtime: str, key: str | None) -> int | None:
    return archive.session(Label(runtime, key, "", "", "", None))[0]


def _generations(evidence: Evidence, source: Source) -> list[_Generation]:
    """The current one last."""
    rows = evidence.db.execute(
        "SELECT generation_id, records, unterminated FROM generations WHERE source_id = ?"
        " ORDER BY generation_id = ?, number",
        (source.source_id, source.generation_id),
    )
    return list(map(_Generation._make, rows))


class _SourceMerge:
    def __init__(self, archive: Archive, other: Evidence, theirs: Source, origin: str) -> None:
        self.origin = origin
        self.archive, self.here, self.other, self.theirs = archive, archive.evidence, other, theirs
        self.generations = _generations(other, theirs)

    def run(self, label: Label, session_id: int | None) -> None:
        for ours in self.archive.candidates(label, session_id):
            pairs = ((a, b) for a in _generations(self.here, ours) for b in self.generations)
            if any(self._agree(a, b) for a, b in pairs):
                self._into(ours)
                if self.origin != self.here.origin:
                    self._add_imported_paths(ours)
                return
        # What the other had itself imported keeps its origin.
        is_its_own = self.theirs.origin in ("", self.other.recorded_origin)
        first_origin = self.origin if is_its_own else self.theirs.origin
        ours = self.archive.add_source(label, session_id, first_origin)
        for generation in self.generations:
            if generation is not self.generations[0]:
                ours = self.archive.add_generation(ours, 0, 0)
            ours = self._copy(ours, generation)
        if self.origin == self.here.origin:
            self._add_paths(ours)
        else:
            self._add_imported_paths(ours)

    def _agree(self, ours: _Generation, theirs: _Generation) -> bool:
        """Whether one begins with the other. An erased Record agrees with any."""
        pairs = zip(
            self.here.fingerprints(ours.generation_id),
            self.other.fingerprints(theirs.generation_id),
            strict=False,
        )
        return all(a == b or _ERASED in (a, b) for a, b in pairs)

    def _into(self, ours: Source) -> None:
        """Add what their generations have and ours lack."""
        kept = ours
        live = any(place.missing == PRESENT for place in self.here.places(ours.source_id))
        for theirs in self.generations:
            held = _generations(self.here, kept)
            if any(each.records >= theirs.records and self._agree(each, theirs) for each in held):
                continue
            if self._agree(held[-1], theirs):
                kept = self._copy(kept, theirs)
            else:
                added = self._copy(self.archive.add_generation(kept, 0, 0), theirs)
                # A file that is still here says what is current; otherwise the later news does.
                if theirs is self.generations[-1] and not live:
                    kept = added
                self.archive.db.execute(
                    "UPDATE sources SET generation_id = ? WHERE source_id = ?",
                    (kept.generation_id, kept.source_id),
                )
            self.archive.touch(kept.source_id)

    def _copy(self, ours: Source, theirs: _Generation) -> Source:
        return self.archive.append(ours, self._pieces(theirs, ours.records))

    def _pieces(self, generation: _Generation, position: int) -> Iterator[Piece]:
        other = self.other
        for run in other.runs(generation.generation_id, position):
            frame = other.frame(run.first_record_id)
            if frame.sizes[0] >= LONG_RECORD_BYTES and len(frame.sizes) == 1 and not frame.holes:
                query = "SELECT data FROM frames WHERE first_record_id = ?"
                data = other.db.execute(query, (frame.first_record_id,)).get
                yield from (Value(digest, other.large_value(digest)) for _, digest in frame.splices)
                yield Frame(frame.sizes, frame.fingerprints, run.checksum, frame.splices, data)
                continue
            offset = run.first_record_id - frame.first_record_id
            indexes = range(offset + max(position - run.position, 0), offset + run.records)
            erased = [index - indexes.start for index in frame.erased if index in indexes]
            extents = frame.extents()[indexes.start : indexes.stop]
            lost = [index - indexes.start for index in frame.lost if index in indexes]
            values, packed = repack(other.content(frame), extents, set(erased))
            yield from values
            yield packed._replace(
                sizes=frame.sizes[indexes.start : indexes.stop],
                fingerprints=b"".join(map(frame.fingerprint, indexes)),
                checksum=None if erased or lost else packed.checksum,
                erased=erased,
                lost=lost,
            )
        yield Ending(generation.unterminated, other.tail(generation.generation_id))

    def _add_imported_paths(self, ours: Source) -> None:
        db, held = self.archive.db, "source_id = ?1 AND origin = ?2"
        rows = [
            (ours.source_id, self.origin, os.fsencode(at.path), at.place and os.fsencode(at.place),
             at.records, max(at.missing, GONE))
            for at in reversed(self.other.places(self.theirs.source_id))
        ]  # fmt: skip
        if set(rows) != set(db.execute(f"SELECT * FROM imported_paths WHERE {held}", rows[0][:2])):
            db.execute(f"DELETE FROM imported_paths WHERE {held}", rows[0][:2])
            db.executemany("REPLACE INTO imported_paths VALUES (?, ?, ?, ?, ?, ?)", rows)
            self.archive.touch(ours.source_id)

    def _add_paths(self, ours: Source) -> None:
        """Where it was on this machine. A sync will see whether it is still there."""
        for place in self.other.places(self.theirs.source_id):
            self.archive.db.execute(
                "INSERT INTO paths (path, source_id, place, records, missing)"
                " VALUES (?1, ?2, ?3, ?4, iif(?5 OR EXISTS (SELECT 1 FROM paths"
                f" WHERE path = ?1 AND missing < 2), {REPLACED}, {GONE}))",
                (os.fsencode(place.path), ours.source_id, place.place and os.fsencode(place.place),
                 place.records, place.missing == REPLACED),
            )  # fmt: skip
