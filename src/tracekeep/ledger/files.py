"""Reading the small text files that users keep, and writing files that appear whole."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracekeep.errors import InvalidInputError
from tracekeep.folder import StrPath
from tracekeep.ledger.records.limits import MIB


def read_lines(path: StrPath) -> list[str]:
    """Return the lines of a key or checkpoint file, without blank ones or outer spaces."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MIB)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    return [line.strip() for line in text.split("\n") if line.strip()]


def read_checkpoint(path: StrPath) -> str:
    """Return the signed note in a file, with the line ends that were signed."""
    lines = read_lines(path)
    text = [line for line in lines if not line.startswith("— ")]
    return "\n".join([*text, "", *lines[len(text) :], ""])


def put_in_place(draft: Path, path: Path) -> None:
    """Have a finished file on the same disk take the place of `path`, durably."""
    _flush(draft, os.O_RDWR)
    draft.replace(path)
    if os.name == "posix":
        _flush(path.parent, os.O_RDONLY)


@contextmanager
def replacing(path: Path, *, only_new: bool = False) -> Iterator[Path]:
    """Yield a new private file that takes the place of `path`, durably, if the block succeeds.

    With `only_new`, a file that is already there stays.
    """
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    draft.touch(mode=0o600, exist_ok=False)
    try:
        yield draft
        _flush(draft, os.O_RDWR)
        if only_new:
            with suppress(OSError):  # Of racing writers, only one gets to make the link.
                os.link(draft, path)
        if not (only_new and path.exists()):
            draft.replace(path)
        if os.name == "posix":
            _flush(path.parent, os.O_RDONLY)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        if sys.platform == "darwin":  # Its fsync leaves the bytes in the drive's cache.
            import fcntl

            with suppress(OSError):  # Some file systems, such as network ones, lack it.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
