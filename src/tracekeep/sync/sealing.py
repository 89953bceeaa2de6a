"""Signing what a sync captured into the ledger.

A seal is noted in the archive first and logged afterwards, under an id that the note fixes. A crash
in between therefore leaves only an append to repeat.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tracekeep.database import transaction
from tracekeep.errors import DamagedError, StoreError, TracekeepError
from tracekeep.evidence import seals
from tracekeep.evidence.store import Evidence
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash
from tracekeep.ledger.storage import location
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.sync import ledger_link
from tracekeep.sync.report import Effort
from tracekeep.sync.workers import Job, Lost, Workers

_FRAMES_IN_A_JOB = 200


def seal(
    evidence: Evidence, workers: Workers, effort: Effort, *, earlier_too: bool = False
) -> None:
    """Seal what is unsealed, and log the journal. A failure costs the archive nothing."""
    folder = evidence.path.parent
    try:
        if leaves := seals.unsealed(evidence, earlier_too=earlier_too):
            _note_seal(evidence, leaves, _digests(folder, workers, leaves))
        if waiting := list(seals.entries(evidence, "NOT logged")):
            _log(folder, waiting)
            last = waiting[-1].entry_id
            evidence.db.execute(
                "UPDATE journal SET logged = 1 WHERE NOT logged AND entry_id <= ?", (last,)
            )
    except TracekeepError as error:
        if isinstance(error, DamagedError) and error.path == evidence.path:
            raise
        ledger_link.report(folder, effort, error, "archived, but not yet sealed: ")


def digests(folder: Path, first_record_ids: list[int]) -> Iterator[list[str]]:
    with Evidence(folder) as evidence:
        yield [seals.digest_of(seals.commitments_of(evidence, first)) for first in first_record_ids]


def _digests(folder: Path, workers: Workers, leaves: list[seals.Leaf]) -> list[str]:
    ids = [leaf.first_record_id for leaf in leaves]
    jobs = (Job(ids[at : at + _FRAMES_IN_A_JOB]) for at in range(0, len(ids), _FRAMES_IN_A_JOB))
    found: list[str] = []
    for job, replies in workers.run(digests, (folder,), jobs):
        reply, *_ = replies
        found += next(digests(folder, job.tasks)) if isinstance(reply, Lost) else reply
    return found


def _note_seal(evidence: Evidence, leaves: list[seals.Leaf], found: list[str]) -> None:
    tree, rows = Frontier(), []
    for leaf, digest in zip(leaves, found, strict=True):
        encoded = msgspec.json.encode(msgspec.structs.replace(leaf, digest=digest))
        rows.append((leaf.first_record_id, leaf.source_id, leaf_hash(encoded), encoded))
        tree.push(rows[-1][2])
    data = {
        "root": tree.root().hex(),
        "leaves": len(rows),
        "records": sum(each.records for each in leaves),
        "signed_scopes": True,  # So a proof under it cannot pass as an older, unsigned one.
    }
    with transaction(evidence.db):
        entry_id = seals.note(evidence, seals.SEAL, data)
        evidence.db.executemany(f"INSERT INTO sealed VALUES (?, {entry_id}, ?, ?, ?)", rows)


def record_id_of(entry: seals.Entry) -> str:
    """The id of the ledger's record of a journal entry: its nonce, as a UUID of version 4."""
    digits = entry.nonce.hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


def _record(agent: str, entry: seals.Entry) -> dict[str, Any]:
    return {
        "schema_version": "0.5",
        "agent_id": agent,
        "session_id": SEALS,
        "record_id": record_id_of(entry),
        "client_ts_utc": entry.at,
        "behavior": "Other",
        "executor": "det",
        "label": OWN_CYCLES + entry.kind,
        "data": entry.data,
    }


def _log(folder: Path, waiting: list[seals.Entry]) -> None:
    from tracekeep.ledger import Ledger

    ledger_link.refuse_if_silent(folder)
    if location.is_attached(folder):  # Its ledger.url may have been copied from another host.
        location.settle_seals_agent(folder, has_sealed=location.has_frozen_file(folder))
    agent = location.seals_agent(folder)
    with Ledger(folder) as ledger:
        for result in ledger.append_many(_record(agent, entry) for entry in waiting):
            if isinstance(result, TracekeepError):
                raise StoreError(str(result)) from result
