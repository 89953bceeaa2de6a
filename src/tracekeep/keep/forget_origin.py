"""Planning to erase what is held only through origins that have forgotten it."""

from collections.abc import Iterable
from functools import cache, partial

from tracekeep.evidence import erasure, origins
from tracekeep.evidence.gate import Gate
from tracekeep.evidence.store import Evidence, Source
from tracekeep.evidence.tombstones import OURS, Forgotten, Tombstones
from tracekeep.keep.forget_plan import Plan
from tracekeep.query.sessions import sessions_by_id


def add_sources(plan: Plan, sources: Iterable[Source], leaving: str | None = None) -> None:
    """Of these, what all of its holders have forgotten. The `leaving` one holds them no more."""
    evidence = plan.evidence
    tombstones = cache(partial(Tombstones, evidence.db))
    for source in sources:
        holders = origins.holders_of(evidence, source.source_id)
        gates = [
            Gate(tombstones(holder), source.session_id, source.framing, source.name)
            for holder in holders - {OURS, leaving or OURS}
        ]
        judged = {gate.tombstones.origin: _Judged(evidence, gate, source) for gate in gates}
        staying = {holder: each for holder, each in judged.items() if not each.has_left}
        if not staying and OURS not in holders:
            plan.sources[source.source_id] = source
            continue
        plan.withdrawals.update((source.source_id, h) for h in holders - {OURS, *staying})
        if OURS not in holders:
            records = set.intersection(*(each.records for each in staying.values()))
            plan.records |= records
            plan.tails |= set.intersection(*(each.tails for each in staying.values()))
            for forgotten in erasure.tombstones_of(evidence, records).values():
                for holder in staying:
                    plan.tombstones[holder, source.session_id] |= Forgotten(forgotten.fingerprints)
    emptied = [
        session_id
        for session_id in filter(None, {source.session_id for source in plan.sources.values()})
        if all(s.source_id in plan.sources for s in evidence.sources("session_id = ?", session_id))
    ]
    plan.sessions = list(sessions_by_id(plan.index, emptied).values())


class _Judged:
    """What one holder has forgotten of a Source."""

    def __init__(self, evidence: Evidence, gate: Gate, source: Source) -> None:
        self.records: set[int] = set()
        self.tails: set[int] = set()
        self.has_left = gate.forgotten.for_good
        if self.has_left or not gate.tombstones:
            return
        held = 0
        for frame in erasure.frames_of(evidence, "source_id = ?", source.source_id):
            position = erasure.position_of(evidence, frame)
            self.records.update(gate.doomed(evidence, frame, position, evidence.pieces))
            held += len(frame.sizes) - len(frame.erased)
        self.has_left = bool(gate.forgotten.removed_at) and len(self.records) >= held
        tails = erasure.tails(evidence, "source_id = ?", source.source_id)
        self.tails = {each for each, position, tail in tails if gate.against_tail(tail, position)}


def add_metadata(plan: Plan, other: Evidence, origin: str) -> None:
    """That of the origin's Sessions, if it was erased there or holds one of its secrets."""
    evidence, secrets = plan.evidence, Tombstones(plan.evidence.db, origin).secrets()
    query = "SELECT runtime, native_id, updated_at FROM session_metadata WHERE metadata IS NULL"
    erased = {(runtime, native_id): at for runtime, native_id, at in other.db.execute(query)}
    for runtime, native_id, metadata, _, at in list(
        evidence.db.execute("SELECT * FROM session_metadata WHERE metadata NOT NULL")
    ):
        erased_at = erased.get((runtime, native_id), 0)
        if erased_at > at or (secrets and secrets.is_in(metadata.encode())):
            named = origins.sessions_named(evidence, runtime, native_id)
            if {h for each in named for h in origins.holders_of_session(evidence, each)} == {
                origin
            }:
                plan.metadata[runtime, native_id] = erased_at
