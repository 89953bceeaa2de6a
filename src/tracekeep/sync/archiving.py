"""The first half of a sync: files into the archive."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from tracekeep.database import transaction
from tracekeep.evidence import capture
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.capture import Capture, Sighting
from tracekeep.evidence.files import READ_ERRORS, Ending, Piece, cut, open_decoded
from tracekeep.evidence.frames import Frame, Value
from tracekeep.evidence.store import Evidence
from tracekeep.evidence.tombstones import SESSION
from tracekeep.folder import printable
from tracekeep.runtimes.base import OUTPUT
from tracekeep.sync.claims import identify
from tracekeep.sync.discovery import Scan
from tracekeep.sync.jobs import PARALLEL_FROM_BYTES, TASK_BYTES, grouped
from tracekeep.sync.places import Places, is_within
from tracekeep.sync.report import Effort, FileProblem, KeptOut
from tracekeep.sync.workers import Lost, Workers

_COMMIT_BYTES = 128 << 20
_REPLY_BYTES = 1 << 20


class _File(NamedTuple):
    path: str
    signature: str
    # Only an unknown file is cut into frames ahead: of the others, little is likely to be new.
    unknown: bool

    @property
    def size(self) -> int:
        return int(self.signature.partition(" ")[0])


class _Unreadable(NamedTuple):
    problem: str


class _InterruptedError(Exception):
    """A file's pieces stopped coming."""


def survey(places: Places, files: list[_File]) -> Iterator[list[Any]]:
    """For each file: why it is passed over, or its Sighting and, if unknown, its pieces."""
    reply: list[Any] = []
    size = 0
    for file in files:
        try:
            seen = identify(file.path, file.signature, places)
            reply.append(seen)
            if file.unknown and isinstance(seen, Sighting):
                with open_decoded(file.path) as stream:
                    for piece in cut(stream, seen.label.framing):
                        reply.append(piece)
                        size += len(piece.tail if isinstance(piece, Ending) else piece.data)
                        if size >= _REPLY_BYTES:
                            yield reply
                            reply, size = [], 0
        except READ_ERRORS as error:
            reply.append(_Unreadable(_problem(error)))
    yield reply


def _problem(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


class Archiving:
    def __init__(
        self, evidence: Evidence, workers: Workers, effort: Effort, places: Places
    ) -> None:
        self.db, self.workers, self.effort, self.places = evidence.db, workers, effort, places
        self.archive = Archive(evidence)
        self.capture = Capture(self.archive)
        self._committed = 0
        self.times: dict[str, int | None] = {}

    def remember(self, root: str) -> None:
        self.db.execute(
            "INSERT OR IGNORE INTO roots VALUES (?)", (os.fsencode(self.archive.redact(root)),)
        )

    def holds_secret(self, data: bytes) -> bool:
        secrets = self.archive.tombstones.secrets()
        return bool(secrets and secrets.is_in(data))

    def run(self, roots: list[str], *, everywhere: bool) -> None:
        """Capture what changed under the roots. Note what has gone there, or `everywhere`."""
        known = self.capture.signatures()
        scan, report = Scan(roots, known, self.places), self.effort.report
        report.files = len(scan.files)
        self.times = scan.times
        unseen = [
            path
            for path in known.keys() - scan.files.keys() - scan.failures.keys()
            if everywhere or is_within(path, roots)
        ]
        gone = sorted(filter(self._has_gone, unseen))
        changed = [
            _File(path, signature, path not in known)
            for path, signature in scan.files.items()
            if known.get(path) != signature
        ]
        if not (changed or gone or scan.failures):
            return
        # Oldest first, so that ids roughly follow time.
        changed.sort(key=lambda file: (int(file.signature.split()[1]), file.path))
        self.effort.begin("archiving", sum(file.size for file in changed))
        databases = [file for file in changed if file.path in scan.databases]
        changed = [file for file in changed if file.path not in scan.databases]
        if sum(file.size + TASK_BYTES for file in changed if file.unknown) >= PARALLEL_FROM_BYTES:
            self.workers.start()
        with transaction(self.db):
            for path, problem in scan.failures.items():
                self._fail(path, problem)
            gone = [each for path in gone for each in self.capture.gone(path)]
            if lost := self._capture(changed, alone=False):
                self._capture(lost, alone=True)
            for file in databases:
                self._database(file)
            report.missing += self.capture.count_missing(gone)
        report.records, report.bytes = self.archive.records_added, self.archive.bytes_added

    def _has_gone(self, path: str) -> bool:
        try:
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:
            return False
        return os.path.isdir(path) and os.access(path, os.R_OK)  # It could not be listed before.

    def _capture(self, files: list[_File], alone: bool) -> list[_File]:
        """Return the files whose job was lost."""
        lost = []
        jobs = grouped(files, lambda file: file.size, alone)
        for job, replies in self.workers.run(survey, (self.places,), jobs):
            stream = chain.from_iterable(
                [each] if isinstance(each, Lost) else each for each in replies
            )
            for position, file in enumerate(job.tasks):
                ended = self._file(file, stream)
                if ended is not None:
                    if alone:
                        self._fail(file.path, ended.reason)
                    lost += job.tasks[position:]
                    break
            for _ in stream:
                pass
            self._commit_now_and_then()
            if self.effort.out_of_time(0.4):
                self.workers.stop()
                return []
        return lost

    def _commit_now_and_then(self) -> None:
        if self.archive.bytes_added - self._committed >= _COMMIT_BYTES:
            self.db.execute("COMMIT; BEGIN IMMEDIATE")
            self._committed = self.archive.bytes_added

    def _database(self, file: _File) -> None:
        from tracekeep.sync.databases import FOREIGN, MISSING, capture_database

        report = self.effort.report
        try:
            for result, size in capture_database(self.capture, file.path, file.signature):
                self._tally(file.path, result)
                report.missing += result == MISSING
                if result == FOREIGN:
                    report.skipped.append(FileProblem(printable(file.path), FOREIGN))
                self.effort.advance(size)
                self._commit_now_and_then()
                if result in (capture.NEW, capture.APPENDED) and self.effort.out_of_time(0.4):
                    return
        except OSError as error:
            self._fail(file.path, _problem(error))

    def _file(self, file: _File, stream: Iterator[Any]) -> Lost | None:
        report, seen = self.effort.report, next(stream)
        try:
            if isinstance(seen, str):
                self.capture.pass_over(file.path, file.signature, seen)
                report.skipped.append(FileProblem(printable(file.path), seen))
                return None
            if not isinstance(seen, Sighting):
                raise _InterruptedError(seen)
            pieces = self._pieces(stream) if file.unknown else None
            try:
                result = self._take(seen, pieces)
            except READ_ERRORS as error:
                result = ""
                self._fail(file.path, _problem(error))
            for _ in pieces or ():  # A copy's frames are not needed.
                pass
        except _InterruptedError as error:
            if isinstance(cause := error.args[0], Lost):
                return cause
            self._fail(file.path, cause.problem)
            return None
        self.effort.advance(0 if file.unknown else file.size)
        self._tally(file.path, result)
        return None

    def _take(self, seen: Sighting, pieces: Iterator[Piece] | None) -> str:
        if seen.label.kind == OUTPUT:
            from tracekeep.sync.outputs import capture_outputs, sessions_in

            if len(sessions := sessions_in(seen)) > 1:
                for result in capture_outputs(self.capture, seen, sessions):
                    self._tally(seen.path, result)
                return ""
        if pieces is None:  # It may have held several Sessions before.
            self.capture.gone_from_database(self.capture.in_database(seen.path))
        return self.capture.file(seen, pieces)

    def _tally(self, path: str, result: str) -> None:
        report, kept_out = self.effort.report, self.archive.kept_out
        for reason, lines in kept_out.items():
            shown = printable(self.archive.redact(path))
            report.kept_out.append(KeptOut(shown, reason, None if reason == SESSION else lines))
        kept_out.clear()
        report.new += result == capture.NEW
        report.appended += result == capture.APPENDED
        report.rewritten += result == capture.REWRITTEN
        report.copies += result == capture.COPY

    def _pieces(self, stream: Iterator[Any]) -> Iterator[Piece]:
        while isinstance(piece := next(stream), Frame | Value):
            if isinstance(piece, Frame):
                self.effort.advance(sum(piece.sizes) + len(piece.sizes))
            yield piece
        if not isinstance(piece, Ending):
            raise _InterruptedError(piece)
        yield piece

    def _fail(self, path: str, problem: str) -> None:
        if os.path.lexists(path):
            self.capture.failed(path, problem)
            self.effort.fail(path, problem)
        else:
            self.capture.gone(path)
