"""Finding the ledger's record that commits to a Record."""

from pathlib import Path

from msgspec import Struct

from tracekeep.evidence.seals import seal_of
from tracekeep.evidence.store import Evidence
from tracekeep.sync.sealing import record_id_of


class Seal(Struct):
    record_id: str
    at: int


def read_seal(folder: Path, record_id: int) -> Seal | None:
    with Evidence(folder) as evidence:
        entry = seal_of(evidence, record_id)
        return Seal(record_id_of(entry), entry.at) if entry else None
