"""Unfinished copies. They can hold keys and forgotten text, so none may outlive its maker.

Each is noted in the data folder, beside a lock that dies with the maker. The next writer removes
those that a kill has left.
"""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from tracekeep import lock
from tracekeep.errors import StoreError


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
