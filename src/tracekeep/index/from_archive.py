"""Feeding the projector from the archive: a Session's Sources, whole or from where a sync ended."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

import msgspec

from tracekeep.errors import NotFoundError
from tracekeep.evidence.files import LINES, MAX_RECORD_BYTES
from tracekeep.evidence.frames import FINGERPRINT_BYTES
from tracekeep.evidence.generations import records_of
from tracekeep.evidence.store import Evidence, Presence, Run, Source
from tracekeep.evidence.tombstones import kept_facts, totals_before_removal
from tracekeep.folder import printable
from tracekeep.index import side_files
from tracekeep.index.differences import Differences, Hashes
from tracekeep.index.lines import (
    DAMAGED,
    ERASED,
    OTHER_SESSION,
    OVERSIZED,
    Feeder,
    Oddity,
    attempt,
    finish,
)
from tracekeep.index.projector import Projector, SavedState, load_state
from tracekeep.index.rows import Batch, BatchBuilder, SourceRow
from tracekeep.index.strangers import TWO_SESSIONS, Strangers, openings
from tracekeep.model.facts import Usage
from tracekeep.model.ids import native_id_of
from tracekeep.pricing.prices import StoredRates
from tracekeep.runtimes.base import ABRIDGED, LOG, OUTPUT, TRACE
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.faults import RuntimeFaultError
from tracekeep.runtimes.registry import runtimes
from tracekeep.runtimes.timeline import UNCITED

LOST_RECORDS = "the archive has lost some of its Records"
BATCH_BYTES = 4 << 20
# Most Sessions never change again. One below this size has its state saved only once it has.
_SAVED_FROM_BYTES = 1 << 20


class Task(NamedTuple):
    """A Session's Sources, or one Source that has no Session, and its saved state if any."""

    sources: list[Source]
    # Empty if the Session was indexed and its state not saved.
    saved: bytes | None = None
    # By source id: what was wrong in the part that the saved state has read.
    problems: tuple[tuple[int, str], ...] = ()


class _Extent(NamedTuple):
    """Which state of a Source's bytes was read."""

    source_id: int
    generation_id: int
    erasures: int
    records: int


class _State(SavedState, msgspec.Struct):
    # In reading order.
    read: list[_Extent] = []
    sides: list[_Extent] = []
    # The side files that a line referred to, whether or not they were captured.
    wanted: set[str] = set()
    # Of the Source that was read last.
    strangers: Strangers = msgspec.field(default_factory=Strangers)
    # The names of the project folders that the Sources were in.
    folders: list[str] = []
    # In place of the reader, if that `folds`.
    written: Hashes | None = None


def project(
    folder: Path, rates: list[StoredRates], searchable: bool, tasks: list[Task]
) -> Iterator[Batch]:
    """A worker's job: the rows for some tasks, in batches of bounded size."""
    rows = BatchBuilder(rates, searchable=searchable)
    with Evidence(folder) as evidence, evidence.snapshot():
        for task in tasks:
            yield from _ArchivedSession(evidence, task, rows).project()
        yield rows.take()


def source_row(evidence: Evidence, source: Source, problem: str | None = None) -> SourceRow:
    place, runtime = evidence.places(source.source_id)[0], runtimes().get(source.runtime)
    locator = printable(place.path)
    if place.missing is Presence.REPLACED:  # Another Source of its origin has the path now.
        locator += f"#{source.source_id}"
    return SourceRow(
        source.source_id,
        source.session_id,
        source.runtime,
        source.kind,
        locator,
        missing=place.missing is not Presence.PRESENT,
        records=source.records,
        size=source.size,
        problem=problem,
        origin=source.origin,
        reader=runtime.version if runtime else None,
        revision=source.revision,
        extent=str(tuple(_extent(source))),
    )


def _extent(source: Source) -> _Extent:
    return _Extent(source.source_id, source.generation_id, source.erasures, source.records)


def _kinds_to_read(present: set[str]) -> tuple[str, ...]:
    """A Session is read from its fullest kind of evidence."""
    lesser = [kind for kind in (ABRIDGED, OUTPUT) if kind in present]
    return (lesser[0],) if lesser and TRACE not in present else (LOG, TRACE)


def _folders_holding(evidence: Evidence, sources: list[Source], name: str) -> list[str]:
    """The folders whose file of this name has the Sources, first those where it still is."""
    places = (place for source in sources for place in evidence.places(source.source_id))
    found = sorted((at.missing, *at.path.rpartition(f"{name}#")[:2]) for at in places)
    return [printable(path[:-1] or path) for _, path, _ in found if path.endswith(("/", "\\"))]


class _ArchivedSession:
    def __init__(self, evidence: Evidence, task: Task, rows: BatchBuilder) -> None:
        self.evidence, self.rows, self.sources = evidence, rows, task.sources
        first = task.sources[0]
        self.session_id = first.session_id
        if (runtime := runtimes().get(first.runtime)) is None:
            raise NotFoundError(f"no reader of {first.runtime} is installed")
        self.runtime = runtime
        self.folders = side_files.project_folders(evidence, runtime, task.sources)
        self.folder_names = sorted({folder.name for folder in self.folders.values()})
        kinds = _kinds_to_read({source.kind for source in task.sources})
        # What is not read is only listed as Records.
        self.sides = [source for source in task.sources if source.kind not in kinds]
        self.lines = self._in_order([source for source in task.sources if source.kind in kinds])
        if runtime.project_file:  # Lines of text repeat by chance, so only the fullest is read.
            self.sides, self.lines = self.sides + self.lines[:-1], self.lines[-1:]
            self.folder_names = _folders_holding(evidence, task.sources, runtime.project_file)
        reader = runtime.output_reader() if OUTPUT in kinds else runtime.reader()
        large = sum(source.size for source in task.sources) >= _SAVED_FROM_BYTES
        self.saves = large or task.saved is not None
        saved = load_state(task.saved, _State) if task.saved else None
        goes_on = saved and not (saved.written or reader.folds) and self._only_grew(saved)
        self.state = saved if saved and goes_on else _State()
        self.differences = None
        if reader.folds and self.session_id is not None:
            self.differences = Differences(rows, first.runtime, saved.written if saved else None)
            self.state.written = self.differences.hashes
        self.projector = Projector(
            rows, first.runtime, reader, self.session_id, first.key or "", self.state
        )
        # By kind: the fingerprints of the first so many of `lines`.
        self._seen, self._seen_sources = defaultdict[str, set[bytes]](set), 0
        self.state.folders = self.projector.timeline.project_folders = self.folder_names
        if self.state is saved:
            self.projector.problems.update(task.problems)
        elif self.session_id is not None:
            if self.differences is None:
                rows.batch.cleared_sessions.append(self.session_id)
            self._restore_kept_facts(self.session_id)

    def _restore_kept_facts(self, session_id: int) -> None:
        """Start from the facts that the archive kept when their Records were erased."""
        timeline = self.projector.timeline
        directory, lineage = kept_facts(self.evidence, session_id)
        timeline.header.working_directory = directory
        if totals := totals_before_removal(self.evidence, session_id):
            timeline.header.totals = msgspec.msgpack.decode(totals, type=dict[str, Usage])
        if lineage:
            began, family_keys = msgspec.msgpack.decode(lineage)
            timeline.own_line(began)
            timeline.facts.family_keys.update(family_keys)

    def _in_order(self, sources: list[Source]) -> list[Source]:
        """Logs, then traces as they began. Content breaks ties, never paths or ids."""
        if len(sources) == 1:
            return sources

        def begun(source: Source) -> tuple[bool, int, int]:
            started_at = source.started_at or self._superseded_at(source)
            return source.kind == TRACE, started_at, source.records

        tied = len({begun(source) for source in sources}) < len(sources)
        fingerprints = self.evidence.fingerprints
        return sorted(
            sources, key=lambda s: (begun(s), list(fingerprints(s.generation_id)) if tied else [])
        )

    def _superseded_at(self, source: Source) -> int:
        """When it took another file's place. Release 0.1.0 archived such a file undated."""
        runtime = runtimes().get(source.runtime)
        if runtime is None or (source.kind, source.framing) != (TRACE, LINES):
            return 0
        _, record = next(records_of(self.evidence, source.generation_id, partial=True), (b"", b""))
        with suppress(RuntimeFaultError):
            for line in objects_in(record or b""):
                if (claim := runtime.claim_line(line, PurePath(source.name))) and claim.supersedes:
                    return claim.started_at or 0
        return 0

    def _only_grew(self, saved: _State) -> bool:
        """Whether the Sources are what was read before, and only more after that."""
        now = [_extent(source) for source in self.lines]
        if saved.folders != self.folder_names:
            return False
        if not saved.read and now:  # Another reader may be needed, and nothing is lost.
            return False
        if saved.read:
            *whole, last = saved.read
            if now[: len(whole)] != whole or len(now) == len(whole):
                return False
            if now[len(whole)]._replace(records=last.records) != last:
                return False
        before, present = set(saved.sides), {source.source_id for source in self.sides}
        if any(each.name in saved.wanted and _extent(each) not in before for each in self.sides):
            return False
        erasures = {each.source_id: each.erasures for each in before}
        if any(erasures.get(each.source_id, each.erasures) != each.erasures for each in self.sides):
            return False
        return present.issuperset(each.source_id for each in before)

    def project(self) -> Iterator[Batch]:
        """Add the Session's rows, and yield each batch that they fill."""
        projector, evidence = self.projector, self.evidence
        unchanged = set(self.state.sides).intersection(map(_extent, self.sides))
        done = {each.source_id: each.records for each in (*self.state.read, *unchanged)}
        if self.differences:
            self.differences.begin_sources([source.source_id for source in self.sources])
        else:
            new = [source.source_id for source in self.sources if source.source_id not in done]
            self.rows.batch.cleared_sources += new
        for source in self.sides:
            if source.source_id not in done:
                for run in evidence.runs(source.generation_id):
                    self._add_records(source, run, 0, None, set())
        self._read_beside()
        for position, source in enumerate(self.lines):
            fault = None
            if source.source_id not in done:
                self.state.strangers = Strangers()
                fault = attempt(partial(projector.reader.begin_source, source.name, source.kind))
            elif done[source.source_id] == source.records:
                continue
            yield from self._read(
                source, done.get(source.source_id, 0), self._seen_before(position)
            )
            if fault and (runs := evidence.runs(source.generation_id)):
                projector.set_status(runs[0].first_record_id, source.source_id, fault)
        self._read_beside()
        for source in self.sources:
            self._add_statements(source)
        last_record_id = projector.timeline.record_id
        if projector.reader.folds:  # It must say which Record each of its Items comes from.
            projector.timeline.record_id = UNCITED
        for oddity in finish(projector.reader):
            if oddity:
                cited = projector.timeline.record_id
                record_id = last_record_id if cited == UNCITED else cited
                held_by = evidence.frame(record_id) if record_id else self.sources[0]
                projector.set_status(record_id, held_by.source_id, oddity)
        if self.differences:
            self.differences.end_sources({each.source_id: each.records for each in self.sources})
            yield from self.differences.add(projector.timeline, BATCH_BYTES)
        self._finish()

    def _read_beside(self) -> None:
        fault = attempt(partial(self.projector.reader.read_beside, self._latest_side_file))
        if fault and self.sides and (runs := self.evidence.runs(self.sides[0].generation_id)):
            self.projector.set_status(runs[0].first_record_id, self.sides[0].source_id, fault)

    def _add_statements(self, source: Source) -> None:
        """Replace what the Source states, if it is a side file that the runtime can read."""
        if read := self.runtime.side_reader(source.name):
            rows = side_files.statements(self.evidence, self.runtime, source, read)
            self.rows.batch.restated_sources.append(source.source_id)
            if fault := attempt(lambda: self.rows.batch.statements.extend(rows)):
                first = self.evidence.runs(source.generation_id)[0].first_record_id
                self.projector.set_status(first, source.source_id, fault)

    def _seen_before(self, position: int) -> set[bytes]:
        """A line that an earlier file of the Session has was written twice, and happened once."""
        for other in self.lines[self._seen_sources : position]:
            if other.kind != OUTPUT:  # Printed output repeats lines by chance.
                fingerprints = self.evidence.fingerprints(other.generation_id)
                self._seen[other.kind].update(each[:8] for each in fingerprints)
        self._seen_sources = position
        return self._seen[self.lines[position].kind]

    def _read(self, source: Source, start: int, seen: set[bytes]) -> Iterator[Batch]:
        feeder = Feeder(self.projector.reader, self._side_file, in_history=source.kind != LOG)
        for run in self.evidence.runs(source.generation_id, start):
            if self.rows.batch.bytes_read >= BATCH_BYTES:
                if self.differences is None:
                    self.projector.flush()
                yield self.rows.take()
            self._add_records(source, run, max(start - run.position, 0), feeder, seen)

    def _add_records(
        self, source: Source, run: Run, skip: int, feeder: Feeder | None, seen: set[bytes]
    ) -> None:
        """Add the Records from the `skip`th on. With a `feeder`, read those not `seen` before."""
        frame, indexes = self.evidence.run_frame(run)
        first = indexes.start + skip
        sizes, fingerprints, holes = frame.sizes, frame.fingerprints, frame.holes
        oversized = feeder is not None and sizes[0] > MAX_RECORD_BYTES
        content, marks, strangers = memoryview(b""), [], self.state.strangers
        if feeder is not None and not oversized:
            data = self.evidence.content(frame, run.checksum)
            content = memoryview(data)
            if source.key is not None and (source.kind, source.framing) == (TRACE, LINES):
                marks = openings(self.runtime, data)
        records, timeline, source_id = (
            self.rows.batch.records,
            self.projector.timeline,
            source.source_id,
        )
        if frame.lost:
            self.projector.problems[source_id] = LOST_RECORDS
        record_id, position = run.first_record_id + skip, run.position + skip
        start = run.start + sum(sizes[first - skip : first]) + skip
        begin = frame.extents()[first][0] if first else 0
        for index in indexes[skip:]:
            size = held = sizes[index]
            offset = index * FINGERPRINT_BYTES
            fingerprint = fingerprints[offset : offset + FINGERPRINT_BYTES]
            oddity: Oddity | None = None
            at, may_open = None, False
            while marks and marks[-1] < begin + (0 if index in holes else size):
                may_open = marks.pop() >= begin
            if index in holes:
                oddity, held = (DAMAGED if index in frame.lost else ERASED, None), 0
            elif oversized:
                oddity = OVERSIZED, None
            elif feeder is None:
                pass
            elif (may_open or strangers.has_appeared) and strangers.wrote(
                self.runtime, timeline.key, bytes(content[begin : begin + size]), position
            ):
                oddity = OTHER_SESSION, None
                problem = TWO_SESSIONS.format(line=position + 1)
                self.projector.problems.setdefault(source_id, problem)
            elif seen and fingerprint[:8] in seen:
                at = feeder.time_of(content[begin : begin + size])
            else:
                oddity, at = feeder.feed(record_id, content[begin : begin + size]), timeline.at
            # A plain tuple in place of a `Record`: this runs for every line.
            records.append((record_id, source_id, position, start, size, fingerprint, at))
            if oddity:
                self.projector.set_status(record_id, source_id, oddity)
            record_id += 1
            position += 1
            start += size + 1
            begin += held + 1
        if self.differences:
            self.differences.sift_records(source_id, run.position, len(indexes))
        self.rows.batch.bytes_read += run.size

    def _side_file(self, name: str) -> tuple[int, bytes] | None:
        self.state.wanted.add(name)
        return self._latest_side_file(name)

    def _latest_side_file(self, name: str) -> tuple[int, bytes] | None:
        matches = [side for side in self.sides if side.name == name and side.records]
        if not matches:
            return None
        source = max(matches, key=lambda side: side.size)
        if source.size > MAX_RECORD_BYTES:
            return None
        record_id = self.evidence.runs(source.generation_id)[0].first_record_id
        content = None if self.evidence.frame(record_id).lost else self.evidence.record(record_id)
        self.rows.batch.bytes_read += source.size
        return None if content is None else (record_id, content)

    def _finish(self) -> None:
        projector, timeline = self.projector, self.projector.timeline
        for source in self.sources:
            problem = projector.problems.get(source.source_id)
            self.rows.batch.sources.append(source_row(self.evidence, source, problem))
        if self.session_id is None:
            return
        subjects = [side_files.subject(self.runtime.name, timeline.key), *self.folders]
        self.rows.batch.subjects += [(self.session_id, each) for each in subjects]
        if self.runtime.retells:
            timeline.header.imported_through = timeline.step
        if imported := timeline.header.imported_through:
            self.rows.batch.imports.append((self.session_id, imported, self.runtime.retells))
        timeline.add_family_key(timeline.key)
        if timeline.header.forked_from is not None:
            timeline.add_family_key(timeline.header.forked_from.key)
        self.state.read = [_extent(source) for source in self.lines]
        self.state.sides = [_extent(source) for source in self.sides]
        first_record_id = None
        if timeline.header.identity_record_id is None:
            held = [source for source in (*self.lines[::-1], *self.sides) if source.records]
            runs = self.evidence.runs(held[0].generation_id) if held else []
            first_record_id = runs[0].first_record_id if runs else None
        native_id, origin = native_id_of(timeline.key), min(self.sources).origin
        projector.finish(native_id, origin, save=self.saves, named_by_path=first_record_id)
