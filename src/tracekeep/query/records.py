"""One Record, straight from the archive, and the seal that commits to it."""

from hashlib import sha256
from pathlib import Path

import apsw
from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.evidence.store import PRESENT, Evidence
from tracekeep.folder import printable
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION, STRIDE, native_id_of


class Record(Struct):
    record_id: int
    source_id: int
    runtime: str
    session: str | None
    locator: str
    missing: bool
    # The latest generation of the file that has it, and where.
    generation: int
    position: int
    start: int
    fingerprint: str
    # Checked against the fingerprint.
    content: bytes


class Seal(Struct):
    record_id: str
    at: int


def find_record(index: apsw.Connection, name: int | str) -> int:
    """A Record's number, given that or the start of its id in the ledger."""
    if isinstance(name, int):
        return name
    query = """SELECT record_id FROM _trace_records
        WHERE uuid >= ?1 AND uuid < ?1 || 'g' AND length(?1) >= 6 LIMIT 5"""
    found: list[int] = [each for (each,) in index.execute(query, (printable(name).lower(),))]
    if len(found) > 1:
        raise InvalidInputError(f"{name!r} fits several records; give one of the numbers {found}")
    if not found:
        raise NotFoundError(f"{name!r} is no Record's number, nor the id of an indexed record")
    return found[0]


def items_of(index: apsw.Connection, record_id: int, limit: int) -> list[tuple[int, str]]:
    """The id and role of the Items whose first Record it is."""
    rows = index.execute(
        f"""SELECT item_id, role FROM _records AS r JOIN _sources AS s USING (source_id)
        CROSS JOIN _items AS i ON item_id BETWEEN s.session_id * {STRIDE}
            AND (s.session_id + 1) * {STRIDE} - 1 AND i.record_id = r.record_id
        WHERE r.record_id = ? LIMIT ?""",
        (record_id, limit),
    )
    return [(item_id, role) for item_id, role in rows]


def logged_as(index: apsw.Connection, record_id: int) -> Seal | None:
    """A TraceRecord's id in the ledger, and when it was logged."""
    query = "SELECT uuid, logged_at FROM _trace_records WHERE record_id = ?"
    found = index.execute(query, (record_id,)).get
    return Seal(*found) if found else None


def read_record(folder: Path, record_id: int) -> Record:
    if not 0 < record_id < 2**63:
        raise NotFoundError(f"there is no Record {record_id}")
    if record_id > FIRST_LEDGER_RECORD:
        return _ledger_record(folder, record_id)
    with Evidence(folder) as evidence, evidence.snapshot():
        content = evidence.record(record_id)
        if content is None:
            raise NotFoundError(f"Record {record_id} was forgotten")
        frame = evidence.frame(record_id)
        index, source = record_id - frame.first_record_id, evidence.source(frame.source_id)
        place, location = evidence.places(source.source_id)[0], evidence.locate(frame, index)
    session, fingerprint = source.key and native_id_of(source.key), frame.fingerprint(index).hex()
    file = source.source_id, source.runtime, session, printable(place.path)
    return Record(record_id, *file, place.missing != PRESENT, *location, fingerprint, content)


def _ledger_record(folder: Path, record_id: int) -> Record:
    """A TraceRecord, checked against the commitment in its signed log."""
    from tracekeep.ledger import Ledger, LedgerReader, open_proof

    with LedgerReader(folder) as reader:
        stored = next(reader.records(record_id - FIRST_LEDGER_RECORD - 1), None)
        if stored is None or stored.body is None:
            raise NotFoundError(
                f"Record {record_id} " + ("was forgotten" if stored else "does not exist")
            )
        cycle = reader.cycle(stored.agent_id, stored.session_id)
    with Ledger(folder) as ledger:
        proof = ledger.proof(stored.record_id, content=False, reveal_secrets=True)
        open_proof(proof, ledger.keys(), partial=True)
    session = f"{stored.agent_id}/{stored.session_id}"
    start = sum(len(each.body or b"") + 1 for each in cycle[: stored.step])
    file = FIRST_LEDGER_SESSION + cycle[0].sequence, "ledger", session, f"ledger:{session}"
    fingerprint = sha256(stored.body).hexdigest()
    return Record(record_id, *file, False, 1, stored.step, start, fingerprint, stored.body)


def read_seal(folder: Path, record_id: int) -> Seal | None:
    from tracekeep.evidence.seals import seal_of
    from tracekeep.sync.sealing import record_id_of

    with Evidence(folder) as evidence:
        entry = seal_of(evidence, record_id)
        return Seal(record_id_of(entry), entry.at) if entry else None
