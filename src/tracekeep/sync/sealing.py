"""Signing what a sync captured into the ledger.

A seal is noted in the archive first and logged afterwards, under an id that the note fixes. A crash
in between therefore leaves only an append to repeat.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from tracekeep.errors import DamagedError, StoreError, TracekeepError
from tracekeep.evidence import journal, names, seals
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.store import Evidence
from tracekeep.ledger.signing.merkle import Frontier, leaf_hash
from tracekeep.ledger.storage import location
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.sync import ledger_access
from tracekeep.sync.report import Tracker
from tracekeep.sync.workers import Workers

_FRAMES_IN_A_JOB = 200


def seal(
    evidence: Evidence, workers: Workers, tracker: Tracker, *, earlier_too: bool = False
) -> None:
    """Seal what is unsealed, and log the journal. A failure costs the archive nothing."""
    folder = evidence.path.parent
    try:
        if leaves := seals.unsealed(evidence, earlier_too=earlier_too):
            leaves = _with_digests(folder, workers, leaves)
            with evidence.transaction():
                note_seal(evidence, leaves)
        if waiting := journal.unlogged(evidence):
            _log(folder, waiting)
            journal.set_logged(evidence, waiting, logged=True)
    except TracekeepError as error:
        if isinstance(error, DamagedError) and error.path == evidence.path:
            raise
        ledger_access.report(folder, tracker, error, "archived, but not yet sealed: ")


def digests(folder: Path, first_record_ids: list[int]) -> Iterator[list[str]]:
    with Evidence(folder) as evidence, evidence.snapshot():
        found = [seals.digest_of(seals.commitments_of(evidence, each)) for each in first_record_ids]
    yield found


def _with_digests(folder: Path, workers: Workers, leaves: list[seals.Leaf]) -> list[seals.Leaf]:
    ids = [leaf.first_record_id for leaf in leaves]
    found = chain.from_iterable(workers.in_batches(digests, (folder,), ids, _FRAMES_IN_A_JOB))
    return [msgspec.structs.replace(leaf, digest=d) for leaf, d in zip(leaves, found, strict=True)]


def note_seal(evidence: Evidence, leaves: list[seals.Leaf]) -> None:
    """The leaves are in the order of their Records. The caller holds the transaction."""
    tree, by_hash = Frontier(), {leaf_hash(leaf.encode()): leaf for leaf in leaves}
    for hashed in by_hash:
        tree.push(hashed)
    data = {
        "root": tree.root().hex(),
        "content_digest": seals.digest_of([leaf.content_hash() for leaf in leaves]),
        "leaves": len(leaves),
        "records": sum(each.records for each in leaves),
        "signed_scopes": True,  # So a proof under it cannot pass as an older, unsigned one.
    }
    seals.add_seal(evidence, data, by_hash)


def redact_names(archive: Archive) -> None:
    """Take the secrets that the archive's origin has forgotten out of stored paths and names.

    A leaf that names one is sealed again with other names alone, so an altered frame still fails.
    """
    if secrets := archive.theirs.secrets():
        names.redact_columns(archive, secrets)
        if leaves := names.redacted_leaves(archive, secrets):
            for stored, leaf in leaves.items():  # Hashed anew, so an altered leaf still fails too.
                seals.retire_leaf(archive.evidence, leaf.first_record_id, leaf_hash(stored))
            note_seal(archive.evidence, list(leaves.values()))
            archive.request_scrub()


def record_id_of(entry: journal.Entry) -> str:
    """The id of the ledger's record of a journal entry: its nonce, as a UUID of version 4."""
    digits = entry.nonce.hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


def _record(agent: str, entry: journal.Entry) -> dict[str, Any]:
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


def _log(folder: Path, waiting: list[journal.Entry]) -> None:
    from tracekeep.ledger import Ledger

    ledger_access.refuse_if_silent(folder)
    if location.is_attached(folder):  # Its ledger.url may have been copied from another host.
        location.settle_seals_agent(folder, has_sealed=location.has_frozen_file(folder))
    agent = location.seals_agent(folder)
    with Ledger(folder) as ledger:
        for result in ledger.append_many(_record(agent, entry) for entry in waiting):
            if isinstance(result, TracekeepError):
                raise StoreError(str(result)) from result
