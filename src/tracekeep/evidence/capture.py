"""Deciding what a file is to the archive: new, grown, rewritten, moved or a copy.

A Source is content, not a path. Files of one Session of which one begins with the other are one
Source at several paths, whichever is seen first.
"""

import os
from collections.abc import Iterable
from enum import Enum
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from tracekeep.database import commit_and_go_on
from tracekeep.evidence import files
from tracekeep.evidence.archive import Archive, Label
from tracekeep.evidence.compare import Shared, shared_prefix
from tracekeep.evidence.files import DOCUMENT, WHOLE, Ending, Piece, cut, open_decoded
from tracekeep.evidence.redaction import resolve
from tracekeep.evidence.set_aside import is_set_aside_from
from tracekeep.evidence.signatures import FileState
from tracekeep.evidence.store import GONE, PRESENT, REPLACED, Source

FORGOTTEN = "forgotten"
# A Session in a file of several has the path `FILE#KEY`, and a signature that starts with this.
SHARED_FILE = "rows "


class Outcome(Enum):
    """What a file, or a Session in one, was to the archive."""

    NEW, APPENDED, REWRITTEN, COPY, UNCHANGED, KEPT_OUT, MISSING, FOREIGN = range(8)


class FoundFile(NamedTuple):
    """A file as it was just before it was read."""

    path: str
    signature: str
    place: str | None
    label: Label
    # Whether a rewrite is more history and not a new version, as with output saved over output.
    accumulates: bool = False
    # Whether only a file of the same name can be a copy, as in a folder with a file for each event.
    by_name: bool = False
    # Whether it may be the migrated form of a Source that started earlier.
    supersedes: bool = False


class _Known(NamedTuple):
    source_id: int | None
    records: int
    signature: str | None


class Capture:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.evidence = archive.evidence
        self.db = archive.db

    def commit(self) -> None:
        """Make the work so far durable, and go on in a new transaction."""
        commit_and_go_on(self.db)

    def signatures(self) -> dict[str, str | None]:
        """Each file that was there when last looked at, with its signature."""
        rows = self.db.execute(
            f"SELECT path, signature FROM paths WHERE missing = {PRESENT}"
            f" AND (signature IS NULL OR signature NOT GLOB '{SHARED_FILE}*')"
        )
        return {resolve(os.fsdecode(path)): signature for path, signature in rows}

    def file(self, seen: FoundFile, pieces: Iterable[Piece] | None = None) -> Outcome:
        """Capture a file and return the outcome. `pieces` is the whole file, if already cut."""
        label = seen.label
        session_id = self.archive.session(label.runtime, label.key)
        known = self.known(seen.path)
        has_source = known is not None and known.source_id is not None
        may_stay_out = not has_source or self.archive.tombstones.of(session_id).permanent
        records = files.records_in(seen.path, label.framing)
        if may_stay_out and self.archive.keeps_all_out(label, session_id, records):
            self.pass_over(seen.path, seen.signature, FORGOTTEN)
            return Outcome.KEPT_OUT
        if known is not None and known.source_id is not None:
            source = self.evidence.source(known.source_id)
            if result := self._update(seen, source, session_id, known):
                return result
        wanted = label._replace(framing=WHOLE) if seen.by_name else label
        for source in self.archive.candidates(wanted, session_id):
            if source.framing == label.framing and (result := self._join(seen, source)):
                return result
        source = self.archive.add_source(label, session_id)
        records_held, signature = 0, None
        try:
            grown = self.archive.append(source, pieces or files.pieces_of(seen.path, label.framing))
            records_held, signature = grown.records, seen.signature
        finally:
            if self.db.in_transaction:  # A full disk has rolled it back already.
                self._hold(seen, source, records_held, signature)
        return Outcome.NEW

    def _shared(self, seen: FoundFile, source: Source, sample: bool) -> Shared:
        if source.framing == DOCUMENT and self.archive.is_resumed(source.session_id):
            with open_decoded(seen.path) as stream:
                kept = sha256(self.archive.without_old_messages(source, stream.read())).digest()
            if kept in self.evidence.fingerprints(source.generation_id):
                return Shared(source.records, source.size, unterminated=True)
        return shared_prefix(self.evidence, source, seen.path, sample=sample)

    def pass_over(self, path: str, signature: str | None, problem: str) -> None:
        """Note a file that holds no Source. One that it held before stays, as missing."""
        self.vacate_all(self.sessions_in(path))
        self.note(path, signature, problem)

    def note(self, path: str, signature: str | None, problem: str | None = None) -> None:
        """Note that a file was looked at, and is not itself a Source."""
        self._vacate(path)
        self.db.execute(
            "INSERT INTO paths (path, signature, problem) VALUES (?, ?, ?)",
            (self.archive.stored(path), signature, problem),
        )

    def failed(self, path: str, problem: str) -> None:
        """Note a file that could not be read. It is tried again, and its Source stays."""
        self.db.execute(
            "INSERT INTO paths (path, problem) VALUES (?, ?)"
            f" ON CONFLICT (path) WHERE missing < {REPLACED}"
            f" DO UPDATE SET problem = excluded.problem, signature = NULL, missing = {PRESENT}",
            (self.archive.stored(path), problem),
        )

    def gone(self, path: str) -> list[str]:
        """Note that a file has gone. Return its path, and those of the Sessions in it."""
        self._vacate(path, GONE)
        return [path, *self.vacate_all(self.sessions_in(path))]

    def sessions_in(self, path: str) -> dict[str, str]:
        """The paths and signatures of the Sessions that a file held when last looked at."""
        rows = self.db.execute(
            "SELECT path, signature FROM paths WHERE path > ? AND path < ?"
            f" AND missing < {REPLACED} AND missing = {PRESENT}"
            f" AND signature GLOB '{SHARED_FILE}*'",
            (self.archive.stored(path) + b"#", self.archive.stored(path) + b"$"),
        )
        return {resolve(os.fsdecode(inner)): signature for inner, signature in rows}

    def vacate_all(self, paths: Iterable[str]) -> list[str]:
        for path in (lost := list(paths)):
            self._vacate(path, GONE)
        return lost

    def count_missing(self, paths: list[str]) -> int:
        """How many of these paths held a Source that is now nowhere."""
        query = f"SELECT 1 FROM paths WHERE path = ? AND missing < {REPLACED} AND missing"
        return len(self.db.executemany(query, zip(map(self.archive.stored, paths))).fetchall())

    def known(self, path: str) -> _Known | None:
        row = self.db.execute(
            "SELECT source_id, records, signature FROM paths"
            f" WHERE path = ? AND missing < {REPLACED}",
            (self.archive.stored(path),),
        ).fetchone()
        return None if row is None else _Known(*row)

    def _update(
        self, seen: FoundFile, source: Source, session_id: int | None, known: _Known
    ) -> Outcome | None:
        """A path that held `source` has changed. None if it now holds something else."""
        label = seen.label
        alike = (source.runtime, source.kind, source.framing) == (label.runtime, *label[2:4])
        if not alike or source.session_id not in (None, session_id):
            self._vacate(seen.path)
            return None
        if source.session_id != session_id:  # It has named its Session at last.
            source = self.archive.tie(source, session_id, label.started_at)
        sample = _only_grew(known.signature, seen.signature) and not files.is_compressed(seen.path)
        shared = self._shared(seen, source, sample)
        if shared.records == source.records:
            if self._lost_its_tail(seen, source, shared):
                self._extend(seen, self.archive.add_generation(source, *shared[:2]), shared)
                return Outcome.REWRITTEN
            return self._extend(seen, source, shared) or Outcome.UNCHANGED
        others = self._other_holdings(source, seen.path)
        covered = shared.records >= known.records or max(others, default=0) == source.records
        if covered and self._ends_there(seen, shared):
            self.place(seen, source, shared.records)
            return Outcome.UNCHANGED
        if source.framing == DOCUMENT and source.records and not _is_whole(seen.path):
            raise OSError("it is half written; the archive keeps the version before it")
        if known.records <= shared.records < self._most_imported(source):
            # The file only grew, and another origin went on differently. That is no edit to note.
            last_entry = self.db.execute("SELECT coalesce(max(entry_id), 0) FROM journal").get
            self._vacate(seen.path)
            self.db.execute("DELETE FROM journal WHERE entry_id > ?", (last_entry,))
            return None
        if self._was_set_aside(seen.path, source, known):  # A move, and so no edit to note.
            where = f"path = ? AND missing < {REPLACED}"
            self.db.execute(f"DELETE FROM paths WHERE {where}", (self.archive.stored(seen.path),))
            # It is read before the file that took its place.
            self.archive.tie(source, session_id, source.started_at and source.started_at - 1)
            return None
        is_migrated = seen.supersedes and label.started_at != source.started_at
        # Keep the Source, and make the file a new one.
        if others or seen.accumulates or is_migrated:
            self._vacate(seen.path)
            return None
        self.db.execute(
            "UPDATE paths SET records = min(records, ?) WHERE source_id = ?",
            (shared.records, source.source_id),
        )
        self._extend(seen, self.archive.add_generation(source, *shared[:2]), shared)
        return Outcome.REWRITTEN

    def _was_set_aside(self, path: str, source: Source, known: _Known) -> bool:
        """Whether all that the path held is now where its runtime puts a file that it replaces."""
        places = self.evidence.places(source.source_id)
        return any(
            at.missing == PRESENT
            and at.records >= known.records
            and is_set_aside_from(resolve(at.path), path)
            for at in places
        )

    def _join(self, seen: FoundFile, source: Source) -> Outcome | None:
        """Make the file one more path of `source`, if either begins with the other."""
        shared = self._shared(seen, source, sample=False)
        if shared.records == source.records:
            return self._extend(seen, source, shared) or Outcome.COPY
        if self._ends_there(seen, shared):
            self.place(seen, source, shared.records)
            return Outcome.COPY
        return None

    def _extend(self, seen: FoundFile, source: Source, shared: Shared) -> Outcome | None:
        """Append what the file has beyond the Source. Return APPENDED if that is any Record."""
        self.place(seen, source, source.records, whole=False)
        self.archive.touch(source.source_id)
        if shared.unterminated:
            grown = self.archive.append(source, [Ending(unterminated=True)])
        else:
            with open_decoded(seen.path, shared.size) as stream:
                pieces = cut(stream, source.framing)
                first = next(pieces)
                if isinstance(first, Ending):
                    first = self._longer_tail(first, source, seen.path)
                grown = self.archive.append(source, chain([first], pieces))
        self.place(seen, grown, grown.records)
        return Outcome.APPENDED if grown.records > source.records else None

    def _lost_its_tail(self, seen: FoundFile, source: Source, shared: Shared) -> bool:
        """Whether a half-written line was taken back, so that only the archive has it."""
        tail = self.evidence.tail(source.generation_id)
        if not tail or self._other_holdings(source, seen.path):
            return False
        with open_decoded(seen.path, shared.size) as stream:
            return stream.read(len(tail)) != tail

    def _longer_tail(self, ending: Ending, source: Source, path: str) -> Ending:
        """Keep the archived half-written line if another copy still has more of it."""
        tail = self.evidence.tail(source.generation_id)
        is_kept = tail.startswith(ending.tail) and self._other_holdings(source, path)
        return Ending(tail=tail) if is_kept else ending

    def _ends_there(self, seen: FoundFile, shared: Shared) -> bool:
        """Whether the file has no Record after the shared ones."""
        if shared.unterminated:
            return True
        with open_decoded(seen.path, shared.size) as stream:
            return not files.has_record(stream, seen.label.framing)

    def _other_holdings(self, source: Source, path: str) -> list[int]:
        """How many Records each other file that holds the Source has."""
        return [
            place.records
            for place in self.evidence.places(source.source_id)
            if place.missing == PRESENT
            and (other := resolve(place.path)) != path
            and os.path.exists(other)
        ]

    def _most_imported(self, source: Source) -> int:
        query = "SELECT coalesce(max(records), 0) FROM imported_paths WHERE source_id = ?"
        return int(self.db.execute(query, (source.source_id,)).get)

    def place(self, seen: FoundFile, source: Source, records: int, whole: bool = True) -> None:
        """Note that the file holds the Source. Until it was read `whole`, it is read again."""
        self._hold(seen, source, records, seen.signature if whole else None)
        if whole:
            self._drop_former_paths(source.source_id)

    def _hold(self, seen: FoundFile, source: Source, records: int, signature: str | None) -> None:
        path, place = self.archive.stored(seen.path), seen.place and self.archive.stored(seen.place)
        self.db.execute(
            "INSERT OR REPLACE INTO paths (path, source_id, place, signature, records)"
            " VALUES (?, ?, ?, ?, ?)",
            (path, source.source_id, place, signature, records),
        )

    def _vacate(self, path: str, missing: int = REPLACED) -> None:
        rows: list[Any] = self.db.execute(
            "UPDATE paths SET missing = ?, signature = NULL, problem = NULL"
            f" WHERE path = ? AND missing < {REPLACED} RETURNING rowid, source_id",
            (missing, self.archive.stored(path)),
        ).fetchall()
        for rowid, source_id in rows:
            if source_id is None:
                self.db.execute("DELETE FROM paths WHERE rowid = ?", (rowid,))
            else:
                self._drop_former_paths(source_id)

    def _drop_former_paths(self, source_id: int) -> None:
        """A Source that is whole at some path has moved, and is not missing from any other."""
        places = [place for place in self.evidence.places(source_id) if place.origin is None]
        if len(places) > 1:
            for place in places:
                if place.missing == PRESENT and not os.path.exists(files.file_of(place.path)):
                    query = "UPDATE paths SET missing = ?, signature = NULL"
                    bindings = GONE, os.fsencode(place.path), PRESENT
                    self.db.execute(f"{query} WHERE path = ? AND missing = ?", bindings)
            self.db.execute(
                "DELETE FROM paths WHERE source_id = ?1 AND missing AND EXISTS (SELECT 1"
                " FROM paths AS held WHERE source_id = ?1 AND NOT missing"
                " AND held.records >= paths.records"
                " AND (held.place NOT NULL OR paths.place IS NULL))",
                (source_id,),
            )
        self.archive.touch(source_id)


def _is_whole(path: str) -> bool:
    with open_decoded(path) as stream:
        return files.is_whole_json(stream.read().rstrip(), ends=(b"}", b"]"))


def _only_grew(before: str | None, now: str) -> bool:
    if before is None:
        return False
    old, new = FileState.of(before), FileState.of(now)
    return new.inode == old.inode and new.size > old.size
