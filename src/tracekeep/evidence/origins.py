"""Imported history: whose each archive is, who holds each Record, and what they have forgotten.

A holder is this machine or an origin. An imported Record stays until all holders have forgotten it.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from tracekeep.evidence import erasure
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.files import LINES
from tracekeep.evidence.record_filter import RecordFilter
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import (
    EVERYWHERE,
    OLD,
    OURS,
    RECORD,
    SECRET,
    Tombstone,
    Tombstones,
)

ALL_RECORDS = sys.maxsize


def is_copy_of(evidence: Evidence, other: Evidence) -> bool:
    """Whether one was made from the other, by a backup and perhaps a restore."""
    ours, theirs = first_nonce(evidence), first_nonce(other)
    has_same_id = evidence.header.store_id == other.header.store_id
    return has_same_id or (ours is not None and ours == theirs)


def first_nonce(evidence: Evidence) -> bytes | None:
    query = "SELECT nonce FROM journal ORDER BY entry_id LIMIT 1"
    found: bytes | None = evidence.db.execute(query).get
    return found


def default_origin(evidence: Evidence, other: Evidence) -> str:
    """The name that it was last imported under, or else its host's.

    Strangers share names such as `localhost`, so one that is in use gets a suffix.
    """
    host, store_id = other.header.origin or evidence.origin, other.header.store_id
    if host == evidence.origin and (is_copy_of(evidence, other) or not other.exists):
        return host
    known = list(evidence.db.execute("SELECT store_id, first_nonce, origin FROM imported_archives"))
    if names := [name for known_id, _, name in known if known_id == store_id]:
        return str(names[0])
    nonce = first_nonce(other)  # It outlasts a restore, which gives the archive a new id.
    suffixed = f"{host}-{(nonce.hex() if nonce else store_id)[:6]}"
    users = {known_nonce for _, known_nonce, name in known if name == host}
    is_free = not users and host != evidence.origin
    return host if is_free or (nonce and nonce in users) else suffixed


def known_origins(evidence: Evidence) -> list[str]:
    query = "SELECT origin FROM sources UNION SELECT origin FROM imported_paths"
    return [origin for (origin,) in evidence.db.execute(query)]


def remember_origin(evidence: Evidence, other: Evidence, origin: str) -> None:
    row = other.header.store_id, first_nonce(other), origin
    evidence.db.execute("REPLACE INTO imported_archives VALUES (?, ?, ?)", row)


def sessions_named(evidence: Evidence, runtime: str, native_id: str) -> list[int]:
    """The Sessions that metadata under this id is about."""
    rows = evidence.db.execute(
        "SELECT session_id FROM sessions WHERE runtime = ?1"
        " AND (key = ?2 OR key > ?2 || '@' AND key < ?2 || 'A')",
        (runtime, native_id),
    )
    return [session_id for (session_id,) in rows]


def import_tombstones(archive: Archive, other: Evidence) -> set[int]:
    """Take in the other's tombstones. Return the Sessions for which any are new."""
    is_own, changed = archive.origin == OURS, set()
    # The secrets come first, since they decide how a Session's id is stored.
    if archive.theirs.add(EVERYWHERE, Tombstones(other).everywhere):
        changed.add(EVERYWHERE)
    for runtime, key, tombstone in _of_sessions(other, relayed=not is_own):
        session_id = archive.session(runtime, key)
        if is_own and archive.evidence.sources_of(session_id):
            # Our own backup removes no Session that is here, and stops none from growing.
            tombstone = Tombstone(
                tombstone.fingerprints, tombstone.starts, tombstone.texts, holes=tombstone.holes
            )
        if archive.theirs.add(session_id, tombstone):
            changed.add(session_id or EVERYWHERE)
    return changed


def _of_sessions(other: Evidence, relayed: bool) -> Iterator[tuple[str, str, Tombstone]]:
    """The other's tombstones and, if `relayed`, those of origins that hold a Session alone."""
    query = "SELECT runtime, key FROM sessions WHERE session_id = ?"
    rows = other.db.execute("SELECT DISTINCT origin FROM forgotten") if relayed else ()
    for origin in sorted({OURS, *(origin for (origin,) in rows)}):
        tombstones = Tombstones(other, origin)
        for session_id in sorted(tombstones.session_ids() - {EVERYWHERE}):
            if origin == OURS or holders_of_session(other, session_id) <= {origin}:
                for runtime, key in list(other.db.execute(query, (session_id,))):
                    yield runtime, key, tombstones.of(session_id)


def holders_of(evidence: Evidence, source_id: int) -> set[str]:
    """The origins that it was imported from, and `OURS` if it was captured here."""
    return {place.origin or OURS for place in evidence.places(source_id)}


def holders_of_session(evidence: Evidence, session_id: int | None) -> set[str]:
    sources = evidence.sources_of(session_id)
    return {holder for source in sources for holder in holders_of(evidence, source.source_id)}


def records_held(evidence: Evidence, source: Source) -> dict[str, int]:
    """How many of the Source's first Records each holder has had.

    That is known only of lines that were never rewritten. Otherwise each counts as holding all.
    """
    counts: dict[str, int] = defaultdict(int)
    for place in evidence.places(source.source_id):
        counts[place.origin or OURS] = max(counts[place.origin or OURS], place.records)
    is_known = source.framing == LINES and len(evidence.generations(source.source_id)) == 1
    most = max(counts.values(), default=0)
    return {h: n if is_known and 0 < n < most else ALL_RECORDS for h, n in counts.items()}


def sources_held_by(evidence: Evidence, origin: str) -> list[Source]:
    held = "source_id IN (SELECT source_id FROM imported_paths WHERE origin = ?)"
    return evidence.sources(held, origin)


def withdraw(archive: Archive, source_id: int, origin: str) -> None:
    """Remove the origin from the Source's holders. There must be another."""
    evidence, db = archive.evidence, archive.db
    db.execute("DELETE FROM imported_paths WHERE source_id = ? AND origin = ?", (source_id, origin))
    holders = [each or evidence.origin for each in sorted(holders_of(evidence, source_id))]
    if evidence.source(source_id).origin not in holders:
        db.execute("UPDATE sources SET origin = ? WHERE source_id = ?", (holders[0], source_id))
    archive.touch(source_id)
    archive.request_scrub()


class ForgottenByHolders:
    """What the origins that hold a Source have forgotten of it. The `leaving` one forgets all."""

    def __init__(
        self,
        evidence: Evidence,
        source: Source,
        tombstones_of: Callable[[str], Tombstones],
        leaving: str | None = None,
    ) -> None:
        self._evidence, self._source = evidence, source
        self._held = records_held(evidence, source)
        self._filters = {
            origin: RecordFilter(
                tombstones_of(origin), source.session_id, source.framing, source.name
            )
            for origin in self._held.keys() - {OURS}
        }
        # The origins that have forgotten all that they held of it.
        self.withdrawn = {
            origin
            for origin, each in self._filters.items()
            if origin == leaving or each.tombstone.removed_at
        }
        # The Records that all their holders have forgotten, and those that another still holds.
        self.records: set[int] = set()
        self.shared_records: set[int] = set()
        # For each origin, the holes that erasing the Records leaves.
        self.tombstones: dict[str, Tombstone] = defaultdict(Tombstone)
        self._add_records(leaving)
        # The generations whose half-written line goes.
        self.tails = self._tails()

    @property
    def is_all(self) -> bool:
        return self.withdrawn == self._held.keys()

    def _add_records(self, leaving: str | None) -> None:
        evidence = self._evidence
        reasons: dict[str, dict[int, str]] = {holder: {} for holder in self._held}
        records: dict[int, tuple[int, bytes]] = {}
        for frame in evidence.frames([self._source]):
            start, first = evidence.locate(frame).position, frame.first_record_id
            kept = {first + i: (start + i, frame.fingerprint(i)) for i in frame.unerased}
            records |= kept
            for origin, each in self._filters.items():
                if origin == leaving:
                    reasons[origin] |= dict.fromkeys(kept, OLD)
                else:
                    reasons[origin] |= each.excluded(frame, start, evidence.pieces)
        for record_id, (position, fingerprint) in records.items():
            verdicts = {h: reasons[h].get(record_id) for h, n in self._held.items() if position < n}
            self.withdrawn -= {holder for holder, reason in verdicts.items() if reason is None}
            if all(verdicts.values()):
                self.records.add(record_id)
                for origin in verdicts:
                    self.tombstones[origin].add_hole(fingerprint, reasons[origin][record_id])
            elif not {SECRET, RECORD}.isdisjoint(verdicts.values()):
                self.shared_records.add(record_id)

    def _tails(self) -> set[int]:
        holders = {h for h, count in self._held.items() if count == ALL_RECORDS} - self.withdrawn
        found = set()
        for each in self._evidence.with_tails([self._source]):
            tail = self._evidence.tail(each.generation_id)
            if all(
                h != OURS and self._filters[h].excludes_tail(tail, each.records) for h in holders
            ):
                found.add(each.generation_id)
        return found


def erase_forgotten(archive: Archive, sources: Collection[Source]) -> None:
    """Erase from mended Sources what their origins forgot while it could not be read."""
    evidence = archive.evidence
    for source in sources:
        found = ForgottenByHolders(evidence, source, lambda origin: Tombstones(evidence, origin))
        for origin, tombstone in found.tombstones.items():
            Tombstones(evidence, origin).add(source.session_id, tombstone)
        erasure.erase_records(archive, found.records)
