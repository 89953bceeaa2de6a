"""Taking in another archive, doubling nothing. The caller holds the transaction."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from typing import NamedTuple

from tracekeep.evidence import origins
from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.files import DOCUMENT, LONG_RECORD_BYTES, Ending, Piece
from tracekeep.evidence.frames import FINGERPRINT_BYTES, Frame, Value, repack
from tracekeep.evidence.generations import records_of
from tracekeep.evidence.metadata import Metadata
from tracekeep.evidence.renaming import veil_names
from tracekeep.evidence.seals import REWRITTEN
from tracekeep.evidence.store import GONE, PRESENT, REPLACED, Evidence, Place, Source
from tracekeep.evidence.tombstones import OURS

_ERASED = bytes(FINGERPRINT_BYTES)


class _Generation(NamedTuple):
    generation_id: int
    records: int
    unterminated: bool


def merge(archive: Archive, other: Evidence, origin: str) -> None:
    """`origin` is whose archive the other is. If it is not ours, `archive` must be for it."""
    last_entry = archive.db.execute("SELECT coalesce(max(entry_id), 0) FROM journal").get
    origins.learn(archive, other)
    through = cache(lambda holder: Archive(archive.evidence, holder) if holder else archive)
    for theirs in other.sources():
        # What the other had itself imported keeps its origin.
        if theirs.origin in ("", other.recorded_origin):
            theirs = theirs._replace(origin=origin)
        by_holder: dict[str, list[Place]] = defaultdict(list)
        for place in other.places(theirs.source_id):
            # Our own backup holds what it imported as we do. Another's holds all of it for us.
            by_holder[OURS if archive.theirs.origin else place.origin or OURS].append(place)
        for holder, places in sorted(by_holder.items()):
            _merge_source(through(holder), other, theirs, places)
    # Generations that came with it are no change to a file here.
    archive.db.execute(
        "DELETE FROM journal WHERE entry_id > ? AND kind = ?", (last_entry, REWRITTEN)
    )
    _merge_lineage(archive, other)
    _merge_metadata(archive, other)
    if secrets := archive.tombstones.secrets():  # Some may be new, and mending copies names too.
        veil_names(archive, secrets)


def _merge_source(archive: Archive, other: Evidence, theirs: Source, places: list[Place]) -> None:
    label = Label(theirs.runtime, *theirs[3:8])
    session_id, forgotten = archive.session(label)
    if forgotten or (archive.theirs.origin and archive.theirs.of(session_id).for_good):
        return
    if ours := _SourceMerge(archive, other, theirs, session_id).run(label):
        add_paths = _add_imported_paths if archive.theirs.origin else _add_paths
        add_paths(archive, ours, places)


def _merge_lineage(archive: Archive, other: Evidence) -> None:
    """What erased Records had said of their Sessions."""
    for runtime, key, data, directory in other.db.execute(
        "SELECT runtime, key, data, working_directory FROM sessions LEFT JOIN kept_lineage"
        " USING (session_id) WHERE data NOT NULL OR working_directory NOT NULL"
    ):
        session_id, _ = archive.session(Label(runtime, key, "", "", "", None))
        if archive.evidence.sources("session_id = ?", session_id):
            if data:
                query = "INSERT OR IGNORE INTO kept_lineage VALUES (?, ?)"
                archive.db.execute(query, (session_id, data))
            if directory:
                archive.note_directory(session_id, directory)
    if archive.theirs.origin == OURS:  # Another's would take model calls from our own copies.
        archive.db.executemany(
            "INSERT OR IGNORE INTO forgotten_marks VALUES (?)",
            other.db.execute("SELECT mark FROM forgotten_marks"),
        )


def _merge_metadata(archive: Archive, other: Evidence) -> None:
    """The later version wins, unless it was forgotten."""
    for row in other.db.execute("SELECT * FROM session_metadata"):
        if _is_wanted(archive, Metadata(*row)):
            archive.db.execute(
                "INSERT INTO session_metadata VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
                " SET metadata = ?3, version = max(version + 1, ?4), updated_at = ?5"
                " WHERE updated_at < ?5",
                row,
            )


def _is_wanted(archive: Archive, theirs: Metadata) -> bool:
    evidence, origin = archive.evidence, archive.theirs.origin
    named = origins.sessions_named(evidence, theirs.runtime, theirs.native_id)
    holders = {holder for each in named for holder in origins.holders_of_session(evidence, each)}
    if theirs.metadata is None:
        return origin == OURS or holders == {origin}
    for tombstones in (archive.tombstones, archive.theirs):
        if (secrets := tombstones.secrets()) and secrets.is_in(theirs.metadata.encode()):
            return False
        for forgotten in map(tombstones.of, named):
            if forgotten.for_good or forgotten.removed_at >= (theirs.updated_at or 1):
                return False
    query = "SELECT 1 FROM sessions WHERE session_id = ? AND forgotten_at NOT NULL"
    return not archive.db.executemany(query, zip(named)).get


def _generations(evidence: Evidence, source: Source) -> list[_Generation]:
    """The current one last."""
    rows = evidence.db.execute(
        "SELECT generation_id, records, unterminated FROM generations WHERE source_id = ?"
        " ORDER BY generation_id = ?, number",
        (source.source_id, source.generation_id),
    )
    return list(map(_Generation._make, rows))


class _SourceMerge:
    def __init__(
        self, archive: Archive, other: Evidence, theirs: Source, session_id: int | None
    ) -> None:
        self.session_id = session_id
        self.archive, self.here, self.other, self.theirs = archive, archive.evidence, other, theirs
        self.gates = archive.gates(session_id, theirs.framing, theirs.name)
        self.is_resumable = any(gate.forgotten.marks for gate in self.gates)
        self.generations = list(filter(self._has_news, _generations(other, theirs)))

    def _has_news(self, generation: _Generation) -> bool:
        """Of a Session that was removed, only what it has got since is taken."""
        is_log = self.session_id is None and self.gates
        if not (self.is_resumable or (is_log and generation.records)):
            return True
        held = enumerate(records_of(self.other, generation.generation_id, partial=True))
        records: Iterator[tuple[int, bytes]] = ((at, each) for at, (_, each) in held if each)
        for gate in self.gates:
            records = gate.news_among(records)
        return any(records)

    def run(self, label: Label) -> Source | None:
        """Return the Source that holds it here."""
        if not self.generations:
            return None
        session_id, holder = self.session_id, self.archive.theirs.origin
        candidates = self.archive.candidates(label, session_id)
        candidates.sort(
            key=lambda each: holder not in origins.holders_of(self.here, each.source_id)
        )
        for ours in candidates:
            pairs = ((a, b) for a in _generations(self.here, ours) for b in self.generations)
            if any(self._agree(a, b) for a, b in pairs):
                self._into(ours)
                return ours
        ours = self.archive.add_source(label, session_id, self.theirs.origin)
        for generation in self.generations:
            if generation is not self.generations[0]:
                ours = self.archive.add_generation(ours, 0, 0)
            ours = self._copy(ours, generation)
        return ours

    def _agree(self, ours: _Generation, theirs: _Generation) -> bool:
        """Whether one begins with the other.

        A hole here stands only for what may not come in: another origin may have made it.
        """
        pairs = zip(
            self.here.fingerprints(ours.generation_id), self._arriving(theirs), strict=False
        )
        return all(
            b in (a, _ERASED) or (a == _ERASED and any(gate.knows(b, at) for gate in self.gates))
            for at, (a, b) in enumerate(pairs)
        )

    def _arriving(self, theirs: _Generation) -> Iterator[bytes]:
        """The fingerprints that its Records would have here."""
        if not (self.is_resumable and self.theirs.framing == DOCUMENT):
            return self.other.fingerprints(theirs.generation_id)
        source = self.theirs._replace(session_id=self.session_id)
        return (
            sha256(self.archive.abridged(source, record)).digest() if record else fingerprint
            for fingerprint, record in records_of(self.other, theirs.generation_id, partial=True)
        )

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


def _stored(archive: Archive, at: Place) -> tuple[bytes, bytes | None]:
    return os.fsencode(archive.veil(at.path)), os.fsencode(archive.veil(at.place or "")) or None


def _add_imported_paths(archive: Archive, ours: Source, places: list[Place]) -> None:
    db, held = archive.db, "source_id = ?1 AND origin = ?2"
    key = ours.source_id, archive.theirs.origin
    rows = [(*key, *_stored(archive, at), at.records, max(at.missing, GONE)) for at in places[::-1]]
    if set(rows) != set(db.execute(f"SELECT * FROM imported_paths WHERE {held}", key)):
        db.execute(f"DELETE FROM imported_paths WHERE {held}", key)
        db.executemany("REPLACE INTO imported_paths VALUES (?, ?, ?, ?, ?, ?)", rows)
        archive.touch(ours.source_id)


def _add_paths(archive: Archive, ours: Source, places: list[Place]) -> None:
    """Where it was on this machine, if that is not known. A sync will see if it is still there."""
    if not archive.db.execute("SELECT 1 FROM paths WHERE source_id = ?", ours[:1]).get:
        archive.db.executemany(
            "INSERT INTO paths (path, place, source_id, records, missing)"
            " VALUES (?1, ?2, ?3, ?4, iif(?5 OR EXISTS (SELECT 1 FROM paths"
            f" WHERE path = ?1 AND missing < 2), {REPLACED}, {GONE}))",
            [
                (*_stored(archive, at), ours.source_id, at.records, at.missing == REPLACED)
                for at in places
            ],
        )
