"""Feeding the projector from the ledger: a TraceRecord is a Record, a decision cycle a Session."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import islice
from typing import Any

import msgspec

from tracekeep.index.lines import ERASED, TOO_DEEP, Oddity, read_line
from tracekeep.index.projector import Projector, Record, SavedState, load_state
from tracekeep.index.rows import BatchBuilder, Row, SourceRow
from tracekeep.index.writer import IndexWriter
from tracekeep.ledger import LedgerReader, StoredRecord, content_value
from tracekeep.ledger.records.content import SPILLABLE, SPILLED, ref_slots
from tracekeep.ledger.records.marks import parent_of
from tracekeep.model.facts import NAME
from tracekeep.model.ids import FIRST_LEDGER_RECORD, FIRST_LEDGER_SESSION, LEDGER, cycle_key
from tracekeep.model.names import OWN_CYCLES, SEALS
from tracekeep.model.numbers import exact_number
from tracekeep.runtimes.base import LOG, TRACE
from tracekeep.runtimes.ledger import Ledger
from tracekeep.runtimes.ledger_reader import CycleReader

_CHUNK_RECORDS = 2000
# A shorter cycle is read again when it grows.
_SAVED_FROM_RECORDS = 50
_EDGE = """INSERT OR IGNORE INTO _trace_edges
SELECT ?1, record_id, ?3 FROM _trace_records WHERE uuid = lower(?2) AND agent_id = ?4"""


class _State(SavedState):
    # Also the id of the cycle's one Source.
    session_id: int
    records: int = 0
    size: int = 0
    problem: str | None = None


class LedgerFeed:
    """Follows one snapshot of the ledger. The caller holds the index's transaction."""

    def __init__(self, ledger: LedgerReader, rows: BatchBuilder, writer: IndexWriter) -> None:
        self.ledger, self.rows, self.writer, self.db = ledger, rows, writer, writer.db
        self.sessions: set[int] = set()
        # By cycle: the faults of its reader.
        self.problems: dict[str, str] = {}
        # Whether the index held bytes that the ledger no longer does.
        self.dropped_text = False
        # How many cycles it held of a ledger that has since been replaced or put back.
        self.dropped_cycles = 0
        self.sequence, leaf_hash = self.db.execute(
            "SELECT sequence, leaf_hash FROM _ledger_progress"
        ).get
        if self.sequence and ledger.leaf_hash_at(self.sequence) != leaf_hash:
            self._drop_everything()  # It is another ledger.
        self._apply_erasures()

    def read_again(self) -> None:
        """Project the cycles that another version of the reader read."""
        for agent_id, cycle in self.db.execute(
            "SELECT substr(key, 1, instr(key, '/') - 1), substr(key, instr(key, '/') + 1)"
            " FROM _sources JOIN _sessions USING (session_id)"
            " WHERE _sources.runtime = ? AND reader IS NOT ?",
            (LEDGER, Ledger.version),
        ).fetchall():
            self._project_again(str(agent_id), str(cycle))
            if len(self.rows.batch.records) >= _CHUNK_RECORDS:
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
        self.writer.apply(self.rows.take())
        progress = (self.sequence, self.ledger.leaf_hash_at(self.sequence))
        self.db.execute("UPDATE _ledger_progress SET sequence = ?, leaf_hash = ?", progress)

    def _drop_everything(self) -> None:
        query = "SELECT source_id FROM _sources WHERE source_id >= ?"
        ids = [found for (found,) in self.db.execute(query, (FIRST_LEDGER_SESSION,))]
        self.rows.batch.cleared_sessions += ids
        self.rows.batch.cleared_sources += ids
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
        rows, erased, edges = list[Row](), list[int](), list[Row]()
        for record in records:
            record_id, body = FIRST_LEDGER_RECORD + record.sequence, record.body
            fields = _decode(body or b"{}")
            ids = record_id, record.record_id, record.agent_id, record.agent_name, record.session_id
            stated = fields.get("behavior"), fields.get("client_ts_utc"), body and body.decode()
            rows.append((*ids, record.position, record.logged_at, *stated))
            if body is None:
                erased.append(record_id)
            edges += [
                (record_id, each, "upstream", record.agent_id)
                for each in fields.get("upstream_record_id", ())
            ]
            if parent := parent_of(fields):
                edges.append((record_id, parent, "parent", record.agent_id))
        self.db.executemany(f"REPLACE INTO _trace_records VALUES ({','.join('?' * 10)})", rows)
        self.db.executemany("DELETE FROM _trace_edges WHERE record_id = ?", zip(erased))
        self.db.executemany(_EDGE, edges)

    def _extend(self, records: list[StoredRecord]) -> None:
        first = records[0]
        if first.step == 0:
            self._project(_State(FIRST_LEDGER_SESSION + first.sequence), records)
            return
        saved = self.db.execute(
            "SELECT data FROM _sessions JOIN _states USING (session_id)"
            " WHERE key = ? AND runtime = ?",
            (cycle_key(first.agent_id, first.session_id), LEDGER),
        ).get
        if saved:
            self._project(load_state(saved, _State), records)
        else:
            self._project_again(first.agent_id, first.session_id)

    def _project_again(self, agent_id: str, cycle_id: str) -> None:
        whole = self.ledger.cycle(agent_id, cycle_id)
        state = _State(FIRST_LEDGER_SESSION + whole[0].sequence)
        self.rows.batch.cleared_sessions.append(state.session_id)
        self.rows.batch.cleared_sources.append(state.session_id)
        self._project(state, [record for record in whole if record.sequence <= self.sequence])

    def _project(self, state: _State, records: list[StoredRecord]) -> None:
        session_id, key = state.session_id, cycle_key(records[0].agent_id, records[0].session_id)
        projector = Projector(self.rows, LEDGER, CycleReader, session_id, key, state)
        for stored in records:
            record_id, size = FIRST_LEDGER_RECORD + stored.sequence, len(stored.body or b"")
            fingerprint = bytes(32) if stored.body is None else sha256(stored.body).digest()
            record = Record(record_id, session_id, stored.step, state.size, size, fingerprint)
            projector.add(record, self._read(projector, record, stored))
            state.records, state.size = state.records + 1, state.size + size + 1
        if problem := projector.problems.get(session_id):
            state.problem = self.problems[key] = problem
        header, origin = projector.timeline.header, self.writer.evidence.origin
        is_session = header.rule is not None  # A cycle that is wholly erased is none.
        source = SourceRow(
            source_id=session_id,
            session_id=session_id if is_session else None,
            runtime=LEDGER,
            kind=TRACE if is_session else LOG,
            locator=f"{LEDGER}:{key}",
            missing=False,
            records=state.records,
            size=state.size,
            revision=0,
            problem=state.problem,
            origin=origin,
            reader=Ledger.version,
        )
        self.rows.batch.sources.append(source)
        if is_session:
            projector.finish(key, origin, save=state.records >= _SAVED_FROM_RECORDS)
            self.sessions.add(session_id)

    def _read(self, projector: Projector, record: Record, stored: StoredRecord) -> Oddity | None:
        if stored.body is None:
            return ERASED, None
        timeline, fields = projector.timeline, _decode(stored.body)
        timeline.record_id, timeline.step = record.record_id, timeline.step + 1
        record.occurred_at = timeline.at = fields["client_ts_utc"]
        timeline.header.last_time = max(fields["client_ts_utc"], timeline.header.last_time or 0)
        timeline.state(NAME, stored.agent_name)
        try:
            return read_line(projector.reader, self._with_content(stored, fields), lambda _: None)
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
