"""A part's files, copied to a worker's disk under their whole paths, which claims depend on."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from tracekeep.batch.listing import LOG_SUFFIX
from tracekeep.export.parquet.location import Location
from tracekeep.sync.discovery import may_be_database, may_be_trace

_PIECE_BYTES = 8 << 20


class Mirror:
    def __init__(self, origin: Location, scratch: Path) -> None:
        self.origin = origin
        self.top = scratch / "input"
        parts = origin.root.replace(":", "").split("/")
        self.root = self.top.joinpath(*(part for part in parts if part != ".."))
        self.root.mkdir(parents=True)

    def name_of(self, path: str) -> str:
        return path[len(str(self.root)) + 1 :].replace(os.sep, "/")

    def fetch(self, name: str) -> str | None:
        """Return why the file cannot be had, if it cannot."""
        path = Path(os.path.normpath(self.root / name))
        if not path.is_relative_to(self.root):
            return "no file on a disk could have this name"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._copy(name, path)
            if may_be_database(str(path)):
                with suppress(FileNotFoundError):
                    self._copy(name + LOG_SUFFIX, Path(f"{path}{LOG_SUFFIX}"))
        except (OSError, ValueError, pa.ArrowException) as error:
            if not isinstance(error, FileExistsError):  # Another name, in other letter case.
                with suppress(OSError):
                    path.unlink()
            number = getattr(error, "errno", None)
            return os.strerror(number) if number else str(error)
        return None

    def _copy(self, name: str, path: Path) -> None:
        if self.origin.is_local and os.path.getsize(self.origin.path(name)) < _PIECE_BYTES:
            path.touch(exist_ok=False)
            shutil.copyfile(self.origin.path(name), path)  # Within the kernel.
            return
        opened = self.origin.filesystem.open_input_stream(self.origin.path(name), compression=None)
        with opened as stream, open(path, "xb") as copy:
            is_log = name.endswith(LOG_SUFFIX)
            while piece := stream.read_buffer(_PIECE_BYTES):
                copy.write(piece)
                if copy.tell() == _PIECE_BYTES and not (is_log or may_be_trace(str(path), {})):
                    return  # A large file of something else, which a sync passes over.
