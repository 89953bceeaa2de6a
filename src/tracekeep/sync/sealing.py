"""Signing what a sync captured into the ledger.

A seal is noted in the archive first and logged afterwards, under an id that the note fixes. A crash
in between therefore leaves only an append to repeat.
"""

from collections.abc import Iterator
from itertools import chain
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
from tracekeep.sync.jobs import in_batches
from tracekeep.sync.report import Effort
from tracekeep.sync.workers import Workers

_FRAMES_IN_A_JOB = 200


def seal(
    evidence: Evidence, workers: Workers, effort: Effort, *, earlier_too: bool = False
) -> None:
    """Seal what is unsealed, and log the journal. A failure costs the archive nothing."""
    folder = evidence.path.parent
    try:
        if leaves := seals.unsealed(evidence, earlier_too=earlier_too):
            leaves = _with_digests(folder, workers, leaves)
            with transaction(evidence.db):
                note_seal(evidence, leaves)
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


def _with_digests(folder: Path, workers: Workers, leaves: list[seals.Leaf]) -> list[seals.Leaf]:
    ids = [leaf.first_record_id for leaf in leaves]
    found = chain.from_iterable(in_batches(workers, digests, (folder,), ids, _FRAMES_IN_A_JOB))
    return [msgspec.structs.replace(leaf, digest=d) for leaf, d in zip(leaves, found, strict=True)]


def note_seal(evidence: Evidence, leaves: list[seals.Leaf]) -> None:
    """The leaves are in the order of their Records. The caller holds the transaction."""
    tree, rows = Frontier(), []
    for leaf in leaves:
        encoded = msgspec.json.encode(leaf)
        tree.push(hashed := leaf_hash(encoded))
        rows.append((leaf.first_record_id, leaf.source_id, hashed, encoded, leaf.content_hash()))
    data = {
        "root": tree.root().hex(),
        "content_digest": seals.digest_of([content_hash for *_, content_hash in rows]),
        "leaves": len(rows),
        "records": sum(each.records for each in leaves),
        "signed_scopes": True,  # So a proof under it cannot pass as an older, unsigned one.
    }
    entry_id = seals.note(evidence, seals.SEAL, data)
    evidence.db.executemany(f"INSERT INTO sealed VALUES (?, {entry_id}, ?, ?, ?, ?)", rows)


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
