"""The first half of a sync: files into the archive."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

from tracekeep.evidence import set_aside
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import Capture, FoundFile, Outcome
from tracekeep.evidence.files import (
    READ_ERRORS,
    ROWS,
    Ending,
    Piece,
    cut,
    is_compressed,
    open_decoded,
)
from tracekeep.evidence.frames import Frame
from tracekeep.evidence.signatures import FileState
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import SESSION
from tracekeep.folder import printable
from tracekeep.runtimes.base import KEPT, OUTPUT
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.claims import Skipped, identify
from tracekeep.sync.discovery import Scan, is_database
from tracekeep.sync.places import Places, is_within
from tracekeep.sync.report import FileProblem, KeptOut, Tracker
from tracekeep.sync.tying import Ties
from tracekeep.sync.workers import (
    JOB_BYTES,
    PARALLEL_FROM_BYTES,
    TASK_BYTES,
    Lost,
    Workers,
    grouped,
)

_COMMIT_BYTES = 128 << 20
_REPLY_BYTES = 1 << 20
# More would only wait for Python's lock.
_MOST_THREADS = 4


class _File(NamedTuple):
    path: str
    signature: str
    state: FileState
    # Only a new file is cut into frames ahead: of the others, little is likely to be new.
    is_new: bool


class _Part(NamedTuple):
    """What a worker read of a file. A large new file takes several."""

    file: _File
    found: FoundFile | Skipped | None
    pieces: list[Piece]
    # Why reading stopped after those pieces.
    error: str | None = None


class _WorkerLostError(Exception):
    pass


def read_files(places: Places, share: int, files: list[_File]) -> Iterator[list[_Part]]:
    """In a worker: identify each file and cut the new ones, in replies of bounded size.

    A file of several times a worker's `share` of the bytes gets threads for the idle cores.
    """
    reply: list[_Part] = []
    size = 0
    for file in files:
        try:
            found = identify(file.path, file.signature, places)
            reply.append(_Part(file, found, []))
            if file.is_new and isinstance(found, FoundFile) and found.label.kind != KEPT:
                # A compressed file may break off, and all that came before must be kept.
                threads = 1 if is_compressed(file.path) else file.state.size // share
                with open_decoded(file.path) as stream:
                    for piece in cut(stream, found.label.framing, min(threads, _MOST_THREADS)):
                        if size >= _REPLY_BYTES:
                            yield reply
                            reply, size = [_Part(file, found, [])], 0
                        reply[-1].pieces.append(piece)
                        size += len(piece.tail if isinstance(piece, Ending) else piece.data)
        except READ_ERRORS as error:
            reply.append(_Part(file, None, [], _problem(error)))
    yield reply


def _pieces(parts: Iterable[_Part]) -> Iterator[Piece]:
    for part in parts:
        if part.error is not None:
            raise OSError(part.error)
        yield from part.pieces
        if part.pieces and isinstance(part.pieces[-1], Ending):
            return


def _problem(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def _has_gone(path: str) -> bool:
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        return False
    return os.path.isdir(path) and os.access(path, os.R_OK)  # It could not be listed before.


class Archiving:
    def __init__(
        self, evidence: Evidence, workers: Workers, tracker: Tracker, places: Places
    ) -> None:
        self.workers, self.tracker, self.places = workers, tracker, places
        self.archive = Archive(evidence)
        self.capture = Capture(self.archive)
        self._committed = 0
        self.times: dict[str, int | None] = {}
        self.left_out: dict[str, int] = {}
        self._ties = Ties(self.capture, ())
        self._waiting: list[FoundFile] = []

    def run(self, roots: list[str], *, everywhere: bool) -> None:
        """Capture what changed under the roots. Note what has gone there, or `everywhere`."""
        known = self.capture.signatures()
        scan, report = Scan(roots, known, self.places), self.tracker.report
        report.files += len(scan.files)
        self.times |= scan.times
        self.left_out |= scan.left_out
        unseen = known.keys() - scan.files.keys() - scan.failures.keys()
        gone = sorted(p for p in unseen if (everywhere or is_within(p, roots)) and _has_gone(p))
        changed = [
            _File(path, signature, FileState.of(signature), path not in known)
            for path, signature in scan.files.items()
            if known.get(path) != signature
        ]
        if not (changed or gone or scan.failures):
            return
        # Oldest first, so that ids roughly follow time.
        changed.sort(key=lambda file: (file.state.modified_ns, file.path))
        # Whatever its time, a file that was set aside is known before the one in its place.
        changed.sort(key=lambda file: set_aside.MARK not in file.path)
        self.tracker.begin("archiving", sum(file.state.size for file in changed))
        databases = [file for file in changed if file.path in scan.databases]
        changed = [file for file in changed if file.path not in scan.databases]
        work = sum(file.state.size + TASK_BYTES for file in changed if file.is_new)
        if work >= PARALLEL_FROM_BYTES:
            self.workers.start(work, len(changed))
        with self.archive.evidence.transaction():
            for path, problem in scan.failures.items():
                self._fail(path, problem)
            gone = [each for path in gone for each in self.capture.gone(path)]
            if lost := self._capture(changed, alone=False):
                self._capture(lost, alone=True)
            if not known:  # Workers would idle while this commits, and will soon price calls.
                self.workers.preload("genai_prices")
            self._keep_the_rest(databases, [file.path for file in changed], reversed(known))
            report.missing += self.capture.count_missing(gone)
        report.records, report.bytes = self.archive.records_added, self.archive.bytes_added

    def _keep_the_rest(
        self, databases: list[_File], changed: list[str], every: Iterable[str]
    ) -> None:
        """What no reader knows comes last, when the Sessions that it may belong to are known."""
        waiting, self._waiting = self._waiting, []
        traces = (path for path in chain(changed, every) if path.endswith(".jsonl"))
        self._ties = Ties(self.capture, traces)
        for file in sorted(databases, key=lambda each: not is_database(each.path)):
            self._database(file)
        if self.tracker.report.new:
            Ties(self.capture, changed).tie_the_rest()
        for seen in waiting:
            if self.tracker.out_of_time(0.4):
                return
            self._keep(seen)
            self._commit_now_and_then()

    def _keep(self, seen: FoundFile) -> None:
        try:
            self._tally(seen.path, self._take_kept(seen))
        except READ_ERRORS as failure:
            self._fail(seen.path, _problem(failure))
        self.tracker.advance(FileState.of(seen.signature).size)

    def _take_kept(self, seen: FoundFile) -> Outcome:
        label, known = seen.label, self.capture.known(seen.path)
        if label.framing == ROWS:
            from tracekeep.evidence.lists import capture_list

            return capture_list(self.capture, seen)
        key = known and known.source_id and self.archive.evidence.source(known.source_id).key
        key = key or self._ties.key_of(runtimes()[label.runtime], seen.path, label.name)
        return self.capture.file(seen._replace(label=label._replace(key=key)))

    def _capture(self, files: list[_File], alone: bool) -> list[_File]:
        """Return the files whose job was lost."""
        lost = []
        jobs = grouped(files, lambda file: file.state.size, alone)
        share = max(sum(file.state.size for file in files) // self.workers.most, JOB_BYTES)
        for job, replies in self.workers.run(read_files, (self.places, share), jobs):
            done = 0
            try:
                for _, parts in groupby(self._parts(replies), lambda part: part.file.path):
                    self._file(parts)
                    done += 1
            except _WorkerLostError as error:
                lost += job.tasks[done:]
                for file in job.tasks[done:] if alone else ():
                    self._fail(file.path, str(error))
            self._commit_now_and_then()
            if self.tracker.out_of_time(0.4):
                self.workers.stop()
                return []
        return lost

    def _commit_now_and_then(self) -> None:
        if self.archive.bytes_added - self._committed >= _COMMIT_BYTES:
            self.capture.commit()
            self._committed = self.archive.bytes_added

    def _database(self, file: _File, is_retry: bool = False) -> None:
        from tracekeep.sync.databases import FOREIGN, capture_database
        from tracekeep.sync.foreign import OvertakenError

        try:
            for result, size in capture_database(self.capture, *file[:2], self.places, self._ties):
                self._tally(file.path, result)
                if result == Outcome.FOREIGN:
                    self.tracker.report.skipped.append(FileProblem(printable(file.path), FOREIGN))
                self.tracker.advance(size)
                self._commit_now_and_then()
                if result in (Outcome.NEW, Outcome.APPENDED) and self.tracker.out_of_time(0.4):
                    return
        except OSError as error:
            if isinstance(error, OvertakenError) and not is_retry:
                self._database(file, is_retry=True)  # Its runtime has started, so take its locks.
            else:
                self._fail(file.path, _problem(error))

    def _parts(self, replies: Iterable[list[_Part] | Lost]) -> Iterator[_Part]:
        lost = None
        for reply in replies:
            if isinstance(reply, Lost):
                lost = reply
                continue
            for part in reply:
                frames = (each for each in part.pieces if isinstance(each, Frame))
                self.tracker.advance(sum(sum(each.sizes) + len(each.sizes) for each in frames))
                yield part
        if lost is not None:
            raise _WorkerLostError(lost.reason)

    def _file(self, parts: Iterator[_Part]) -> None:
        file, found, _, error = first = next(parts)
        if found is None:
            self._fail(file.path, error or "")
        elif isinstance(found, Skipped):
            self.capture.pass_over(file.path, file.signature, found.reason)
            self.tracker.report.skipped.append(FileProblem(printable(file.path), found.reason))
        elif found.label.kind == KEPT:
            self._waiting.append(found)
        else:
            result = Outcome.UNCHANGED
            try:
                result = self._take(found, _pieces(chain([first], parts)) if file.is_new else None)
            except READ_ERRORS as failure:
                self._fail(file.path, _problem(failure))
            self.tracker.advance(0 if file.is_new else file.state.size)
            self._tally(file.path, result)

    def _take(self, seen: FoundFile, pieces: Iterator[Piece] | None) -> Outcome:
        if seen.label.framing == ROWS:
            from tracekeep.sync.documents import capture_document

            return capture_document(self.capture, seen)
        if runtimes()[seen.label.runtime].project_file:
            from tracekeep.sync.texts import NO_SESSION, capture_text

            for result in capture_text(self.capture, seen):
                self._tally(seen.path, result)
                if result == Outcome.FOREIGN:
                    self.tracker.report.skipped.append(
                        FileProblem(printable(seen.path), NO_SESSION)
                    )
            return Outcome.UNCHANGED
        if seen.label.kind == OUTPUT:
            from tracekeep.sync.outputs import capture_outputs, split_by_session

            if len(sessions := split_by_session(seen)) > 1:
                for result in capture_outputs(self.capture, seen, sessions):
                    self._tally(seen.path, result)
                return Outcome.UNCHANGED
        if pieces is None:  # It may have held several Sessions before.
            self.capture.vacate_all(self.capture.sessions_in(seen.path))
        return self.capture.file(seen, pieces)

    def _tally(self, path: str, result: Outcome) -> None:
        report, kept_out = self.tracker.report, self.archive.kept_out
        for reason, lines in kept_out.items():
            shown = printable(self.archive.redact(path))
            report.kept_out.append(KeptOut(shown, reason, None if reason == SESSION else lines))
        kept_out.clear()
        report.new += result == Outcome.NEW
        report.appended += result == Outcome.APPENDED
        report.rewritten += result == Outcome.REWRITTEN
        report.copies += result == Outcome.COPY
        report.missing += result == Outcome.MISSING

    def _fail(self, path: str, problem: str) -> None:
        if os.path.lexists(path):
            self.capture.failed(path, problem)
            self.tracker.fail(path, problem)
        else:
            self.capture.gone(path)
