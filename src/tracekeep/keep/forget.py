"""Forgetting Sessions, Records, or every Record that holds a secret."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tracekeep.database import transaction
from tracekeep.errors import InvalidInputError
from tracekeep.evidence import erasure
from tracekeep.evidence.archive import Archive, now_ms
from tracekeep.evidence.erased_texts import keep_out, spellings
from tracekeep.evidence.files import file_of
from tracekeep.evidence.needle import Needle
from tracekeep.evidence.store import Evidence, Source
from tracekeep.folder import printable
from tracekeep.index import lineage
from tracekeep.index.relations import DUPLICATE
from tracekeep.keep.forget_ledger import LedgerErasure
from tracekeep.keep.forget_versions import other_versions
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION, id_range, native_id_of
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import narrow
from tracekeep.query.sessions import LAST, Session, find_session, select_sessions, with_subagents
from tracekeep.query.when import When, moment
from tracekeep.sync.indexing import update_index
from tracekeep.sync.report import Effort
from tracekeep.sync.run import capture_known, writing

SHORTEST_SECRET = 4
# How much of an Item's text is looked for, to tell which other Records repeat it.
_ECHO_LENGTHS = range(8, 200)


class Selection(NamedTuple):
    sessions: Sequence[str] = ()
    project: str | None = None
    older_than: When | None = None
    subagents: bool = False
    records: Sequence[int | str] = ()
    secret: str | None = None
    content: Sequence[str] = ()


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

    @property
    def is_empty(self) -> bool:
        in_archive = self.sessions or self.records or self.unfinished_lines or self.metadata
        return not (in_archive or self.ledger_records or self.ledger_content)


def forget(folder: Path, selection: Selection, effort: Effort, *, dry_run: bool) -> ForgetReport:
    _check(selection)
    with writing(folder, effort) as (evidence, workers):
        if selection.secret:  # It has usually only just leaked, into lines that no sync has seen.
            capture_known(evidence, workers, effort)
        update_index(folder, evidence, workers, effort)
        with closing(IndexReader(folder)) as index:
            forgetting = _Forgetting(evidence, index, selection, ForgetReport(dry_run))
            if not dry_run:
                erased = forgetting.in_ledger.carry_out()
                forgetting.report.remaining_ledger_content = erased.shared_content
                forgetting.report.remaining_ledger_records = erased.quoting_records
                with transaction(evidence.db):
                    forgetting.carry_out(Archive(evidence))
    return forgetting.report


def _check(selection: Selection) -> None:
    filtered = selection.project is not None or selection.older_than is not None
    if selection.sessions and filtered:
        raise InvalidInputError("name Sessions by id, or by project and age, but not both")
    if LAST in map(str.strip, selection.sessions):
        raise InvalidInputError(f"name the Session by its id: `{LAST}` may change at any moment")
    named = selection.sessions or selection.records or selection.content
    if not (named or filtered or selection.secret is not None):
        raise InvalidInputError(
            "say what to forget: Sessions, a project, an age, Records or a secret"
        )
    if selection.project is not None and not selection.project.strip("/\\ "):
        raise InvalidInputError("the project is empty, and would match every Session")
    if selection.secret is not None and len(selection.secret.strip()) < SHORTEST_SECRET:
        raise InvalidInputError(f"a secret must have at least {SHORTEST_SECRET} characters")


class _Forgetting:
    def __init__(
        self, evidence: Evidence, index: IndexReader, selection: Selection, report: ForgetReport
    ) -> None:
        self.evidence, self.index, self.report = evidence, index, report
        self.tails: list[int] = []
        self.metadata: list[tuple[str, str]] = []
        report.sessions = self._sessions(selection)
        archived = {r for r in selection.records if isinstance(r, int) and r < FIRST_LEDGER_RECORD}
        self.named = erasure.with_equals(evidence, archived)
        sources = {record_id: self._source_of(record_id) for record_id in self.named}
        # (Session, bytes) that no later Record may bring back.
        versions, self.kept_out = other_versions(evidence, sources)
        self.named |= versions | self._mentions()
        self.holding = self._holding(Needle(selection.secret)) if selection.secret else set()
        for session_id in filter(None, {self._source_of(each).session_id for each in self.holding}):
            self.kept_out.update((session_id, each) for each in spellings(selection.secret or ""))
        report.records = self._refs(self.named | self.holding)
        self._find_what_remains(archived)
        self.in_ledger = self._in_ledger(selection, archived)
        report.ledger_records = sorted(self.in_ledger.uuids.values())
        report.ledger_content = sorted(self.in_ledger.content)

    def _in_ledger(self, selection: Selection, archived: set[int]) -> LedgerErasure:
        found = LedgerErasure(self.evidence.path.parent, self.index)
        found.add_named(set(selection.records) - archived)
        found.add_sessions(self.report.sessions)
        frames = {record_id: self.evidence.frame(record_id) for record_id in archived}
        found.add_published_from(f.fingerprint(r - f.first_record_id) for r, f in frames.items())
        found.add_content(selection.content)
        if selection.secret:
            found.add_holders(selection.secret)
        return found

    def carry_out(self, archive: Archive) -> None:
        erased = self.named | self.holding
        for session_id in filter(None, {self._source_of(each).session_id for each in erased}):
            marks = [m.key for m in self._counted_marks(session_id) if m.record_id in erased]
            key = archive.db.execute(
                "SELECT key FROM sessions WHERE session_id = ?", (session_id,)
            ).get
            marks += [lineage.owned(key, mark) for mark in marks]
            erasure.keep_uncounted(archive, marks + lineage.kin_of(self.index, session_id))
            erasure.keep_lineage(archive, session_id, lineage.kept_lineage(self.index, session_id))
        for session_id, text in self.kept_out:
            keep_out(archive.db, session_id, text)
        erasure.erase_records(archive, self.named, everywhere=False)
        erasure.erase_records(archive, self.holding, everywhere=True)
        for generation_id in self.tails:
            erasure.erase_tail(archive, generation_id)
        for key in self.metadata:
            # A later version of nothing, so that no older backup's document is taken for news.
            archive.db.execute(
                "UPDATE session_metadata SET metadata = NULL, version = version + 1, updated_at ="
                " max(?, updated_at + 1) WHERE (runtime, native_id) = (?, ?)",
                (now_ms(), *key),
            )
            archive.needs_scrubbing()
        for session in self.report.sessions:
            if session.session_id >= FIRST_LEDGER_SESSION:
                continue
            marks = [mark.key for mark in self._counted_marks(session.session_id)]
            erasure.keep_uncounted(archive, marks + lineage.kin_of(self.index, session.session_id))
            erasure.remove_session(archive, session.session_id)

    def _counted_marks(self, session_id: int) -> list[lineage.Mark]:
        """The history whose model calls this Session stands for."""
        copied = self.index.execute(
            "SELECT coalesce(max(step), 0) FROM _model_calls "
            " WHERE session_id = ? AND inherited = ?",
            (session_id, DUPLICATE),
        ).get
        marks = lineage.marks_of(self.index, session_id)
        return [mark for mark in marks if mark.step > copied]

    def _sessions(self, selection: Selection) -> list[Session]:
        named = (find_session(self.index, name) for name in selection.sessions)
        chosen = list({session.session_id: session for session in named}.values())
        if selection.project is not None or selection.older_than is not None:
            where = Conditions()
            where.add("runtime != 'ledger'")  # A signed record goes only if it is named.
            narrow(where, None, selection.project, whole_names=True)
            if selection.older_than is not None:
                where.add("last_active_at < ?", moment(selection.older_than))
            chosen = select_sessions(self.index, str(where), *where.bindings)
        return with_subagents(self.index, chosen) if selection.subagents else chosen

    def _mentions(self) -> set[int]:
        """Lines about the Sessions in files that belong to none, such as a list of titles."""
        frames = list(erasure.frames_of(self.evidence, "session_id IS NULL AND kind = 'log'"))
        return {
            record_id
            for session in self.report.sessions
            for record_id in erasure.records_holding(
                self.evidence, Needle(f'"{session.native_id}"'), frames
            )
        }

    def _holding(self, needle: Needle) -> set[int]:
        self.tails = erasure.tails_holding(self.evidence, needle)
        kept = self.evidence.db.execute("SELECT runtime, native_id, metadata FROM session_metadata")
        self.metadata = [row[:2] for row in kept if needle.is_in((row[2] or "").encode())]
        self.report.unfinished_lines = len(self.tails)
        self.report.metadata = [native_id for _, native_id in self.metadata]
        return set(erasure.records_holding(self.evidence, needle, erasure.frames_of(self.evidence)))

    def _source_of(self, record_id: int) -> Source:
        return self.evidence.sources("source_id = ?", self.evidence.frame(record_id).source_id)[0]

    def _refs(self, record_ids: set[int]) -> list[RecordRef]:
        sources = {record_id: self._source_of(record_id) for record_id in sorted(record_ids)}
        return [
            RecordRef(
                record_id,
                source.key and native_id_of(source.key),
                printable(self.evidence.places(source.source_id)[0].path),
            )
            for record_id, source in sources.items()
        ]

    def _find_what_remains(self, record_ids: set[int]) -> None:
        report, index = self.report, self.index
        going = {session.session_id for session in report.sessions}
        sources = {self._source_of(ref.record_id) for ref in report.records}
        sources.update(s for each in going for s in self.evidence.sources("session_id = ?", each))
        sources.update(
            s for each in self.tails for s in self.evidence.sources("generation_id = ?", each)
        )
        paths = {
            file_of(place.path)
            for source in sources
            for place in self.evidence.places(source.source_id)
        }
        report.remaining_files = sorted(printable(path) for path in paths if os.path.exists(path))
        report.remaining_subagents = [
            each for each in with_subagents(index, report.sessions) if each.session_id not in going
        ]
        sharing = {other for each in going for other in self._sharing_history(each)} - going
        report.remaining_forks = select_sessions(
            index, "session_id IN (SELECT value FROM json_each(?))", str(list(sharing))
        )
        echoes = {echo for record_id in record_ids for echo in self._echoes(record_id)}
        report.remaining_records = self._refs(echoes - self.named - self.holding)

    def _sharing_history(self, session_id: int) -> list[int]:
        others = lineage.family(self.index, session_id) - {session_id}
        own = {mark.key for mark in lineage.marks_of(self.index, session_id)} if others else set()
        return [
            o for o in others if any(mark.key in own for mark in lineage.marks_of(self.index, o))
        ]

    def _echoes(self, record_id: int) -> set[int]:
        """Other Records of the lineage that repeat what this one says."""
        session_id = self._source_of(record_id).session_id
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
        family = lineage.family(self.index, session_id)
        frames = [
            f for each in family for f in erasure.frames_of(self.evidence, "session_id = ?", each)
        ]
        needles = [Needle(text) for text in texts if len(text) >= _ECHO_LENGTHS.start]
        return {
            h for needle in needles for h in erasure.records_holding(self.evidence, needle, frames)
        }
