"""Projecting the ledger's Traces: a TraceRecord is a Record, a decision cycle a Session."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import islice
from typing import Any

import apsw
import msgspec
from msgspec import Struct

from tracekeep.compression import compress, decompress
from tracekeep.index.batch import Batch, SourceRow
from tracekeep.index.lines import ERASED, READER_FAULT, TOO_DEEP, Oddity, problem_of, read_line
from tracekeep.index.session_row import session_row
from tracekeep.index.writer import IndexWriter
from tracekeep.ledger import LedgerReader, StoredRecord, content_value
from tracekeep.ledger.records.content import SPILLABLE, SPILLED, ref_slots
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION, id_range
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.model.numbers import exact_number
from tracekeep.runtimes.ledger import Ledger
from tracekeep.runtimes.ledger_reader import CycleReader
from tracekeep.runtimes.timeline import Timeline

RUNTIME = "ledger"
_CHUNK_RECORDS = 2000
# A shorter cycle is read again when it grows.
_SAVED_FROM_RECORDS = 50
_EDGE = """INSERT OR IGNORE INTO _trace_edges
SELECT ?1, record_id, ?3 FROM _trace_records WHERE uuid = lower(?2) AND agent_id = ?4"""


class _Cycle(Struct):
    reader: CycleReader
    next_block_id: int
    records: int = 0
    size: int = 0
    problem: str | None = None


class LedgerProjection:
    """The caller holds the index's transaction."""

    def __init__(self, db: apsw.Connection, writer: IndexWriter, ledger: LedgerReader) -> None:
        self.db, self.writer, self.ledger = db, writer, ledger
        self.sessions: set[int] = set()
        # By cycle: the faults of its reader.
        self.problems: dict[str, str] = {}
        # Whether the index held bytes that the ledger no longer does.
        self.dropped_text = False
        # How many cycles it held of a ledger that has since been replaced or put back.
        self.dropped_cycles = 0
        self._batch = Batch()
        self.sequence, mark = db.execute("SELECT sequence, mark FROM _ledger_progress").get
        if self.sequence and ledger.mark(self.sequence) != mark:  # Restored, replaced or deleted.
            self._drop_everything()
        self._apply_erasures()

    def read_again(self) -> None:
        """Project the cycles that another version of the reader read."""
        for agent_id, cycle in self.db.execute(
            "SELECT substr(key, 1, instr(key, '/') - 1), substr(key, instr(key, '/') + 1)"
            " FROM _sources JOIN _sessions USING (session_id)"
            " WHERE _sources.runtime = ? AND reader IS NOT ?",
            (RUNTIME, Ledger.version),
        ).fetchall():
            self._project_again(str(agent_id), str(cycle))
            if len(self._batch.records) >= _CHUNK_RECORDS:
                self._flush()
        self._flush()

    def advance(self) -> bool:
        """Project the next records. Return whether there were any."""
        chunk = list(islice(self.ledger.records(self.sequence), _CHUNK_RECORDS))
        if not chunk:
            return False
        cycles: dict[tuple[str, str], list[StoredRecord]] = {}
        for record in chunk:
            if not record.session_id.startswith(OWN_CYCLES):
                cycles.setdefault((record.agent_id, record.session_id), []).append(record)
        self._add_trace_records(record for record in chunk if not _is_seal(record))
        self.sequence = chunk[-1].sequence
        for records in cycles.values():
            self._extend(records)
        self._flush()
        return True

    def _flush(self) -> None:
        self.writer.apply(self._batch)
        self._batch = Batch()
        progress = (self.sequence, self.ledger.mark(self.sequence))
        self.db.execute("UPDATE _ledger_progress SET sequence = ?, mark = ?", progress)

    def _drop_everything(self) -> None:
        query = "SELECT source_id FROM _sources WHERE source_id >= ?"
        ids = [found for (found,) in self.db.execute(query, (FIRST_LEDGER_SESSION,))]
        self._batch = Batch(cleared_sessions=ids, cleared_sources=ids)
        self.db.execute("DELETE FROM _trace_records; DELETE FROM _trace_edges")
        self.sequence, self.dropped_text, self.dropped_cycles = 0, bool(ids), len(ids)
        self._flush()

    def _apply_erasures(self) -> None:
        erasures = self.ledger.erasures(self.sequence)
        lost = [each.record for each in erasures if each.record.sequence <= self.sequence]
        if not lost:
            return
        self._add_trace_records(lost)
        for record in {(each.agent_id, each.session_id): each for each in lost}.values():
            if not record.session_id.startswith(OWN_CYCLES):
                self._project_again(record.agent_id, record.session_id)
        self.dropped_text = True
        self._flush()

    def _add_trace_records(self, records: Iterable[StoredRecord]) -> None:
        rows, edges = [], []
        for record in records:
            record_id = FIRST_LEDGER_RECORD + record.sequence
            fields = _decode(record.body or b"{}")
            rows.append((
                record_id, record.record_id, record.agent_id, record.agent_name, record.session_id,
                record.position, record.logged_at, fields.get("behavior"),
                fields.get("client_ts_utc"), record.body and record.body.decode(),
            ))  # fmt: skip
            edges += [
                (record_id, each, "upstream", record.agent_id)
                for each in fields.get("upstream_record_id", ())
            ]
            if "parent_record_id" in fields:
                edges.append((record_id, fields["parent_record_id"], "parent", record.agent_id))
        self.db.executemany(f"REPLACE INTO _trace_records VALUES ({','.join('?' * 10)})", rows)
        erased = [row[:1] for row in rows if row[-1] is None]
        self.db.executemany("DELETE FROM _trace_edges WHERE record_id = ?", erased)
        self.db.executemany(_EDGE, edges)

    def _extend(self, records: list[StoredRecord]) -> None:
        first = records[0]
        if first.step == 0:
            self._project(_new_cycle(first), records)
            return
        saved = self.db.execute(
            "SELECT data FROM _sessions JOIN _states USING (session_id)"
            " WHERE key = ? AND runtime = ?",
            (_key(first), RUNTIME),
        ).get
        if saved:
            self._project(msgspec.msgpack.decode(decompress(saved), type=_Cycle), records)
        else:
            self._project_again(first.agent_id, first.session_id)

    def _project_again(self, agent_id: str, cycle_id: str) -> None:
        whole = self.ledger.cycle(agent_id, cycle_id)
        cycle = _new_cycle(whole[0])
        self._batch.cleared_sessions.append(cycle.reader.timeline.session_id)
        self._batch.cleared_sources.append(cycle.reader.timeline.session_id)
        self._project(cycle, [record for record in whole if record.sequence <= self.sequence])

    def _project(self, cycle: _Cycle, records: list[StoredRecord]) -> None:
        batch, timeline = self._batch, cycle.reader.timeline
        session_id = timeline.session_id
        for record in records:
            self._read(cycle, record)
        header = timeline.header
        named = header.rule is not None  # A cycle that is wholly erased is no Session.
        origin = self.writer.evidence.origin
        batch.sources.append(SourceRow(
            session_id, session_id if named else None, RUNTIME, "trace" if named else "log",
            f"ledger:{timeline.key}", False, cycle.records, cycle.size, 0, cycle.problem, origin,
            Ledger.version, None,
        ))  # fmt: skip
        if not named:
            return
        cycle.next_block_id = batch.add(session_id, RUNTIME, timeline.take(), cycle.next_block_id)
        header.name = records[-1].agent_name
        batch.sessions.append(
            session_row(
                RUNTIME, origin, timeline, timeline.key, header.identity_record_id, header.rule
            )
        )
        timeline.facts.loops.clear()
        long = cycle.records >= _SAVED_FROM_RECORDS
        state = compress(msgspec.msgpack.encode(cycle)) if long else b""
        batch.states.append((session_id, msgspec.msgpack.encode(header), state))
        self.sessions.add(session_id)

    def _read(self, cycle: _Cycle, record: StoredRecord) -> None:
        batch, timeline, body = self._batch, cycle.reader.timeline, record.body
        timeline.record_id, timeline.at = FIRST_LEDGER_RECORD + record.sequence, None
        timeline.step += 1
        if body is None:
            batch.oddities.append((timeline.record_id, ERASED, None))
        else:
            fields = _decode(body)
            timeline.at = at = fields["client_ts_utc"]
            timeline.header.last_time = max(at, timeline.header.last_time or 0)
            if oddity := self._feed(cycle.reader, record, fields):
                batch.oddities.append((timeline.record_id, *oddity))
                if oddity[0] == READER_FAULT:
                    cycle.problem = self.problems[timeline.key] = problem_of(RUNTIME, oddity[1])
        fingerprint = bytes(32) if body is None else sha256(body).digest()
        place = (timeline.session_id, record.step, cycle.size, len(body or b""))
        batch.records.append((timeline.record_id, *place, fingerprint, timeline.at))
        cycle.records, cycle.size = cycle.records + 1, cycle.size + len(body or b"") + 1

    def _feed(
        self, reader: CycleReader, record: StoredRecord, fields: dict[str, Any]
    ) -> Oddity | None:
        try:
            return read_line(reader, self._with_content(record, fields), lambda _name: None)
        except RecursionError:
            return TOO_DEEP, None

    def _with_content(self, record: StoredRecord, fields: dict[str, Any]) -> dict[str, Any]:
        """Erased, encrypted and binary content has no text."""
        for holder, key, _ in ref_slots(fields):
            data = self.ledger.content(record.agent_id, holder[key]["sha256"])
            value = None if data is None else content_value(holder[key], data)
            holder[key] = None if isinstance(value, bytes) else value
        for key in SPILLABLE:
            if isinstance(fields.get(key), dict) and fields[key].keys() == {SPILLED}:
                fields[key] = fields[key][SPILLED]
        return fields


_decode = msgspec.json.Decoder(dict[str, Any], float_hook=exact_number).decode


def _is_seal(record: StoredRecord) -> bool:
    return record.session_id == SEALS and record.agent_name.startswith(SEALS)


def _key(record: StoredRecord) -> str:
    return f"{record.agent_id}/{record.session_id}"


def _new_cycle(first: StoredRecord) -> _Cycle:
    session_id = FIRST_LEDGER_SESSION + first.sequence
    return _Cycle(CycleReader(Timeline(session_id, _key(first))), id_range(session_id)[0])
