"""Choosing the Sessions to project, sharing them among workers, and committing their rows."""

import math
import time
from collections import Counter
from collections.abc import Iterator

import apsw

from tracekeep.database import commit_and_go_on
from tracekeep.evidence import mending
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.losses import has_set_aside, is_accounted_for
from tracekeep.evidence.store import Evidence, Source
from tracekeep.index.from_archive import LOST_RECORDS, Task, project, source_row
from tracekeep.index.from_ledger import LedgerFeed
from tracekeep.index.lines import READER_FAULT
from tracekeep.index.rows import BatchBuilder, SourceRow
from tracekeep.index.writer import IndexWriter
from tracekeep.model.ids import LEDGER, is_ledger_session
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.ledger_access import following
from tracekeep.sync.report import Tracker
from tracekeep.sync.workers import PARALLEL_FROM_BYTES, TASK_BYTES, Lost, Workers, grouped

_COMMIT_SECONDS = 2.0
# A Record this large takes several times its size to read, so it is read with no worker running.
_HEAVY_BYTES = 8 << 20
# One thread indexes text as fast as this many workers read it.
_WORKERS_FOR_A_THREAD = 4


class Scheduler:
    def __init__(
        self,
        db: apsw.Connection,
        evidence: Evidence,
        workers: Workers,
        tracker: Tracker,
        commits: bool,
    ) -> None:
        self.db, self.evidence, self.workers, self.tracker = db, evidence, workers, tracker
        threads = math.ceil(workers.most / _WORKERS_FOR_A_THREAD)
        self.writer = IndexWriter(db, evidence, tracker.for_questions, threads)
        self._rates = self.writer.current_rates()
        # Whether the ledger could be read to its end.
        self.has_the_ledger = False
        self._commits = commits
        self._committed_at = time.monotonic()
        self._odd: Counter[str] = Counter()
        self._indexed: dict[int, SourceRow | None] = {}

    def project(self, since_revision: int) -> bool:
        """Project what changed after that revision. Return whether there was time for all."""
        groups = self._pending(since_revision)
        work = sum(map(self._bytes_to_read, groups))
        new = {each[0].session_id for each in groups if not any(map(self._indexed_row, each))}
        self.tracker.begin("indexing", work)
        light, heavy = list[list[Source]](), list[list[Source]]()
        for sources in groups:
            (heavy if self._is_heavy(sources) else light).append(sources)
        if light and (effort := work + TASK_BYTES * len(groups)) >= PARALLEL_FROM_BYTES:
            self.workers.start(effort, len(light))
        if lost := self._project(light, alone=False):
            self._project(lost, alone=True)
        if heavy and self.tracker.report.complete:
            self.workers.stop()
            self._project(heavy, alone=True)
        if self.tracker.report.complete:
            self._project_ledger(read_again=not since_revision)
        self.writer.settle()
        report = self.tracker.report
        if since_revision:  # Else the index is new, and every Session with it.
            copies = self.writer.forgotten_copies.items()
            report.forgotten_copies += [key for each, key in copies if each in new]
        del self._odd[READER_FAULT]  # These are failures, and say nothing of the Records.
        report.items, report.odd_records = self.writer.items_added, dict(self._odd)
        return report.complete

    def _project_ledger(self, read_again: bool) -> None:
        with following(self.evidence.path.parent, self.tracker) as ledger:
            if ledger is None:
                return
            rows = BatchBuilder(self._rates, searchable=self.tracker.for_questions)
            feed = LedgerFeed(ledger, rows, self.writer)
            self.tracker.report.dropped_cycles += feed.dropped_cycles
            if feed.dropped_text:
                Archive(self.evidence).request_scrub()
            if read_again:
                feed.read_again()
            while feed.advance() and not self.tracker.out_of_time():
                self._commit_if_due()
            self.tracker.report.sessions += len(feed.sessions)
            self.has_the_ledger = True
            for cycle, problem in feed.problems.items():
                self.tracker.fail(f"{LEDGER}:{cycle}", problem)

    def _commit_if_due(self) -> None:
        if self._commits and time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self.writer.settle()
            commit_and_go_on(self.db)
            self._committed_at = time.monotonic()

    def _pending(self, since_revision: int) -> list[list[Source]]:
        """The Sources of each Session that has changed, and changed Sources that have none."""
        evidence = self.evidence
        if evidence.header.removed_at > since_revision or evidence.is_incomplete:
            self._drop_removed()
        groups: list[list[Source]] = []
        stale = set()
        for source in evidence.sources_changed_after(since_revision):
            indexed = self._indexed_row(source)
            if indexed and indexed.revision == source.revision and not self._is_outdated(source):
                continue
            if source.session_id is None:
                groups.append([source])
            else:
                stale.add(source.session_id)
        # In order of id, which is the order that the search index takes rows fastest in.
        groups += [evidence.sources_of(each) for each in sorted(stale)]
        damaged = {source.source_id for source in mending.damaged_sources(evidence)}
        return [
            sources
            for sources in groups
            if damaged.isdisjoint(each.source_id for each in sources)
            or not self._keep_rows(sources)
        ]

    def _is_outdated(self, source: Source) -> bool:
        """Whether another version of its reader read it. Rows outlive a reader that is removed."""
        indexed, runtime = self._indexed_row(source), runtimes().get(source.runtime)
        return bool(indexed and runtime and indexed.reader != runtime.version)

    def _keep_rows(self, sources: list[Source]) -> bool:
        """Keep a damaged Session's rows if they were read from the same bytes, when still whole."""
        rows = [source_row(self.evidence, source) for source in sources]
        for source, row in zip(sources, rows, strict=True):
            indexed = self._indexed_row(source)
            if indexed is None or indexed.problem or indexed.extent != row.extent:
                return False
        self.writer.add_sources(rows)
        self.db.execute("UPDATE _states SET data = x'' WHERE session_id = ?", (rows[0].session_id,))
        return True

    def _drop_removed(self) -> None:
        """Drop the Sources that the archive no longer has. They go with their whole Session."""
        kept = self.evidence.source_ids()
        indexed = self.db.execute("SELECT source_id, session_id FROM _sources")
        removed = {s: each for s, each in indexed if s not in kept and not is_ledger_session(s)}
        if has_set_aside(self.evidence.path.parent):
            removed = {s: each for s, each in removed.items() if not self._is_last_copy(s, each)}
        self.writer.clear_sources(list(removed))
        for session_id in set(filter(None, removed.values())):
            self.writer.clear_session(session_id)

    def _is_last_copy(self, source_id: int, session_id: int | None) -> bool:
        """Whether damage took the Source, which was neither forgotten nor captured again."""
        query = "SELECT runtime, key FROM _sessions WHERE session_id = ?"
        identity = self.db.execute(query, (session_id,)).get
        return bool(identity) and not is_accounted_for(self.evidence, source_id, *identity)

    def _indexed_row(self, source: Source) -> SourceRow | None:
        """The Source's row from when it was last projected."""
        if source.source_id not in self._indexed:
            query = "SELECT * FROM _sources WHERE source_id = ?"
            row = self.db.execute(query, (source.source_id,)).get
            self._indexed[source.source_id] = row and SourceRow._make(row)
        return self._indexed[source.source_id]

    def _bytes_to_read(self, sources: list[Source]) -> int:
        work = 0
        for source in sources:
            indexed = None if self._is_outdated(source) else self._indexed_row(source)
            work += max(source.size - indexed.size, 0) if indexed else source.size
        return work

    def _is_heavy(self, sources: list[Source]) -> bool:
        return any(
            source.size > _HEAVY_BYTES
            and any(run.size > _HEAVY_BYTES for run in self.evidence.runs(source.generation_id))
            for source in sources
        )

    def _tasks(self, groups: list[list[Source]]) -> Iterator[Task]:
        for sources in groups:
            if any(map(self._is_outdated, sources)):
                yield Task(sources)
                continue
            query = "SELECT data FROM _states WHERE session_id = ?"
            rows = filter(None, map(self._indexed_row, sources))
            problems = tuple((row.source_id, row.problem) for row in rows if row.problem)
            yield Task(sources, self.db.execute(query, (sources[0].session_id,)).get, problems)

    def _project(self, groups: list[list[Source]], alone: bool) -> list[list[Source]]:
        """Return the groups whose job was lost."""
        lost: list[list[Source]] = []
        jobs = grouped(self._tasks(groups), lambda task: self._bytes_to_read(task.sources), alone)
        arguments = self.evidence.path.parent, self._rates, self.tracker.for_questions
        for job, replies in self.workers.run(project, arguments, jobs):
            for reply in replies:
                if isinstance(reply, Lost):
                    if reply.damage:
                        raise reply.damage
                    for task in job.tasks:
                        self._give_up(task.sources, reply.reason if alone else None)
                        lost.append(task.sources)
                    continue
                self.writer.apply(reply)
                self._odd.update(status for _, status, _ in reply.oddities)
                self.tracker.report.sessions += len(reply.sessions)
                self.tracker.advance(reply.bytes_read)
                for row in reply.sources:
                    if row.problem not in (None, LOST_RECORDS):  # Every sync lists the losses.
                        self.tracker.fail(row.locator, row.problem or "")
            if self.tracker.out_of_time():
                self.workers.stop()
                return []
            self._commit_if_due()
        return lost

    def _give_up(self, sources: list[Source], reason: str | None) -> None:
        """Undo a half-done Session. With a `reason`, it is not tried again until it changes."""
        if sources[0].session_id is not None:
            self.writer.clear_session(sources[0].session_id)
        self.writer.clear_sources([source.source_id for source in sources])
        if reason is not None:
            problem = f"archived, but not indexed: {reason}"
            rows = [source_row(self.evidence, source, problem) for source in sources]
            self.writer.add_sources(rows)
            self.tracker.fail(rows[0].locator, problem)
