"""Projecting one Session from the archive, afresh or from where an earlier sync stopped."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tracekeep.compression import compress, decompress
from tracekeep.errors import NotFoundError
from tracekeep.evidence.files import MAX_RECORD_BYTES
from tracekeep.evidence.frames import FINGERPRINT_BYTES
from tracekeep.evidence.store import PRESENT, REPLACED, Evidence, Run, Source
from tracekeep.evidence.tombstones import totals_before_removal
from tracekeep.folder import printable
from tracekeep.index.batch import Batch, Row, SourceRow
from tracekeep.index.lines import (
    ERASED,
    OVERSIZED,
    READER_FAULT,
    Feeder,
    Oddity,
    attempt,
    finish,
    problem_of,
)
from tracekeep.index.session_row import session_row
from tracekeep.model.facts import Header, Usage
from tracekeep.model.ids import id_range, native_id_of
from tracekeep.runtimes.base import ABRIDGED, LOG, OUTPUT, TRACE
from tracekeep.runtimes.reader import Reader
from tracekeep.runtimes.registry import runtimes
from tracekeep.runtimes.timeline import Timeline

DAMAGED = "damaged"
LOST_RECORDS = "the archive has lost some of its Records"
BATCH_BYTES = 4 << 20
_FOLDED_ENTRIES_IN_A_BATCH = 1000
# Most Sessions never change again. One below this size has its state saved only once it has.
_SAVED_FROM_BYTES = 1 << 20


class Task(NamedTuple):
    """A Session's Sources, or one Source that has no Session, and its saved state if any."""

    sources: list[Source]
    # Empty if the Session was indexed and its state not saved.
    saved: bytes | None = None
    # By Source: what was wrong in the part that the saved state has read.
    problems: tuple[tuple[int, str], ...] = ()


class _State(Struct):
    # (source id, generation id, erasures, Records read), in reading order.
    read: list[tuple[int, int, int, int]] = []
    sides: list[tuple[int, int, int, int]] = []
    # Side files that a line referred to before they were captured.
    wanted: set[str] = set()
    next_block_id: int = 0
    reader: msgspec.Raw = msgspec.Raw()


def project(folder: Path, searchable: bool, tasks: list[Task]) -> Iterator[Batch]:
    """The rows for some tasks, in batches of bounded size."""
    with Evidence(folder) as evidence:
        batch = Batch(searchable=searchable)
        for task in tasks:
            projection = _Projection(evidence, task, batch)
            yield from projection.run()
            batch = projection.batch
        yield batch


def source_row(evidence: Evidence, source: Source, problem: str | None = None) -> SourceRow:
    place, runtime = evidence.places(source.source_id)[0], runtimes().get(source.runtime)
    locator = printable(place.path)
    if place.missing == REPLACED:  # Another Source of its origin has the path now.
        locator += f"#{source.source_id}"
    return SourceRow(
        source.source_id, source.session_id, source.runtime, source.kind, locator,
        place.missing != PRESENT, source.records, source.size, source.revision, problem,
        source.origin, runtime.version if runtime else None, str(_extent(source)),
    )  # fmt: skip


def _extent(source: Source) -> tuple[int, int, int, int]:
    return source.source_id, source.generation_id, source.erasures, source.records


def _kinds_to_read(present: set[str]) -> tuple[str, ...]:
    """A Session is read from its fullest kind of evidence."""
    lesser = [kind for kind in (ABRIDGED, OUTPUT) if kind in present]
    return (lesser[0],) if lesser and TRACE not in present else (LOG, TRACE)


@cache
def _reader_decoder(reader: type[Reader]) -> Any:
    return msgspec.msgpack.Decoder(reader)


class _Projection:
    def __init__(self, evidence: Evidence, task: Task, batch: Batch) -> None:
        self.evidence, self.batch = evidence, batch
        first = task.sources[0]
        self.session_id, self.runtime = first.session_id, first.runtime
        self.sources = task.sources
        kinds = _kinds_to_read({source.kind for source in task.sources})
        # What is not read is only listed as Records.
        self.sides = [source for source in task.sources if source.kind not in kinds]
        self.lines = self._in_order([source for source in task.sources if source.kind in kinds])
        self.problems = dict(task.problems)
        self.odd: set[int] = set()
        large = sum(source.size for source in task.sources) >= _SAVED_FROM_BYTES
        if (runtime := runtimes().get(self.runtime)) is None:
            raise NotFoundError(f"no reader of {self.runtime} is installed")
        reader_type = runtime.output_reader() if OUTPUT in kinds else runtime.reader()
        self.saves = (large or task.saved is not None) and not reader_type.folds
        saved = task.saved and msgspec.msgpack.decode(decompress(task.saved), type=_State)
        if saved and self._follows(saved):
            self.state, self.reader = saved, _reader_decoder(reader_type).decode(saved.reader)
        else:
            self.state = _State(next_block_id=id_range(self.session_id or 0)[0])
            self.reader = reader_type(Timeline(self.session_id or 0, first.key or ""))
            batch.cleared_sessions += filter(None, [self.session_id])
            self.problems.clear()
            self._recall_what_was_erased()

    def _recall_what_was_erased(self) -> None:
        self.reader.timeline.header.working_directory = self.evidence.db.execute(
            "SELECT working_directory FROM sessions WHERE session_id = ?", (self.session_id,)
        ).get
        if totals := totals_before_removal(self.evidence, self.session_id):
            self.reader.timeline.header.totals = msgspec.msgpack.decode(
                totals, type=dict[str, Usage]
            )
        query = "SELECT data FROM kept_lineage WHERE session_id = ?"
        if kept := self.evidence.db.execute(query, (self.session_id,)).get:
            began, kin = msgspec.msgpack.decode(kept)
            self.reader.timeline.own_line(began)
            self.reader.timeline.facts.kin.update(kin)

    def _in_order(self, sources: list[Source]) -> list[Source]:
        """Logs, then traces as they began. Content breaks ties, never paths or ids."""
        if len(sources) == 1:
            return sources

        def begun(source: Source) -> tuple[bool, int, int]:
            return source.kind == TRACE, source.started_at or 0, source.records

        tied = len({begun(source) for source in sources}) < len(sources)
        fingerprints = self.evidence.fingerprints
        return sorted(
            sources, key=lambda s: (begun(s), list(fingerprints(s.generation_id)) if tied else [])
        )

    def _follows(self, saved: _State) -> bool:
        """Whether the Sources are what was read before, and only more after that."""
        now, sides = [_extent(source) for source in self.lines], set(map(_extent, self.sides))
        if not saved.read and now:  # Another reader may be needed, and nothing is lost.
            return False
        if saved.read:
            *settled, last = saved.read
            if now[: len(settled)] != settled or len(now) == len(settled):
                return False
            if now[len(settled)][:3] != last[:3]:
                return False
        arrived = any(source.name in saved.wanted for source in self.sides)
        return not arrived and sides.issuperset(saved.sides)

    def run(self) -> Iterator[Batch]:
        done = {extent[0]: extent[3] for extent in (*self.state.read, *self.state.sides)}
        self.batch.cleared_sources += [s.source_id for s in self.sources if s.source_id not in done]
        for source in self.sides:
            if source.source_id not in done:
                for run in self.evidence.runs(source.generation_id):
                    self._add_records(source, run, 0, None, set())
        for position, source in enumerate(self.lines):
            fault = None
            if source.source_id not in done:
                fault = attempt(partial(self.reader.begin_source, source.name, source.kind))
            elif done[source.source_id] == source.records:
                continue
            yield from self._read(source, done.get(source.source_id, 0), self.lines[:position])
            if fault and (runs := self.evidence.runs(source.generation_id)):
                self._note(runs[0].first_record_id, fault)
        for count, oddity in enumerate(finish(self.reader), 1):
            if oddity:
                self._note(self.reader.timeline.record_id, oddity)
            if count % _FOLDED_ENTRIES_IN_A_BATCH == 0:
                yield self._hand_over()
        self._finish()

    def _note(self, record_id: int, oddity: Oddity) -> None:
        """A Record has one status: its first, unless that would hide a fault."""
        if record_id not in self.odd or oddity[0] == READER_FAULT:
            self.odd.add(record_id)
            self.batch.oddities.append((record_id, *oddity))
        if oddity[0] == READER_FAULT:
            held_by = self.evidence.frame(record_id) if record_id else self.sources[0]
            self.problems.setdefault(held_by.source_id, problem_of(self.runtime, oddity[1]))

    def _hand_over(self) -> Batch:
        self._take_facts()
        full, self.batch = self.batch, Batch(searchable=self.batch.searchable)
        return full

    def _read(self, source: Source, start: int, earlier: list[Source]) -> Iterator[Batch]:
        # A line that an earlier file of the Session also has was written twice, and happened once.
        told = {
            fingerprint[:8]
            for other in earlier
            if other.kind == source.kind != OUTPUT  # Two runs print many equal lines.
            for fingerprint in self.evidence.fingerprints(other.generation_id)
        }
        feeder = Feeder(self.reader, self._side_file, in_history=source.kind != LOG)
        for run in self.evidence.runs(source.generation_id, start):
            if self.batch.bytes_read >= BATCH_BYTES:
                yield self._hand_over()
            self._add_records(source, run, max(start - run.position, 0), feeder, told)

    def _add_records(
        self, source: Source, run: Run, skip: int, feeder: Feeder | None, told: set[bytes]
    ) -> None:
        """Add a run's Records from the `skip`th on, and with a `feeder` read them."""
        frame = self.evidence.frame(run.first_record_id)
        first = run.first_record_id - frame.first_record_id + skip
        sizes, fingerprints, holes = frame.sizes, frame.fingerprints, frame.holes
        oversized = feeder is not None and sizes[0] > MAX_RECORD_BYTES
        content = memoryview(b"")
        if feeder is not None and not oversized:
            content = memoryview(self.evidence.content(frame, run.checksum))
        if frame.lost:
            self.problems[source.source_id] = LOST_RECORDS
        records, oddities = self.batch.records, self.batch.oddities
        timeline, source_id = self.reader.timeline, source.source_id
        record_id, position = run.first_record_id + skip, run.position + skip
        start = run.start + sum(sizes[first - skip : first]) + skip
        begin = frame.extents()[first][0] if first else 0
        for index in range(first, first - skip + run.records):
            size = held = sizes[index]
            offset = index * FINGERPRINT_BYTES
            fingerprint = fingerprints[offset : offset + FINGERPRINT_BYTES]
            at = None
            if index in holes:
                oddities.append((record_id, DAMAGED if index in frame.lost else ERASED, None))
                held = 0
            elif oversized:
                oddities.append((record_id, OVERSIZED, None))
            elif feeder is None:
                pass
            elif told and fingerprint[:8] in told:
                at = feeder.time_of(content[begin : begin + size])
            else:
                if oddity := feeder.feed(record_id, content[begin : begin + size]):
                    self._note(record_id, oddity)
                at = timeline.at
            records.append((record_id, source_id, position, start, size, fingerprint, at))
            record_id += 1
            position += 1
            start += size + 1
            begin += held + 1
        self.batch.bytes_read += run.size

    def _side_file(self, name: str) -> tuple[int, bytes] | None:
        matches = [side for side in self.sides if side.name == name and side.records]
        if not matches:
            self.state.wanted.add(name)
            return None
        source = max(matches, key=lambda side: side.size)
        if source.size > MAX_RECORD_BYTES:
            return None
        record_id = self.evidence.runs(source.generation_id)[0].first_record_id
        content = None if self.evidence.frame(record_id).lost else self.evidence.record(record_id)
        self.batch.bytes_read += source.size
        return None if content is None else (record_id, content)

    def _take_facts(self) -> None:
        timeline = self.reader.timeline
        facts = timeline.take()
        if self.session_id is not None:
            if facts.marks and timeline.header.first_time is None:
                timeline.header.first_time = facts.marks[0][3]
            state = self.state
            state.next_block_id = self.batch.add(
                self.session_id, self.runtime, facts, state.next_block_id
            )

    def _finish(self) -> None:
        timeline, batch = self.reader.timeline, self.batch
        timeline.related(timeline.key)
        if timeline.header.forked_from is not None:
            timeline.related(timeline.header.forked_from.key)
        self._take_facts()
        for source in self.sources:
            batch.sources.append(
                source_row(self.evidence, source, self.problems.get(source.source_id))
            )
        if self.session_id is None:
            return
        if timeline.rewinds:
            batch.abandoned.append((self.session_id, timeline.abandoned()))
        batch.sessions.append(self._session_row(timeline.header))
        state = self._saved_state() if self.saves else b""
        batch.states.append((self.session_id, msgspec.msgpack.encode(timeline.header), state))

    def _saved_state(self) -> bytes:
        self.state.read = [_extent(source) for source in self.lines]
        self.state.sides = [_extent(source) for source in self.sides]
        self.reader.timeline.facts.loops.clear()
        self.state.reader = msgspec.Raw(msgspec.msgpack.encode(self.reader))
        return compress(msgspec.msgpack.encode(self.state))

    def _session_row(self, header: Header) -> Row:
        timeline = self.reader.timeline
        identity, rule = header.identity_record_id, header.rule
        if identity is None:  # Only the files' names or places say whose they are.
            held = [source for source in (*self.lines[::-1], *self.sides) if source.records]
            runs = self.evidence.runs(held[0].generation_id) if held else []
            identity, rule = runs[0].first_record_id if runs else None, "path"
        origin = min(self.sources).origin
        return session_row(
            self.runtime, origin, timeline, native_id_of(timeline.key), identity, rule
        )
