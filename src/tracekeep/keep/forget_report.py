"""What `forget` says: what goes, and where copies remain."""

import os

from msgspec import Struct

from tracekeep.evidence import erasure
from tracekeep.evidence.files import file_of
from tracekeep.evidence.holding import records_holding
from tracekeep.evidence.store import Source
from tracekeep.evidence.veils import veil
from tracekeep.folder import printable
from tracekeep.index import lineage
from tracekeep.keep.forget_ledger import LedgerErasure
from tracekeep.keep.forget_plan import Plan, sources_of
from tracekeep.model.ids import id_range, native_id_of
from tracekeep.query.sessions import Session, sessions_by_id, with_subagents
from tracekeep.secrets.signs import FOLDED, Signs, sign_of
from tracekeep.secrets.spellings import decoded, folded
from tracekeep.sync.report import FileProblem

# How much of an Item's text is looked for, to tell which other Records repeat it.
_ECHO_LENGTHS = range(8, 200)


class RecordRef(Struct):
    record_id: int
    session: str | None
    path: str


class ForgetReport(Struct):
    dry_run: bool
    sessions: list[Session] = []
    records: list[RecordRef] = []
    # Half-written last lines, and users' metadata, that hold the secret.
    unfinished_lines: int = 0
    metadata: list[str] = []
    # In the ledger: the ids of records that lose their bodies, and the hashes of content.
    ledger_records: list[str] = []
    ledger_content: list[str] = []
    # Where copies remain. tracekeep never touches a runtime's own files.
    remaining_files: list[str] = []
    remaining_forks: list[Session] = []
    remaining_subagents: list[Session] = []
    remaining_records: list[RecordRef] = []
    # Known once it is done: content that other records cite, and records that quote content.
    remaining_ledger_content: list[str] = []
    remaining_ledger_records: list[str] = []
    # The stored paths that hold the secret, as they are stored from now on.
    paths: list[str] = []
    # Of an origin: files that go though no whole Session does, and Sessions that others hold too.
    files: list[str] = []
    remaining_sessions: list[Session] = []
    # Sessions of which the index had the last copy of some damaged Records. That text goes too.
    damaged_sessions: list[Session] = []
    # Where in the data folder something is left, or may be. If there is any, it is not forgotten.
    failed: list[FileProblem] = []

    @property
    def is_empty(self) -> bool:
        in_archive = self.sessions or self.records or self.unfinished_lines or self.metadata
        elsewhere = self.paths or self.files or self.remaining_sessions or self.damaged_sessions
        return not (in_archive or elsewhere or self.ledger_records or self.ledger_content)


class Describing:
    """Adds a plan to a report, before it is carried out. No path there shows the `secret`."""

    def __init__(self, report: ForgetReport, plan: Plan, secret: Signs | None = None) -> None:
        self.report, self.plan, self.secret = report, plan, secret
        self.evidence, self.index = plan.evidence, plan.index

    def what_goes(self, in_ledger: LedgerErasure, showing: set[int]) -> None:
        """`showing` are Sessions that the index must drop, whatever happens in the archive."""
        report, plan = self.report, self.plan
        going = {session.session_id for session in plan.sessions}
        report.sessions += plan.sessions
        report.records += self._refs(plan.records)
        report.unfinished_lines += len(plan.tails)
        report.metadata += [native_id for _, native_id in plan.metadata]
        report.files += [self._path(s) for s in plan.sources.values() if s.session_id not in going]
        report.ledger_records += sorted(in_ledger.uuids.values())
        report.ledger_content += sorted(in_ledger.content)
        shared = {self._source(source_id).session_id for source_id, _ in plan.withdrawals}
        shared |= {source.session_id for source in plan.sources.values()} - going
        report.remaining_sessions += self._sessions(shared)
        changed = showing | {source.session_id for source in plan.sources_of_records().values()}
        report.damaged_sessions += self._sessions(set(filter(self._is_damaged, changed - going)))

    def what_remains(self, named_records: set[int]) -> None:
        report, plan = self.report, self.plan
        going = {session.session_id for session in plan.sessions}
        sources = {*plan.sources.values(), *plan.sources_of_records().values()}
        sources.update(
            s for each in plan.tails for s in self.evidence.sources("generation_id = ?", each)
        )
        places = (place for each in sources for place in self.evidence.places(each.source_id))
        files = filter(os.path.exists, {file_of(place.path) for place in places})
        report.remaining_files = sorted({*report.remaining_files, *map(self._shown, files)})
        report.remaining_subagents += [
            each
            for each in with_subagents(self.index, plan.sessions)
            if each.session_id not in going
        ]
        sharing = {other for each in going for other in self._sharing_history(each)} - going
        report.remaining_forks += self._sessions({*sharing})
        echoes = {echo for record_id in named_records for echo in self._echoes(record_id)}
        report.remaining_records += self._refs(echoes - plan.records)

    def _is_damaged(self, session_id: int | None) -> bool:
        sources = self.evidence.sources("session_id = ?", session_id)
        query = "SELECT 1 FROM frames WHERE lost NOT NULL AND source_id = ?"
        return not sources or bool(
            self.evidence.db.executemany(query, [s[:1] for s in sources]).get
        )

    def _source(self, source_id: int) -> Source:
        return self.evidence.sources("source_id = ?", source_id)[0]

    def _sessions(self, session_ids: set[int | None]) -> list[Session]:
        return list(sessions_by_id(self.index, filter(None, session_ids)).values())

    def _shown(self, path: str) -> str:
        return printable(veil(path, self.secret) if self.secret else path)

    def _path(self, source: Source) -> str:
        return self._shown(self.evidence.places(source.source_id)[0].path)

    def _refs(self, record_ids: set[int]) -> list[RecordRef]:
        sources = sources_of(self.evidence, record_ids)
        paths = {source: self._path(source) for source in set(sources.values())}
        return [
            RecordRef(
                record_id, source.key and self._shown(native_id_of(source.key)), paths[source]
            )
            for record_id, source in sources.items()
        ]

    def _sharing_history(self, session_id: int) -> list[int]:
        others = lineage.family(self.index, session_id) - {session_id}
        own = {mark.key for mark in lineage.marks_of(self.index, session_id)} if others else set()
        return [
            o for o in others if any(mark.key in own for mark in lineage.marks_of(self.index, o))
        ]

    def _echoes(self, record_id: int) -> set[int]:
        """Other Records of the lineage that repeat what this one says."""
        session_id = sources_of(self.evidence, {record_id})[record_id].session_id
        if session_id is None:
            return set()
        items = self.index.execute(
            "SELECT item_id FROM _items WHERE item_id BETWEEN ?1 AND ?2"
            " AND instr(concat(',', record_id, witnesses, ','), concat(',', ?3, ','))",
            (*id_range(session_id), record_id),
        )
        texts = [
            (self.index.item_text(item_id) or "")[: _ECHO_LENGTHS.stop] for (item_id,) in items
        ]
        plain = (folded(decoded(text.encode())).strip() for text in texts)
        signs = Signs(sign_of(text, FOLDED) for text in plain if len(text) >= _ECHO_LENGTHS.start)
        frames = (
            frame
            for each in lineage.family(self.index, session_id)
            for frame in erasure.frames_of(self.evidence, "session_id = ?", each)
        )
        return records_holding(self.evidence, signs, frames) if signs else set()
