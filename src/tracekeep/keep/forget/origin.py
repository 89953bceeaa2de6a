"""Planning to erase imported history: what its origin has forgotten, or all of an origin's."""

from collections.abc import Iterable
from functools import cache, partial

from tracekeep.evidence import origins
from tracekeep.evidence.metadata import all_metadata
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Tombstones
from tracekeep.keep.forget.plan import Plan
from tracekeep.keep.forget.removal import tombstone_of
from tracekeep.query.sessions import Session, sessions_by_id


def add_departure(plan: Plan, origin: str, sessions: list[Session]) -> None:
    """Plan to erase what came from the origin in these Sessions, unless another holds it too."""
    leaving: dict[Source, str] = {}
    for session in sessions:
        by_holder: dict[str, list[Source]] = {}
        for source in plan.evidence.sources_of(session.session_id):
            if holder := _holder_for(plan.evidence, source, origin):
                leaving[source] = holder
                by_holder.setdefault(holder, []).append(source)
            elif source.origin == origin:
                plan.shared_sessions.add(session.session_id)
        for holder, sources in by_holder.items():
            plan.tombstones[holder, session.session_id].update(tombstone_of(plan, session, sources))
    add_forgotten(plan, leaving, leaving)


def _holder_for(evidence: Evidence, source: Source, origin: str) -> str | None:
    """The origin itself, or else the only one that can have passed the Source on from it."""
    holders = origins.holders_of(evidence, source.source_id) - {OURS}
    if origin in holders:
        return origin
    return holders.pop() if source.origin == origin and len(holders) == 1 else None


def add_loose_files(plan: Plan, origin: str) -> None:
    """Plan to erase the origin's Sources that have no Session."""
    sources = [
        each for each in origins.sources_held_by(plan.evidence, origin) if each.session_id is None
    ]
    for frame in plan.evidence.frames(sources):
        plan.tombstones[origin, None].fingerprints.update(map(frame.fingerprint, frame.unerased))
    add_forgotten(plan, sources, dict.fromkeys(sources, origin))


def add_forgotten(plan: Plan, sources: Iterable[Source], leaving: dict[Source, str]) -> None:
    """Plan to erase what all holders have forgotten. One that is `leaving` a Source forgets it."""
    evidence, session_ids = plan.evidence, set()
    tombstones_of = cache(partial(Tombstones, evidence))
    for source in sources:
        found = origins.ForgottenByHolders(evidence, source, tombstones_of, leaving.get(source))
        if found.is_all:
            plan.sources[source.source_id] = source
            session_ids.add(source.session_id)
            continue
        plan.withdrawals.update((source.source_id, origin) for origin in found.withdrawn)
        if found.withdrawn:
            plan.shared_sessions.add(source.session_id)
        plan.records |= found.records
        plan.shared_records |= found.shared_records
        plan.tails |= found.tails
        for origin, tombstone in found.tombstones.items():
            plan.tombstones[origin, source.session_id].update(tombstone)
    emptied = {
        session_id
        for session_id in filter(None, session_ids)
        if all(s.source_id in plan.sources for s in evidence.sources_of(session_id))
    }
    plan.sessions += sessions_by_id(plan.index, emptied).values()
    plan.shared_sessions |= session_ids - emptied


def add_metadata(plan: Plan, other: Evidence, origin: str) -> None:
    """Plan to erase its Sessions' metadata that the origin erased, or that holds its secrets."""
    evidence, theirs = plan.evidence, Tombstones(plan.evidence, origin)
    erased = {(m.runtime, m.native_id): m.updated_at for m in all_metadata(other, deleted=True)}
    for each in all_metadata(evidence):
        erased_at = erased.get(key := (each.runtime, each.native_id)) or 0
        holds_secret = theirs.holds_secret((each.metadata or "").encode())
        if erased_at > (each.updated_at or 0) or holds_secret:
            named = origins.sessions_named(evidence, *key)
            if {h for one in named for h in origins.holders_of_session(evidence, one)} == {origin}:
                plan.metadata[key] = erased_at
