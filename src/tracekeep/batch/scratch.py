"""Scratch folders. They hold unmasked traces, so the next one sweeps what a killed process left."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracekeep import lock
from tracekeep.errors import StoreError

_PREFIX = "tracekeep-batch-"
# Made only once the folder's lock is held.
_WORK = "work"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(os.path.realpath(name))
        for other in folder.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError, StoreError):
                ours = other.lstat().st_uid == folder.stat().st_uid
                if ours and (other / _WORK).exists() and not lock.is_held(other, lock.WRITER):
                    shutil.rmtree(other)
        with lock.hold(folder, wait=True):
            (folder / _WORK).mkdir()
            try:
                yield folder / _WORK
            finally:
                shutil.rmtree(folder / _WORK, ignore_errors=True)
