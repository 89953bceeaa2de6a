"""Proving chosen Items of several Sessions, as one proof after another in one file."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from tracekeep.evidence.store import Evidence
from tracekeep.folder import StrPath
from tracekeep.ledger import Ledger, save_proof
from tracekeep.model.ids import STRIDE, id_range
from tracekeep.proving.audit_files import refuse_if_tampered
from tracekeep.proving.sessions.prover import ProofSummary, SessionProver
from tracekeep.proving.sessions.scope import chosen_items_scope
from tracekeep.query.connection import IndexReader, record_ids
from tracekeep.query.masked.reader import as_masked
from tracekeep.query.sessions import session_with_id

# A call's result is what shows that it succeeded.
_WITH_RESULTS = """SELECT record_id, witnesses FROM main._items WHERE item_id BETWEEN ?1 AND ?2
    AND (item_id IN (SELECT value FROM json_each(?3))
        OR +call_item_id IN (SELECT value FROM json_each(?3)))"""


def prove_items(
    folder: Path, index: IndexReader, item_ids: list[int], to: StrPath | BinaryIO
) -> list[ProofSummary]:
    """Records that hold a secret are withheld if `index` is masked."""
    chosen = {key: [*ids] for key, ids in groupby(sorted(item_ids), lambda n: n // STRIDE)}
    sessions = [session_with_id(index, session_id) for session_id in chosen]
    for session_id in chosen:
        refuse_if_tampered(folder, session_id)
    summaries: list[ProofSummary] = []

    def lines() -> Iterator[bytes]:
        for number, session in enumerate(sessions, 1):
            own = session.session_id
            rows = index.execute(_WITH_RESULTS, (*id_range(own), str(chosen[own])))
            records = {each for row in rows for each in record_ids(*row)}
            scope = chosen_items_scope(number, len(sessions), session.runtime, session.native_id)
            summaries.append(summary := ProofSummary(scope, ledger.key()))
            masker = as_masked(index).record_masker(own) if index.masked else None
            yield from SessionProver(evidence, ledger, summary, masker, ()).proof(session, records)

    with Evidence(folder) as evidence, evidence.snapshot(), Ledger(folder) as ledger:
        if isinstance(to, str | os.PathLike):
            save_proof(lines(), to)
        else:
            to.writelines(lines())
    return summaries
