"""The first lines of a proof of raw Records: what it is of, and which of that was forgotten."""

import logging
from collections.abc import Iterator
from contextlib import closing

from tracekeep.evidence import seals
from tracekeep.evidence.store import Evidence
from tracekeep.ledger import Ledger, Log
from tracekeep.ledger.proofs.lines import Line
from tracekeep.proving import session_lines as lines
from tracekeep.proving.session_scope import Runs
from tracekeep.sync.sealing import record_id_of


def opening(
    evidence: Evidence, ledger: Ledger, header: lines.Header, record_ids: set[int]
) -> Iterator[Line]:
    runs = Runs()
    for record_id in sorted(record_ids):
        runs.add(record_id)
    with closing(Log.open(evidence.path.parent)) as log, log.store.reading() as view:
        if signature := log.vouch(view, header.statement(runs)):
            header.records, header.signature = list(runs), signature
        else:
            logging.getLogger("tracekeep.ledger").warning(
                "The log's key is not at hand to sign the proof's scope, so it may verify only "
                "with --partial."
            )
    yield header
    for note in seals.entries(evidence, "logged AND kind = ?", seals.FORGOTTEN):
        if not record_ids.isdisjoint(note.data.get("record_ids", ())):
            proof = ledger.proof(record_id_of(note), reveal_secrets=True)
            yield lines.Forgotten(b"".join(proof).decode())
