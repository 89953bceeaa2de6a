"""Forgetting Sessions, Records, an origin's history, or every Record that holds a secret."""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from tracekeep.database import transaction
from tracekeep.errors import InvalidInputError
from tracekeep.evidence import erasure, losses, origins
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.holding import records_holding
from tracekeep.evidence.renaming import paths_holding, veil_names
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Forgotten
from tracekeep.folder import LAST_BACKUP_FILE, printable
from tracekeep.keep import forget_origin, forget_secret
from tracekeep.keep.forget_check import files_holding
from tracekeep.keep.forget_ledger import LedgerErasure
from tracekeep.keep.forget_lines import tombstone_of
from tracekeep.keep.forget_plan import Plan, sources_of
from tracekeep.keep.forget_report import Describing, ForgetReport
from tracekeep.keep.forget_versions import other_versions
from tracekeep.ledger.storage.location import name_of
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import narrow
from tracekeep.query.sessions import LAST, Session, find_session, select_sessions, with_subagents
from tracekeep.query.when import When, moment
from tracekeep.secrets.signs import Signs, sign_of, signs_of
from tracekeep.sync.freshness import FOLDERS_STAMP
from tracekeep.sync.indexing import update_index
from tracekeep.sync.missing import refuse_without_ledger
from tracekeep.sync.report import Effort, FileProblem
from tracekeep.sync.run import again_after_damage, capture_known, changing, writers_turn
from tracekeep.sync.scrub import check_room
from tracekeep.sync.workers import Workers

SHORTEST_SECRET = 4
# Once a Record is erased, a reader may put the secret together from another that it passed over.
_MOST_ROUNDS = 5


class Selection(NamedTuple):
    sessions: Sequence[str] = ()
    project: str | None = None
    older_than: When | None = None
    subagents: bool = False
    records: Sequence[int | str] = ()
    secret: str | None = None
    content: Sequence[str] = ()
    origin: str | None = None
    # If given, no Session goes whose `session_id` is not among these.
    among: Collection[int] | None = None

    @property
    def is_filtered(self) -> bool:
        return any(each is not None for each in (self.project, self.older_than, self.origin))


def forget(folder: Path, selection: Selection, effort: Effort, *, dry_run: bool) -> ForgetReport:
    _check(selection)
    forgetting = _Forgetting(folder, selection, effort, ForgetReport(dry_run))
    forgetting.run()
    return forgetting.report


def _check(selection: Selection) -> None:
    if selection.sessions and selection.is_filtered:
        raise InvalidInputError("name Sessions by id, or by project, age and origin, but not both")
    if LAST in map(str.strip, selection.sessions):
        raise InvalidInputError(f"name the Session by its id: `{LAST}` may change at any moment")
    others = selection.records or selection.content or selection.secret is not None
    if not (selection.sessions or selection.is_filtered or others):
        raise InvalidInputError(
            "say what to forget: Sessions, a project, an age, an origin, Records or a secret"
        )
    if selection.origin is not None and others:
        raise InvalidInputError(
            "an origin chooses Sessions: Records and a secret go from all origins"
        )
    if selection.project is not None and not selection.project.strip("/\\ "):
        raise InvalidInputError("the project is empty, and would match every Session")
    if selection.secret is not None and len(selection.secret.strip()) < SHORTEST_SECRET:
        raise InvalidInputError(f"a secret must have at least {SHORTEST_SECRET} characters")


class _Forgetting:
    def __init__(
        self, folder: Path, selection: Selection, effort: Effort, report: ForgetReport
    ) -> None:
        self.folder, self.selection, self.effort, self.report = folder, selection, effort, report
        self.text = (selection.secret or "").strip()
        self.secret = Signs(signs_of(self.text)) if self.text else None

    @again_after_damage
    def run(self) -> None:
        folder, effort = self.folder, self.effort
        if self.selection != Selection():  # Damage may have ended an earlier try.
            self.report = ForgetReport(self.report.dry_run)
        with writers_turn(folder, effort):
            refuse_without_ledger(folder)
            with changing(folder, effort) as (evidence, workers):
                if (
                    self.secret
                ):  # It has usually only just leaked, into lines that no sync has seen.
                    capture_known(evidence, workers, effort)
                revision = -1
                for _ in range(_MOST_ROUNDS):
                    update_index(folder, evidence, workers, effort)
                    since, revision = revision, evidence.state()[1]
                    with closing(IndexReader(folder)) as index:
                        if not self._round(Plan(evidence, index), workers, since):
                            break
                else:
                    self._fail(
                        FileProblem(printable(str(folder)), "its stores still show the secret")
                    )
                set_aside = [loss.path for loss in losses.set_aside(evidence)]
            if not self.report.dry_run:
                self._check_what_is_left(set_aside)

    def _round(self, plan: Plan, workers: Workers, since_revision: int) -> bool:
        """Choose and erase. Return whether to look for the secret again."""
        in_ledger, secret = LedgerErasure(plan), self.secret
        named = _add_chosen(plan, in_ledger, self.selection)
        showing: set[int] = set()
        if secret:
            showing = forget_secret.add_holders(plan, workers, secret, since_revision)
            if since_revision >= 0 and not (plan or showing):
                self._fail(*in_ledger.what_is_left(self.text, secret))
                return False
            forget_secret.add_tombstone(plan, secret, self.text)
            in_ledger.add_holders(self.text)
            self.report.paths += map(printable, paths_holding(plan.evidence, secret))
        if not self.report.dry_run and (plan or secret or in_ledger.uuids or in_ledger.content):
            check_room(plan.evidence, sum(source.size for source in plan.sources.values()))
        describing = Describing(self.report, plan, secret)
        describing.what_goes(in_ledger, showing)
        describing.what_remains(named)
        if self.report.dry_run:
            self._fail(*filter(None, [in_ledger.damage]))
            return False
        with transaction(plan.evidence.db):
            carry_out(plan, in_ledger, self.report)
            if secret:
                archive = Archive(plan.evidence)
                veil_names(archive, archive.tombstones.secrets() or secret)
                forget_secret.drop_from_index(archive, showing)
                archive.needs_scrubbing()  # Rows that were replaced long ago may have held it.
        self.selection = Selection()  # It is done, also if damage has this run again.
        return secret is not None

    def _check_what_is_left(self, set_aside: list[str]) -> None:
        problem = "this copy of a damaged archive may hold what was to be forgotten. Delete it."
        self._fail(*(FileProblem(path, problem) for path in set_aside))
        self._fail(
            *(each for each in self.effort.report.failed if each.path == name_of(self.folder))
        )
        if self.secret:
            for note in (self.folder / FOLDERS_STAMP, self.folder / LAST_BACKUP_FILE):
                with suppress(FileNotFoundError):
                    if self.secret.is_in(note.read_bytes()):
                        note.write_bytes(b"")
            self._fail(*files_holding(self.folder, self.secret))

    def _fail(self, *failures: FileProblem) -> None:
        for failure in failures:
            if all(failure.path != known.path for known in self.report.failed):
                self.report.failed.append(failure)


def carry_out(plan: Plan, in_ledger: LedgerErasure, report: ForgetReport) -> None:
    """The caller holds the archive's transaction. If that fails, the choice can be made again."""
    erased = in_ledger.carry_out()
    report.remaining_ledger_content += erased.shared_content
    report.remaining_ledger_records += erased.quoting_records
    if in_ledger.damage and in_ledger.damage not in report.failed:
        report.failed.append(in_ledger.damage)
    plan.carry_out()


def _add_chosen(plan: Plan, in_ledger: LedgerErasure, selection: Selection) -> set[int]:
    """Add all but the secret. Return the archive's Records that were named."""
    evidence = plan.evidence
    if selection.origin is None:
        _add_sessions(plan, _sessions(plan.index, selection), not selection.is_filtered)
    else:
        _add_origin(plan, selection, _origin_named(evidence, selection.origin))
    named = {r for r in selection.records if isinstance(r, int) and r < FIRST_LEDGER_RECORD}
    equals = erasure.with_equals(evidence, named)
    versions, kept_out = other_versions(evidence, sources_of(evidence, equals))
    records = equals | versions | _mentions(plan)
    plan.records |= records
    plan.keep_out(records)
    for session_id, text in kept_out:
        plan.tombstones[OURS, session_id].texts.add(sign_of(text))
    in_ledger.add_named(set(selection.records) - named)
    in_ledger.add_sessions()
    in_ledger.add_published_from(plan.records)
    in_ledger.add_content(selection.content)
    return named


def _sessions(index: IndexReader, selection: Selection) -> list[Session]:
    named = (find_session(index, name) for name in selection.sessions)
    chosen = list({session.session_id: session for session in named}.values())
    if selection.is_filtered:
        where = Conditions()
        where.add("runtime != 'ledger'")  # A signed record goes only if it is named.
        narrow(index, where, None, selection.project, whole_names=True)
        if selection.older_than is not None:
            where.add("last_active_at < ?", moment(selection.older_than))
        chosen = select_sessions(index, str(where), *where.bindings)
    chosen = with_subagents(index, chosen) if selection.subagents else chosen
    among = None if selection.among is None else set(selection.among)
    return [each for each in chosen if among is None or each.session_id in among]


def _add_sessions(plan: Plan, sessions: list[Session], for_good: bool) -> None:
    plan.sessions += sessions
    for session in (each for each in sessions if each.session_id < FIRST_LEDGER_SESSION):
        sources = plan.evidence.sources("session_id = ?", session.session_id)
        plan.sources.update((source.source_id, source) for source in sources)
        if for_good or not sources:  # Of one that damage has taken, no line is known.
            plan.for_good.add(session.session_id)
        else:
            tombstone = tombstone_of(plan.evidence, sources, session.working_directory)
            plan.tombstones[OURS, session.session_id] |= tombstone


def _origin_named(evidence: Evidence, name: str) -> str:
    query = "SELECT origin FROM sources UNION SELECT origin FROM imported_paths"
    known = [origin for (origin,) in evidence.db.execute(query)]
    alike = [name] if name in known else [each for each in known if each.lower() == name.lower()]
    if len(alike) != 1:
        raise InvalidInputError(f"the origin {name!r} is not one of: {', '.join(known) or 'none'}")
    return str(alike[0])


def _add_origin(plan: Plan, selection: Selection, origin: str) -> None:
    """What was imported from it goes unless another holds it. What is ours under its name goes."""
    evidence, imported = plan.evidence, list[Source]()
    held = evidence.sources(origins.held_through(evidence, origin))
    by_session: dict[int | None, list[Source]] = {}
    for source in held:
        by_session.setdefault(source.session_id, []).append(source)
    sessions = _sessions(plan.index, selection)
    for session in sessions:
        if sources := by_session.get(session.session_id):
            tombstone = tombstone_of(evidence, sources, session.working_directory)
            plan.tombstones[origin, session.session_id] |= tombstone
            imported += sources
    if selection.project is None and selection.older_than is None:
        imported += by_session.get(None, [])
        frames = (
            frame
            for source in by_session.get(None, [])
            for frame in erasure.frames_of(evidence, "source_id = ?", source.source_id)
        )
        lines = {f.fingerprint(i) for f in frames for i in range(len(f.sizes)) if i not in f.erased}
        plan.tombstones[origin, None] |= Forgotten(lines)
    forget_origin.add_sources(plan, imported, leaving=origin)
    ours = [
        each for each in sessions if each.origin == origin and each.session_id not in by_session
    ]
    _add_sessions(plan, ours, for_good=False)


def _mentions(plan: Plan) -> set[int]:
    """Lines about the Sessions in files that belong to none, such as a list of titles."""
    frames = [
        frame
        for frame in erasure.frames_of(plan.evidence, "session_id IS NULL AND kind = 'log'")
        if frame.source_id not in plan.sources
    ]
    names = [session.native_id.encode() for session in plan.sessions if frames]
    signs = Signs(sign_of(b'"%b"' % name, anchors=[name[-4:]]) for name in names)
    return records_holding(plan.evidence, signs, frames) if signs else set()
