"""What is to be erased, and erasing it. Every way of choosing fills in one plan."""

from collections import defaultdict

from tracekeep.evidence import erasure, origins
from tracekeep.evidence.archive import Archive, by_frame, now_ms
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Forgotten, Tombstones
from tracekeep.index import lineage
from tracekeep.index.relations import DUPLICATE
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session


class Plan:
    """The index must be current."""

    def __init__(self, evidence: Evidence, index: IndexReader) -> None:
        self.evidence, self.index = evidence, index
        # The Sessions that go wholly, and the ids of those whose later lines stay out too.
        self.sessions: list[Session] = []
        self.for_good: set[int] = set()
        self.sources: dict[int, Source] = {}
        self.records: set[int] = set()
        # The generations that lose their half-written line.
        self.tails: set[int] = set()
        # (runtime, native id) -> the time from which another's document is news.
        self.metadata: dict[tuple[str, str], int] = {}
        # (Source, origin): the Source stays, and is held through that origin no more.
        self.withdrawals: set[tuple[int, str]] = set()
        # By origin and Session.
        self.tombstones: dict[tuple[str, int | None], Forgotten] = defaultdict(Forgotten)

    def __bool__(self) -> bool:
        parts = self.sessions, self.sources, self.records, self.tails, self.metadata
        return any((*parts, self.withdrawals))

    def sources_of_records(self) -> dict[int, Source]:
        return sources_of(self.evidence, self.records)

    def keep_out(self, record_ids: set[int]) -> None:
        """Add tombstones of our own for these Records."""
        for session_id, forgotten in erasure.tombstones_of(self.evidence, record_ids).items():
            self.tombstones[OURS, session_id] |= forgotten

    def carry_out(self) -> None:
        """The caller holds the transaction."""
        archive = Archive(self.evidence)
        self._keep_families(archive)
        tombstones = {origin: Tombstones(archive.db, origin) for origin, _ in self.tombstones}
        for (origin, session_id), forgotten in self.tombstones.items():
            tombstones[origin].add(session_id, forgotten)
        erasure.erase_records(archive, self.records)
        for generation_id in self.tails:
            erasure.erase_tail(archive, generation_id)
        for key, at in self.metadata.items():
            # A later version of nothing, so that no older backup's document is taken for news.
            archive.db.execute(
                "UPDATE session_metadata SET metadata = NULL, version = version + 1, updated_at ="
                " max(?, updated_at + 1) WHERE (runtime, native_id) = (?, ?)",
                (at, *key),
            )
            archive.needs_scrubbing()
        for source_id, origin in sorted(self.withdrawals):
            origins.withdraw(archive, source_id, origin)
        if self.sources or self.for_good:
            erasure.remove_sources(archive, self.sources)
        for session_id in self.for_good:
            erasure.clear_session(archive, session_id)
            query = "UPDATE sessions SET forgotten_at = ? WHERE session_id = ?"
            archive.db.execute(query, (now_ms(), session_id))

    def _keep_families(self, archive: Archive) -> None:
        """So that no relative takes over the model calls that go, or loses its own."""
        index, going = self.index, {session.session_id for session in self.sessions}
        sources = {*self.sources.values(), *self.sources_of_records().values()}
        for session_id, key in {(s.session_id, s.key) for s in sources}:
            if session_id is None or key is None:
                continue
            marks = [
                mark.key
                for mark in self._counted_marks(session_id)
                if session_id in going
                or mark.record_id in self.records
                or self._loses_its_source(mark.record_id)
            ]
            # Another origin may yet bring the same history, which is then the Session's own.
            if session_id not in going or self._is_anothers(session_id):
                marks += [lineage.owned(key, mark) for mark in marks]
            if session_id not in self.for_good:
                erasure.keep_lineage(archive, session_id, lineage.kept_lineage(index, session_id))
            erasure.keep_uncounted(archive, marks + lineage.kin_of(index, session_id))

    def _is_anothers(self, session_id: int) -> bool:
        return session_id not in self.for_good and (OURS, session_id) not in self.tombstones

    def _loses_its_source(self, record_id: int) -> bool:
        query = "SELECT source_id FROM _records WHERE record_id = ?"
        return bool(self.sources) and self.index.execute(query, (record_id,)).get in self.sources

    def _counted_marks(self, session_id: int) -> list[lineage.Mark]:
        """The history whose model calls this Session stands for."""
        copied = self.index.execute(
            "SELECT coalesce(max(step), 0) FROM _model_calls"
            " WHERE session_id = ? AND inherited = ?",
            (session_id, DUPLICATE),
        ).get
        marks = lineage.marks_of(self.index, session_id)
        return [mark for mark in marks if mark.step > copied]


def sources_of(evidence: Evidence, record_ids: set[int]) -> dict[int, Source]:
    """By Record, in order."""
    found: dict[int, Source] = {}
    for frame, indexes in by_frame(evidence, record_ids):
        source = erasure.source_of(evidence, frame)
        found.update((frame.first_record_id + index, source) for index in indexes)
    return found
