"""Files that appear whole or not at all: each is written as a draft, and then put in place.

`replacing` writes one file. `Drafts` is for copies of the stores, which can hold keys and forgotten
text: it lists them in the data folder, and the next writer removes those that a kill has left.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from tracekeep.errors import StoreError


@contextmanager
def replacing(path: Path, *, only_new: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield a new private file, which is put in place of `path` if the block succeeds."""
    path = path.resolve()
    draft = path.with_name(f".tracekeep-{os.urandom(6).hex()}.tmp")
    draft.touch(mode=0o600, exist_ok=False)
    try:
        yield draft
        put_in_place(draft, path, only_new=only_new, durable=durable)
    finally:
        draft.unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path, *, only_new: bool = False, durable: bool = True) -> None:
    """Move a finished file to `path` on the same disk. With `only_new`, a file there stays."""
    if durable:
        _flush(draft, os.O_RDWR)
    if only_new:
        with suppress(OSError):  # Of racing writers, only one gets to make the link.
            os.link(draft, path)
    if not (only_new and path.exists()):
        draft.replace(path)
    if durable:
        flush_folder(path.parent)


def flush_folder(folder: Path) -> None:
    """Make the names in it outlast a power cut. Windows has no such call."""
    if os.name == "posix":
        _flush(folder, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        flush_file(descriptor)
    finally:
        os.close(descriptor)


def flush_file(descriptor: int) -> None:
    """Make what was written to it outlast a power cut."""
    if sys.platform == "darwin":  # Its fsync leaves the bytes in the drive's cache.
        import fcntl

        with suppress(OSError):  # Some file systems, such as network ones, lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


class Drafts:
    def __init__(self, folder: Path) -> None:
        self._folder, self._token = folder, os.urandom(6).hex()
        self._paths: set[Path] = set()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        sweep(self._folder)
        return self

    def __exit__(self, *_error: object) -> None:
        for path in self._paths:
            _remove(path)
        self._exits.close()
        _drop_note(self._folder, self._token)

    def at(self, parent: Path, prefix: str) -> Path:
        """Where to make a draft, as a file or a folder. Dead drafts of its kind there go."""
        path = parent / f"{prefix}{self._token}"
        if path not in self._paths:
            for other in parent.glob(f"{prefix}*"):
                if not _is_alive(self._folder, other.name.removeprefix(prefix)):
                    _remove(other)
            self._note(path)
            self._paths.add(path)
        return path

    def _note(self, path: Path) -> None:
        from tracekeep import lock  # It loads SQLite, which `replacing` does without.

        with suppress(StoreError, OSError):  # A read-only data folder can still be copied.
            if not self._paths:
                self._exits.enter_context(lock.hold(self._folder, f"drafts-{self._token}.lock"))
            with (self._folder / f"drafts-{self._token}.list").open("ab") as note:
                note.write(os.fsencode(path) + b"\0")


def sweep(folder: Path) -> None:
    """Remove the drafts of processes that have died."""
    for note in folder.glob("drafts-*.list"):
        token = note.stem.removeprefix("drafts-")
        if not _is_alive(folder, token):
            with suppress(OSError):
                paths = [Path(os.fsdecode(each)) for each in note.read_bytes().split(b"\0")]
                for path in paths:
                    if path.name.startswith(".") and path.name.endswith(token):
                        _remove(path)
                _drop_note(folder, token)


def _is_alive(folder: Path, token: str) -> bool:
    from tracekeep import lock

    return lock.is_held(folder, f"drafts-{token}.lock")


def _drop_note(folder: Path, token: str) -> None:
    for suffix in ("lock", "list"):
        _remove(folder / f"drafts-{token}.{suffix}")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
