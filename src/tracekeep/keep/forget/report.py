"""What `forget` says: what goes, and where copies remain."""

import os
from collections.abc import Iterable

from msgspec import Struct

from tracekeep.evidence.files import file_of
from tracekeep.evidence.mending import damaged_frames
from tracekeep.evidence.redaction import redact
from tracekeep.evidence.store import Evidence, Source
from tracekeep.folder import printable
from tracekeep.index import lineage
from tracekeep.index.relations import DUPLICATE
from tracekeep.index.scripts import spaced
from tracekeep.keep.forget.ledger import LedgerErasure
from tracekeep.keep.forget.plan import Plan, sources_of
from tracekeep.keep.forget.secret import Secret, in_sources
from tracekeep.ledger.admin.erasure import Erased
from tracekeep.model.ids import FIRST_LEDGER_RECORD, id_range, native_id_of
from tracekeep.query.connection import IndexReader
from tracekeep.query.sessions import Session, sessions_by_id, with_subagents
from tracekeep.secrets.matching import Matcher
from tracekeep.secrets.spellings import decoded, folded
from tracekeep.sync.report import FileProblem
from tracekeep.sync.workers import Workers
from tracekeep.text_hash import FOLDED, TextHash, hash_text

# How much of an Item's text is looked for, to tell which other Records repeat it.
_REPEAT_LENGTHS = range(8, 200)
_LONGEST_PHRASE = 1000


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
    # Sessions that stay because they lack the folder or the time that a filter asks about.
    undecided_sessions: list[Session] = []
    # Records that stay, in which search finds the secret's words with other punctuation.
    similar_records: list[RecordRef] = []
    # The model calls that the erased `records` reported, which may leave the totals.
    model_calls: int = 0
    # Where in the data folder something is left, or may be. If there is any, it is not forgotten.
    failed: list[FileProblem] = []

    @property
    def is_empty(self) -> bool:
        in_archive = self.sessions or self.records or self.unfinished_lines or self.metadata
        elsewhere = self.paths or self.files or self.remaining_sessions or self.damaged_sessions
        return not (in_archive or elsewhere or self.ledger_records or self.ledger_content)


def add_plan(
    report: ForgetReport, plan: Plan, in_ledger: LedgerErasure, secret: Matcher | None
) -> None:
    """Call it before the plan is carried out. No path in the report shows the `secret`."""
    evidence, index = plan.evidence, plan.index
    going = {session.session_id for session in plan.sessions}
    changed = set(sources_of(evidence, plan.records).values())
    report.sessions += plan.sessions
    report.records += refs(evidence, plan.records, secret)
    report.unfinished_lines += len(plan.tails)
    report.metadata += [native_id for _, native_id in plan.metadata]
    loose = (each for each in plan.sources.values() if each.session_id not in going)
    report.files += [_path(evidence, each, secret) for each in loose]
    report.ledger_records += sorted(in_ledger.uuids.values())
    report.ledger_content += sorted(in_ledger.content)
    reread = (plan.indexed_sessions | {source.session_id for source in changed}) - going
    report.damaged_sessions += _sessions(index, {s for s in reread if _is_damaged(evidence, s)})
    report.model_calls += index.execute(
        "SELECT count(*) FROM _model_calls"
        " WHERE inherited != ? AND record_id IN (SELECT value FROM json_each(?))",
        (DUPLICATE, str(list(plan.records))),
    ).get

    changed.update(plan.sources.values())
    with_tails = (evidence.source(evidence.generation(each).source_id) for each in plan.tails)
    changed.update(each for each in with_tails if each.generation_id in plan.tails)
    places = (place for each in changed for place in evidence.places(each.source_id))
    files = filter(os.path.exists, {file_of(place.path) for place in places})
    report.remaining_files = sorted({*report.remaining_files, *(_shown(f, secret) for f in files)})
    report.remaining_sessions += _sessions(index, plan.shared_sessions)
    report.remaining_records += refs(evidence, plan.shared_records, secret)
    family = with_subagents(index, plan.sessions)
    report.remaining_subagents += [each for each in family if each.session_id not in going]
    sharing = {other for each in going for other in _sharing_history(index, each)}
    report.remaining_forks += _sessions(index, sharing - going)


def add_erased(report: ForgetReport, erased: Erased) -> None:
    report.remaining_ledger_content += erased.shared_content
    report.remaining_ledger_records += erased.quoting_records


def add_repeats(
    report: ForgetReport, plan: Plan, workers: Workers, named_records: set[int]
) -> None:
    """The other Records of their lineages that say what these say."""
    evidence, repeats = plan.evidence, set[int]()
    said: dict[frozenset[int], list[TextHash]] = {}
    for record_id, source in sources_of(evidence, named_records).items():
        if source.session_id is not None:
            family = frozenset(lineage.family(plan.index, source.session_id))
            said.setdefault(family, []).extend(_said(plan.index, source.session_id, record_id))
    for family, hashes in said.items():
        sources = [source for each in family for source in evidence.sources_of(each)]
        repeats |= in_sources(evidence, workers, Matcher(hashes), sources) if hashes else set()
    report.remaining_records += refs(plan.evidence, repeats - plan.records, None)


def add_similar(report: ForgetReport, plan: Plan, secret: Secret) -> None:
    """Ask the search index, whose rules are looser and do not share the matcher's mistakes."""
    words = spaced(printable(secret.texts[0])).replace('"', " ").replace("\0", " ")
    if len(words) > _LONGEST_PHRASE:
        return
    rows = plan.index.execute(
        "SELECT concat(record_id, witnesses), session_id FROM _items WHERE record_id < ?"
        " AND item_id IN (SELECT rowid FROM item_search WHERE item_search MATCH ?)",
        (FIRST_LEDGER_RECORD, f'text: "{words}"'),
    )
    going, similar = {session.session_id for session in plan.sessions}, set[int]()
    for cited, session_id in list(rows):
        records = set(map(int, cited.split(",")))
        stays = session_id not in going and plan.records.isdisjoint(records)
        if stays and plan.evidence.sources_of(session_id):
            similar |= records
    report.similar_records = refs(plan.evidence, similar, secret.anywhere)


def refs(evidence: Evidence, record_ids: set[int], secret: Matcher | None) -> list[RecordRef]:
    sources = sources_of(evidence, record_ids)
    paths = {source: _path(evidence, source, secret) for source in set(sources.values())}
    return [
        RecordRef(record_id, source.key and _shown(native_id_of(source.key), secret), paths[source])
        for record_id, source in sources.items()
    ]


def _shown(path: str, secret: Matcher | None) -> str:
    return printable(redact(path, secret) if secret else path)


def _path(evidence: Evidence, source: Source, secret: Matcher | None) -> str:
    return _shown(evidence.path_of(source.source_id), secret)


def _sessions(index: IndexReader, session_ids: Iterable[int | None]) -> list[Session]:
    return list(sessions_by_id(index, filter(None, session_ids)).values())


def _is_damaged(evidence: Evidence, session_id: int | None) -> bool:
    sources = evidence.sources_of(session_id)
    return not sources or any(damaged_frames(evidence, each) for each in sources)


def _sharing_history(index: IndexReader, session_id: int) -> list[int]:
    others = lineage.family(index, session_id) - {session_id}
    own = {entry.key for entry in lineage.history_of(index, session_id)} if others else set()
    return [o for o in others if any(entry.key in own for entry in lineage.history_of(index, o))]


def _said(index: IndexReader, session_id: int, record_id: int) -> list[TextHash]:
    items = index.execute(
        "SELECT item_id FROM _items WHERE item_id BETWEEN ?1 AND ?2"
        " AND instr(concat(',', record_id, witnesses, ','), concat(',', ?3, ','))",
        (*id_range(session_id), record_id),
    )
    texts = [(index.item_text(item_id) or "")[: _REPEAT_LENGTHS.stop] for (item_id,) in items]
    plain = (folded(decoded(text.encode())).strip() for text in texts)
    return [hash_text(text, FOLDED) for text in plain if len(text) >= _REPEAT_LENGTHS.start]
