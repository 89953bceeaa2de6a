"""What is to be erased, and erasing it. Every way of choosing fills in one plan."""

from collections import defaultdict
from contextlib import closing

from tracekeep.database import transaction
from tracekeep.evidence import erasure, origins
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.metadata import erase_metadata
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Tombstone, Tombstones
from tracekeep.index import lineage
from tracekeep.index.relations import DUPLICATE
from tracekeep.index.store import open_index
from tracekeep.index.writer import IndexWriter
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session


class Plan:
    """It reads the index, which must be current."""

    def __init__(self, evidence: Evidence, index: IndexReader) -> None:
        self.evidence, self.index = evidence, index
        # The Sessions that go wholly.
        self.sessions: list[Session] = []
        self.sources: dict[int, Source] = {}
        self.records: set[int] = set()
        # The generations that lose their half-written line.
        self.tails: set[int] = set()
        # (runtime, native id) -> the time after which an imported document may replace it.
        self.metadata: dict[tuple[str, str], int] = {}
        # (Source, origin): the Source stays, and that origin no longer holds it.
        self.withdrawals: set[tuple[int, str]] = set()
        # The Sessions whose rows in the index show a secret. The archive may have lost their bytes.
        self.indexed_sessions: set[int] = set()
        # What an origin has forgotten, and stays because another holds it.
        self.shared_sessions: set[int | None] = set()
        self.shared_records: set[int] = set()
        # (origin, Session) -> what to add to its tombstone.
        self.tombstones: dict[tuple[str, int | None], Tombstone] = defaultdict(Tombstone)
        # (runtime, key) -> its tombstone, if the archive has no such Session yet.
        self.unseen: dict[tuple[str, str], Tombstone] = {}

    def __bool__(self) -> bool:
        parts = self.sessions, self.sources, self.records, self.tails, self.metadata
        return any((*parts, self.withdrawals, self.indexed_sessions))

    def add_records(self, record_ids: set[int]) -> set[bytes]:
        """Erase them, under tombstones of our own. Return their fingerprints."""
        self.records |= record_ids
        tombstones = erasure.tombstones_of(self.evidence, record_ids)
        for session_id, tombstone in tombstones.items():
            self.tombstones[OURS, session_id].update(tombstone)
        return {each for tombstone in tombstones.values() for each in tombstone.fingerprints}

    def carry_out(self) -> None:
        """The caller holds the transaction."""
        archive = Archive(self.evidence)
        self._keep_families(archive)
        for name, tombstone in self.unseen.items():
            if not archive.has_session(*name):
                self.tombstones[OURS, archive.session(*name)].update(tombstone)
        tombstones = {origin: Tombstones(self.evidence, origin) for origin, _ in self.tombstones}
        for (origin, session_id), tombstone in self.tombstones.items():
            tombstones[origin].add(session_id, tombstone)
        erasure.erase_records(archive, self.records)
        for generation_id in self.tails:
            erasure.erase_tail(archive, generation_id)
        for key, at in self.metadata.items():
            erase_metadata(self.evidence, *key, at)
            archive.request_scrub()
        for source_id, origin in sorted(self.withdrawals):
            origins.withdraw(archive, source_id, origin)
        if self.sources or self.sessions:
            erasure.remove_sources(archive, self.sources)
        for session in self.sessions:
            erasure.clear_session(archive, session.session_id)
        if self.indexed_sessions:
            self._drop_from_index(archive)

    def _drop_from_index(self, archive: Archive) -> None:
        """Drop the Sessions' rows, also those that the index keeps of damaged or lost Sessions."""
        with closing(open_index(self.evidence.path.parent)) as db, transaction(db):
            writer = IndexWriter(db, self.evidence)
            for session_id in self.indexed_sessions:
                for source in (sources := self.evidence.sources_of(session_id)):
                    archive.read_again(source.source_id)
                if not sources:
                    query = "SELECT source_id FROM _sources WHERE session_id = ?"
                    writer.clear_sources([each for (each,) in db.execute(query, (session_id,))])
                    writer.clear_session(session_id)
            writer.settle()

    def _keep_families(self, archive: Archive) -> None:
        """Keep enough lineage that no relative takes over the erased model calls, or loses any."""
        index, going = self.index, {session.session_id for session in self.sessions}
        sources = {*self.sources.values(), *sources_of(self.evidence, self.records).values()}
        for session_id, key in {(s.session_id, s.key) for s in sources}:
            if session_id is None or key is None:
                continue
            history = self._counted_history(session_id)
            keys = [e.key for e in history if session_id in going or self._erases(e.record_id)]
            # Another origin may yet bring the same history, which is then the Session's own.
            if session_id not in going or (OURS, session_id) not in self.tombstones:
                keys += [lineage.owned(key, each) for each in keys]
            if session_id not in going:
                erasure.keep_lineage(archive, session_id, lineage.kept_lineage(index, session_id))
            erasure.keep_uncounted(archive, keys + lineage.family_keys_of(index, session_id))

    def _erases(self, record_id: int) -> bool:
        query = "SELECT source_id FROM _records WHERE record_id = ?"
        source_id = self.index.execute(query, (record_id,)).get if self.sources else None
        return record_id in self.records or source_id in self.sources

    def _counted_history(self, session_id: int) -> list[lineage.HistoryEntry]:
        """The history whose model calls this Session stands for."""
        copied = self.index.execute(
            "SELECT coalesce(max(step), 0) FROM _model_calls"
            " WHERE session_id = ? AND inherited = ?",
            (session_id, DUPLICATE),
        ).get
        return [each for each in lineage.history_of(self.index, session_id) if each.step > copied]


def sources_of(evidence: Evidence, record_ids: set[int]) -> dict[int, Source]:
    """Each Record's Source, in the order of their ids."""
    found: dict[int, Source] = {}
    for frame, indexes in evidence.by_frame(record_ids):
        source = evidence.source(frame.source_id)
        found.update((frame.first_record_id + index, source) for index in indexes)
    return found
