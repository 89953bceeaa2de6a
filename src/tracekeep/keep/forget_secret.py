"""Finding a secret wherever the archive and the index hold it."""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from tracekeep.compression import decompress
from tracekeep.database import transaction
from tracekeep.evidence import erasure
from tracekeep.evidence.archive import Archive, now_ms
from tracekeep.evidence.holding import records_holding
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import OURS, Forgotten, Tombstones
from tracekeep.index.store import open_index
from tracekeep.index.writer import IndexWriter
from tracekeep.keep.forget_plan import Plan
from tracekeep.model.ids import FIRST_LEDGER_SESSION, STRIDE, id_range
from tracekeep.query.connection import IndexReader
from tracekeep.secrets.signs import Signs
from tracekeep.sync.workers import Job, Lost, Workers

_FRAMES_IN_A_JOB = 16
_PARALLEL_FROM_BYTES = 32 << 20


def add_holders(plan: Plan, workers: Workers, secret: Signs, since_revision: int) -> set[int]:
    """Add what holds it, of Sources that changed since. Return the Sessions that show it."""
    evidence = plan.evidence
    records = _in_frames(evidence, workers, secret, since_revision)
    showing = set()
    for session_id, witnesses in in_index(plan.index, secret):
        showing.add(session_id)
        # Else its reader put it together, or the index has outlived its Records' bytes.
        if records.isdisjoint(witnesses) and evidence.sources("session_id = ?", session_id):
            plan.records.update(witnesses)
    plan.records |= records
    plan.keep_out(plan.records)
    for generation_id, position, tail in erasure.tails(evidence):
        if secret.is_in(tail):
            plan.tails.add(generation_id)
            query = """SELECT session_id FROM generations JOIN sources USING (source_id)
                WHERE generations.generation_id = ?"""
            session_id = evidence.db.execute(query, (generation_id,)).get
            plan.tombstones[OURS, session_id] |= erasure.tombstone_of_line(tail, position)
    query = "SELECT runtime, native_id, metadata FROM session_metadata WHERE metadata NOT NULL"
    for runtime, native_id, metadata in evidence.db.execute(query):
        if secret.is_in(metadata.encode()):
            plan.metadata[runtime, native_id] = now_ms()
    return showing


def add_tombstone(plan: Plan, secret: Signs, text: str) -> None:
    """Keep it out from now on, and every copy of the Records that hold it."""
    is_known = Signs(Tombstones(plan.evidence.db).everywhere.secrets).knows(text)
    copies = {each for forgotten in plan.tombstones.values() for each in forgotten.fingerprints}
    plan.tombstones[OURS, None] |= Forgotten(copies, secrets=set() if is_known else {*secret.signs})


def in_frames(folder: Path, secret: Signs, first_record_ids: list[int]) -> Iterator[set[int]]:
    with Evidence(folder) as evidence:
        yield records_holding(evidence, secret, map(evidence.frame, first_record_ids))


def _in_frames(evidence: Evidence, workers: Workers, secret: Signs, since: int) -> set[int]:
    folder, found = evidence.path.parent, set[int]()
    if (
        sum(source.size for source in evidence.sources("revision > ?", since))
        >= _PARALLEL_FROM_BYTES
    ):
        workers.start()
    query = "SELECT first_record_id FROM frames JOIN sources USING (source_id) WHERE revision > ?"
    ids = [first for (first,) in evidence.db.execute(query, (since,))]
    jobs = (Job(ids[at : at + _FRAMES_IN_A_JOB]) for at in range(0, len(ids), _FRAMES_IN_A_JOB))
    for job, replies in workers.run(in_frames, (folder, secret), jobs):
        reply, *_ = replies
        found |= next(in_frames(folder, secret, job.tasks)) if isinstance(reply, Lost) else reply
    return found


def in_index(index: IndexReader, secret: Signs) -> Iterator[tuple[int, list[int]]]:
    """For each text that holds it: its Session and its Records. The ledger's are left out."""
    for block_id, data in index.execute(
        "SELECT block_id, data FROM _blocks WHERE block_id < ?", id_range(FIRST_LEDGER_SESSION)[:1]
    ):
        if secret.is_in(block := decompress(data)):
            yield from _in_block(index, secret, block_id, block)
    query = "SELECT session_id, concat_ws(char(10), key, name, working_directory, opening)"
    for session_id, text in index.execute(f"{query} FROM _sessions WHERE runtime != 'ledger'"):
        if secret.is_in(text.encode()):
            yield session_id, []


def _in_block(
    index: IndexReader, secret: Signs, block_id: int, block: bytes
) -> Iterator[tuple[int, list[int]]]:
    session_id, edges, witnesses = block_id // STRIDE, {0, len(block)}, {}
    for start, size, record_ids in index.execute(
        "SELECT text_start, coalesce(text_bytes, 0) + coalesce(detail_bytes, 0),"
        " concat(record_id, witnesses) FROM _items WHERE item_id BETWEEN ? AND ? AND block_id = ?",
        (*id_range(session_id), block_id),
    ):
        edges |= {start, start + size}
        witnesses[start] = list(map(int, record_ids.split(",")))
    for start, end in pairwise(sorted(edges)):
        if secret.is_in(block[start:end]):
            yield session_id, witnesses.get(start, [])


def drop_from_index(archive: Archive, session_ids: set[int]) -> None:
    """Also the rows that it keeps of damaged Sessions, or of ones that the archive has lost."""
    evidence = archive.evidence
    with closing(open_index(evidence.path.parent)) as db, transaction(db):
        writer = IndexWriter(db, evidence)
        for session_id in session_ids:
            for source in (sources := evidence.sources("session_id = ?", session_id)):
                archive.read_again(source.source_id)
            if not sources:
                lost = db.execute(
                    "SELECT source_id FROM _sources WHERE session_id = ?", (session_id,)
                )
                writer.clear_sources([source_id for (source_id,) in lost])
                writer.clear_session(session_id)
        writer.settle()
