"""Taking in another archive, doubling nothing. The caller holds the transaction."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from itertools import islice

from tracekeep.database import copy_rows
from tracekeep.evidence import journal, origins
from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.files import DOCUMENT, LONG_RECORD_BYTES, Ending, Piece
from tracekeep.evidence.frames import Frame, repack
from tracekeep.evidence.generations import records_of
from tracekeep.evidence.metadata import Metadata
from tracekeep.evidence.store import GONE, PRESENT, REPLACED, Evidence, Generation, Place, Source
from tracekeep.evidence.tombstones import OURS


def merge(archive: Archive, other: Evidence, origin: str) -> None:
    """`origin` is whose archive the other is. The caller has imported its tombstones."""
    last_entry = journal.progress(archive.evidence).last_id
    archive_for = cache(
        lambda holder: archive if holder == archive.origin else Archive(archive.evidence, holder)
    )
    own_names = "", other.header.origin
    for theirs in other.sources():
        # What the other had itself imported keeps its origin.
        if theirs.origin in own_names:
            theirs = theirs._replace(origin=origin)
        by_holder: dict[str, list[Place]] = defaultdict(list)
        for place in other.places(theirs.source_id):
            # From our own backup each path keeps its holder. From another's, that is the holder.
            by_holder[archive.origin or place.origin or OURS].append(place)
        held = origins.records_held(other, theirs) if archive.origin == OURS else {}
        for holder, places in sorted(by_holder.items()):
            limit = held.get(holder, origins.ALL_RECORDS)
            _merge_source(archive_for(holder), other, theirs, places, limit)
    # Generations that came with it are no change to a file here.
    journal.drop(archive.evidence, journal.REWRITTEN, last_entry)
    _merge_lineage(archive, other)
    _merge_metadata(archive, other)


def _merge_source(
    archive: Archive, other: Evidence, theirs: Source, places: list[Place], limit: int
) -> None:
    """Only its first `limit` Records are this holder's."""
    session_id = archive.session(theirs.runtime, theirs.key)
    label, wanted = Label(theirs.runtime, *theirs[3:8]), []
    for generation in _generations(other, theirs):
        if limit < generation.records:
            generation = generation._replace(
                records=limit, unterminated=False, compressed_tail=None
            )
        if not archive.keeps_all_out(label, session_id, _records(other, generation)):
            wanted.append(generation)
    if wanted:
        merging = _SourceMerge(archive, other, theirs._replace(session_id=session_id), wanted)
        add_paths = _add_paths if archive.origin == OURS else _add_imported_paths
        add_paths(archive, merging.run(label), places)


def _records(evidence: Evidence, generation: Generation) -> Iterator[bytes]:
    held = records_of(evidence, generation.generation_id, partial=True)
    return (record or b"" for _, record in islice(held, generation.records))


def _merge_lineage(archive: Archive, other: Evidence) -> None:
    """Take in the lineage and working folders that were kept from erased Records."""
    for runtime, key, data, directory in other.db.execute(
        "SELECT runtime, key, data, working_directory FROM sessions LEFT JOIN kept_lineage"
        " USING (session_id) WHERE data NOT NULL OR working_directory NOT NULL"
    ):
        session_id = archive.session(runtime, key)
        if archive.evidence.sources_of(session_id):
            if data:
                query = "INSERT OR IGNORE INTO kept_lineage VALUES (?, ?)"
                archive.db.execute(query, (session_id, data))
            if directory:
                archive.note_directory(session_id, directory)
    if archive.origin == OURS:  # Another's would take model calls from our own copies.
        copy_rows(other.db, archive.db, "forgotten_marks")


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
    evidence, origin = archive.evidence, archive.origin
    named = origins.sessions_named(evidence, theirs.runtime, theirs.native_id)
    held_by = {holder for each in named for holder in origins.holders_of_session(evidence, each)}
    if theirs.metadata is None:
        return origin == OURS or held_by == {origin}
    for tombstones in (archive.tombstones, archive.theirs):
        if tombstones.holds_secret(theirs.metadata.encode()):
            return False
        for tombstone in map(tombstones.of, named):
            if tombstone.permanent or tombstone.removed_at >= (theirs.updated_at or 1):
                return False
    return True


def _generations(evidence: Evidence, source: Source) -> list[Generation]:
    """The Source's generations, with the current one last."""
    found = evidence.generations(source.source_id)
    return sorted(found, key=lambda each: each.generation_id == source.generation_id)


class _SourceMerge:
    def __init__(
        self, archive: Archive, other: Evidence, theirs: Source, generations: list[Generation]
    ) -> None:
        """`theirs` has the id that its Session has here."""
        self.archive, self.here, self.other, self.theirs = archive, archive.evidence, other, theirs
        self.generations = generations

    def run(self, label: Label) -> Source:
        """Return the Source that holds it here."""
        session_id, holder = self.theirs.session_id, self.archive.origin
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

    def _agree(self, ours: Generation, theirs: Generation) -> bool:
        arriving = islice(self._arriving(theirs), theirs.records)
        return self.archive.begin_alike(self.theirs.session_id, ours.generation_id, arriving)

    def _arriving(self, theirs: Generation) -> Iterator[bytes]:
        """The fingerprints that its Records would have here."""
        archive, source = self.archive, self.theirs
        if not (source.framing == DOCUMENT and archive.is_resumed(source.session_id)):
            return self.other.fingerprints(theirs.generation_id)
        return (
            sha256(archive.without_old_messages(source, record)).digest() if record else fingerprint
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
                # A file that is still here says what is current; otherwise the import does.
                if theirs is self.generations[-1] and not live:
                    kept = added
                self.archive.make_current(kept.source_id, kept.generation_id)
            self.archive.touch(kept.source_id)

    def _copy(self, ours: Source, theirs: Generation) -> Source:
        return self.archive.append(ours, self._pieces(theirs, ours.records))

    def _pieces(self, generation: Generation, position: int) -> Iterator[Piece]:
        other = self.other
        for run in other.runs(generation.generation_id, position):
            if (count := min(run.records, generation.records - run.position)) <= 0:
                break
            frame, indexes = other.run_frame(run)
            if frame.sizes[0] >= LONG_RECORD_BYTES and len(frame.sizes) == 1 and not frame.holes:
                query = "SELECT data FROM frames WHERE first_record_id = ?"
                data = other.db.execute(query, (frame.first_record_id,)).get
                yield from other.large_values(frame)
                yield Frame(frame.sizes, frame.fingerprints, run.checksum, frame.splices, data)
                continue
            indexes = indexes[max(position - run.position, 0) : count]
            erased = [index - indexes.start for index in frame.erased if index in indexes]
            lost = [index - indexes.start for index in frame.lost if index in indexes]
            values, packed = repack(other.records(frame)[indexes.start : indexes.stop])
            yield from values
            yield packed._replace(
                sizes=frame.sizes[indexes.start : indexes.stop],
                fingerprints=b"".join(map(frame.fingerprint, indexes)),
                checksum=None if erased or lost else packed.checksum,
                erased=erased,
                lost=lost,
            )
        tail = other.tail(generation.generation_id) if generation.compressed_tail else b""
        yield Ending(generation.unterminated, tail)


def _stored(archive: Archive, at: Place) -> tuple[bytes, bytes | None]:
    return archive.stored(at.path), archive.stored(at.place or "") or None


def _add_imported_paths(archive: Archive, ours: Source, places: list[Place]) -> None:
    db, held = archive.db, "source_id = ?1 AND origin = ?2"
    key = ours.source_id, archive.origin
    # An older backup must not make the origin seem to hold less than it did.
    before = db.execute(f"SELECT max(records) FROM imported_paths WHERE {held}", key).get or 0
    is_older = before > max(at.records for at in places)
    rows = [
        (*key, *_stored(archive, at), before if is_older else at.records, max(at.missing, GONE))
        for at in places[::-1]
    ]
    if set(rows) != set(db.execute(f"SELECT * FROM imported_paths WHERE {held}", key)):
        db.execute(f"DELETE FROM imported_paths WHERE {held}", key)
        db.executemany("REPLACE INTO imported_paths VALUES (?, ?, ?, ?, ?, ?)", rows)
        archive.touch(ours.source_id)


def _add_paths(archive: Archive, ours: Source, places: list[Place]) -> None:
    """Add the Source's paths on this machine, if it has none. A sync sees if the files exist."""
    query = "SELECT coalesce(max(records), -1) FROM paths WHERE source_id = ?"
    known = archive.db.execute(query, ours[:1]).get
    if known < 0:
        archive.db.executemany(
            "INSERT INTO paths (path, place, source_id, records, missing)"
            " VALUES (?1, ?2, ?3, ?4, iif(?5 OR EXISTS (SELECT 1 FROM paths"
            f" WHERE path = ?1 AND missing < {REPLACED}), {REPLACED}, {GONE}))",
            [
                (*_stored(archive, at), ours.source_id, at.records, at.missing == REPLACED)
                for at in places
            ],
        )
    elif known < (records := max(at.records for at in places)) <= ours.records:
        # The backup has more of a file that is gone, and that part is ours too.
        query = "UPDATE paths SET records = ? WHERE source_id = ? AND missing"
        archive.db.execute(query, (records, ours.source_id))
