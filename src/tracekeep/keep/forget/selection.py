"""Choosing Sessions and Records to forget."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.evidence import erasure
from tracekeep.evidence.archive import now_ms
from tracekeep.evidence.origins import holders_of_session, known_origins
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Tombstone
from tracekeep.keep.forget import origin
from tracekeep.keep.forget.ledger import LedgerErasure
from tracekeep.keep.forget.mentions import mentions, names_of
from tracekeep.keep.forget.plan import Plan, sources_of
from tracekeep.keep.forget.removal import tombstone_of
from tracekeep.keep.forget.versions import other_versions
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION
from tracekeep.query.conditions import Conditions
from tracekeep.query.connection import IndexReader
from tracekeep.query.scope import narrow
from tracekeep.query.sessions import (
    LAST,
    Session,
    find_session,
    select_sessions,
    with_retellings,
    with_subagents,
)
from tracekeep.runtimes.registry import runtimes
from tracekeep.text_hash import hash_text
from tracekeep.when import When, moment

SHORTEST_SECRET = 4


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


def validate(selection: Selection) -> None:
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
        raise InvalidInputError(f"the project {selection.project!r} would match every Session")
    if selection.secret is not None and len(selection.secret.strip()) < SHORTEST_SECRET:
        raise InvalidInputError(
            f"a secret must have at least {SHORTEST_SECRET} characters. Give a shorter one with "
            "the text around it, such as `user:abc@`, or forget its Records with --record."
        )


def add_selection(plan: Plan, in_ledger: LedgerErasure, selection: Selection) -> set[int]:
    """Add all but the secret. Return the archive's Records that were named."""
    evidence, sessions = plan.evidence, _sessions(plan.index, selection)
    if selection.origin is None:
        _add_sessions(plan, sessions, permanent=not selection.is_filtered)
    else:
        _add_origin(plan, sessions, selection, _origin_named(evidence, selection.origin))
    named = {r for r in selection.records if isinstance(r, int) and r < FIRST_LEDGER_RECORD}
    equals = erasure.with_equals(evidence, named)
    plan.add_records(equals | mentions(plan))
    for versions in other_versions(evidence, sources_of(evidence, equals)):
        plan.add_records(versions.record_ids)
        if versions.texts:
            plan.tombstones[OURS, versions.session_id].texts.update(map(hash_text, versions.texts))
    in_ledger.add_named(set(selection.records) - named)
    in_ledger.add_published()
    in_ledger.add_content(selection.content)
    return named


def _sessions(index: IndexReader, selection: Selection) -> list[Session]:
    if selection.is_filtered:
        chosen = _filtered(index, selection.project, selection.older_than)
    else:
        named = (find_session(index, name) for name in selection.sessions)
        chosen = list({session.session_id: session for session in named}.values())
    chosen = with_retellings(index, chosen)
    chosen = (
        with_retellings(index, with_subagents(index, chosen)) if selection.subagents else chosen
    )
    among = None if selection.among is None else set(selection.among)
    return [each for each in chosen if among is None or each.session_id in among]


def _filtered(
    index: IndexReader, project: str | None, older_than: When | None, *conditions: str
) -> list[Session]:
    where = Conditions()
    for condition in ("runtime != 'ledger'", *conditions):  # A signed record goes only if named.
        where.add(condition)
    narrow(index, where, None, project, whole_names=True)
    if older_than is not None:
        where.add("last_active_at < ?", moment(older_than))
    return select_sessions(index, str(where), *where.bindings)


def undecided_sessions(index: IndexReader, selection: Selection) -> list[Session]:
    """Sessions that stay only because they lack the folder or time that a filter asks about."""
    project, age, found = selection.project, selection.older_than, list[Session]()
    no_folder, no_time = "working_directory IS NULL", "last_active_at IS NULL"
    if project is not None:
        found += _filtered(index, None, age, no_folder)
    if age is not None:
        found += _filtered(index, project, None, no_time)
    if project is not None and age is not None:
        found += _filtered(index, None, None, no_folder, no_time)
    going = {each.session_id for each in _sessions(index, selection)} if found else set()
    name = selection.origin and selection.origin.lower()
    return [s for s in found if s.session_id not in going and name in (None, s.origin.lower())]


def _add_sessions(plan: Plan, sessions: list[Session], *, permanent: bool) -> None:
    plan.sessions += sessions
    archived = [each for each in sessions if each.session_id < FIRST_LEDGER_SESSION]
    if permanent and archived:  # A list of prompts may have lines that no sync has seen yet.
        plan.tombstones[OURS, None].texts |= names_of(archived)
    for session in archived:
        sources = plan.evidence.sources_of(session.session_id)
        plan.sources.update((source.source_id, source) for source in sources)
        if permanent or not sources:  # If damage took its Sources, its old lines are unknown.
            tombstone = Tombstone(removed_at=now_ms(), permanent=True)
            plan.unseen |= dict.fromkeys(_other_tellings(session.runtime, sources), tombstone)
        else:
            tombstone = tombstone_of(plan, session, sources)
        plan.tombstones[OURS, session.session_id].update(tombstone)


def _other_tellings(runtime: str, sources: list[Source]) -> set[tuple[str, str]]:
    """Each (runtime, key) under which another runtime may keep the same Session."""
    pairs = ({name, each.retells} for name, each in runtimes().items() if each.retells)
    others = {other for pair in pairs if runtime in pair for other in pair - {runtime}}
    return {(other, source.key) for other in others for source in sources if source.key}


def _origin_named(evidence: Evidence, name: str) -> str:
    known = known_origins(evidence)
    alike = [name] if name in known else [each for each in known if each.lower() == name.lower()]
    if len(alike) != 1:
        raise InvalidInputError(f"the origin {name!r} is not one of: {', '.join(known) or 'none'}")
    return alike[0]


def _add_origin(plan: Plan, sessions: list[Session], selection: Selection, name: str) -> None:
    evidence = plan.evidence

    def was_captured_here(session: Session) -> bool:
        """Also under another host's name, if this archive was restored from its backup."""
        holders = holders_of_session(evidence, session.session_id)
        return session.origin == name and (name == evidence.origin or holders <= {OURS})

    ours = list(filter(was_captured_here, sessions))
    our_ids = {each.session_id for each in ours}
    origin.add_departure(plan, name, [each for each in sessions if each.session_id not in our_ids])
    if selection.project is None and selection.older_than is None:
        origin.add_loose_files(plan, name)
    _add_sessions(plan, ours, permanent=False)
