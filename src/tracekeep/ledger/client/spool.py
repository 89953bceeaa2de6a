"""The files that hold steps until a ledger has them.

Each has one owner at a time, who holds its lock and only appends to it. A line gives the step
for a key, in place of an earlier one, or says that a key is done with. The name of a file holds
a hash of the ledger and credentials that it is for, so no other ever takes it up.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

import apsw
import msgspec

from tracekeep import lock
from tracekeep.drafts import flush_file, flush_folder
from tracekeep.errors import TracekeepError
from tracekeep.ledger.client.spooled import Spooled

logger = logging.getLogger("tracekeep.ledger")

PREFIX = "spool-"
SPANS = ".spans"  # A file of spans is written once, and has no owner.


class Line(msgspec.Struct, omit_defaults=True):
    key: int = 0
    step: Spooled | None = None
    done: list[int] = []
    refusal: str | None = None


class Extent(NamedTuple):
    start: int
    length: int


_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(Line).decode


class SpoolFile:
    """One thread at a time may write. Opening raises `BusyError` if it has a living owner."""

    def __init__(self, path: Path, *, new: bool) -> None:
        self.path, self.is_taken_up = path, not new
        self._process = os.getpid()
        with ExitStack() as exits:
            exits.enter_context(lock.hold(path.parent, _lock_of(path).name, wait=False))
            exits.callback(self._drop_unused_lock)
            self._file = exits.enter_context(_private(path, "xb" if new else "r+b"))
            self._reader = exits.enter_context(_private(path, "rb"))
            self.size = self._file.seek(0, os.SEEK_END)
            self._exits = exits.pop_all()
        self._reading = threading.Lock()
        self._is_torn, self._is_dirty = not new, False
        self._is_name_flushed = False
        self.unsent: set[int] = set()

    def write(self, line: Line) -> Extent:
        """Once this returns, the line outlasts the process."""
        data = (b"\n" if self._is_torn else b"") + _encode(line) + b"\n"
        self._is_torn, rest = True, memoryview(data)
        while rest:
            written = self._file.write(rest)
            self.size += written
            rest = rest[written:]
        self._is_torn, start = False, self.size - len(data)
        if line.step:
            self.unsent.add(line.key)
            self._is_dirty = True
        self.unsent.difference_update(line.done)
        return Extent(start, len(data))

    def read(self, extent: Extent) -> Spooled:
        with self._reading:
            self._reader.seek(extent.start)
            data = self._reader.read(extent.length)
        step = _decode(data).step
        assert step
        return step

    def finish(self, keys: list[int]) -> None:
        """If this is lost, the steps are sent again and the ledger takes them for duplicates."""
        self.unsent.difference_update(keys)
        with suppress(OSError):
            if self.unsent:
                self.write(Line(done=keys))
            else:
                self._file.truncate(0)
                self.size = self._file.seek(0)

    def sync(self) -> None:
        if self._is_dirty and self.unsent:
            self._is_dirty = False
            with suppress(OSError, ValueError):  # It may have been closed meanwhile.
                flush_file(self._file.fileno())
                if not self._is_name_flushed:
                    flush_folder(self.path.parent)
                    self._is_name_flushed = True

    def close(self) -> None:
        if self._process != os.getpid():  # A fork's copy: the file is still its parent's.
            return
        self._file.close()
        self._reader.close()
        if not self.unsent:
            with suppress(OSError):
                self.path.unlink()
        self._exits.close()
        self._drop_unused_lock()

    def _drop_unused_lock(self) -> None:
        if not self.path.exists():
            with suppress(OSError):  # Windows deletes it only once it is closed.
                _lock_of(self.path).unlink()


class Spool:
    """The files in `folder` that are for one ledger, under one set of credentials."""

    def __init__(self, folder: Path, *identity: str) -> None:
        self.folder = folder
        digest = sha256(repr(identity).encode()).hexdigest()
        self.prefix = f"{PREFIX}{digest[:24]}"
        self.refused_file = folder / f"{self.prefix}.refused"

    def paths(self) -> list[Path]:
        """Oldest first."""
        return files_in(self.folder, self.prefix, ".jsonl")

    def new_file(self) -> SpoolFile:
        name = f"{self.prefix}-{time.time_ns():020}-{os.urandom(4).hex()}.jsonl"
        return SpoolFile(self.folder / name, new=True)

    def take_abandoned(self) -> Iterator[tuple[SpoolFile, dict[int, Extent]]]:
        """Yield each file whose owner has gone, with its unsent steps in order."""
        for path in self.paths():
            try:
                if is_owned(path):
                    continue
                file = SpoolFile(path, new=False)
                steps = unsent_in(path)
            except (OSError, TracekeepError, apsw.Error):
                continue  # Another process was faster, or the folder is read-only.
            file.unsent.update(steps)
            if steps:
                yield file, steps
            else:
                file.close()

    def keep_refused(self, step: Spooled, reason: str) -> None:
        with suppress(OSError), _private(self.refused_file, "ab") as file:
            file.write(b"\n" + _encode(Line(step=step, refusal=reason)) + b"\n")
            flush_file(file.fileno())


def files_in(folder: Path, prefix: str = PREFIX, *suffixes: str) -> list[Path]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    endings = suffixes or (".jsonl", ".refused")
    return [folder / n for n in sorted(names) if n.startswith(prefix) and n.endswith(endings)]


def is_owned(path: Path) -> bool:
    return lock.is_held(path.parent, _lock_of(path).name)


def lines_in(path: Path) -> Iterator[tuple[Line, Extent]]:
    """A line that a kill or a full disk tore is passed over."""
    start = 0
    with suppress(FileNotFoundError), path.open("rb") as file:
        for data in file:
            try:
                if data.strip():
                    yield _decode(data), Extent(start, len(data))
            except (msgspec.DecodeError, UnicodeDecodeError):
                if data.endswith(b"\n"):
                    logger.warning("%s has a damaged line at byte %d", path, start)
            start += len(data)


def unsent_in(path: Path) -> dict[int, Extent]:
    steps = {}
    for line, extent in lines_in(path):
        if line.step:
            steps[line.key] = extent
        for key in line.done:
            steps.pop(key, None)
    return steps


def unsent_steps(path: Path) -> list[Spooled]:
    """Read a file that anyone may own. The steps come without their payloads."""
    steps = {}
    for line, _ in lines_in(path):
        if line.step:
            line.step.content, line.step.body = [], line.step.body.copy()
            steps[line.key] = line.step
        for key in line.done:
            steps.pop(key, None)
    return list(steps.values())


def _lock_of(path: Path) -> Path:
    return path.with_suffix(".lock")


def _private(path: Path, mode: str) -> IO[bytes]:
    return open(path, mode, buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))
