"""Finding the input's files, a few folders at a time."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from posixpath import basename
from typing import NamedTuple

from pyarrow import fs

from tracekeep.batch.job import InputFile
from tracekeep.errors import NotFoundError
from tracekeep.evidence.signatures import signature
from tracekeep.export.parquet.dataset import REQUESTS_AT_ONCE
from tracekeep.export.parquet.location import Location
from tracekeep.export.parquet.writer import PRIVATE, is_ours
from tracekeep.folder import printable
from tracekeep.sync.discovery import is_worth_fetching, may_be_database

# An SQLite database's latest rows may be in this file beside it.
LOG_SUFFIX = "-wal"
# An object's time is in whole seconds, so one this new may change again and look the same.
_UNSETTLED_SECONDS = 2


class _Folder(NamedTuple):
    folders: list[str]
    files: list[InputFile]
    # By name.
    problems: dict[str, str]


def list_files(location: Location, fail: Callable[[str, str], None]) -> Iterator[InputFile]:
    """Those that a sync may take. An output among them may hold traces beside its own."""
    read = _on_disk if location.is_local else _in_store
    waiting = [""]
    with location.errors(), ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        if location.filesystem.get_file_info(location.root).type != fs.FileType.Directory:
            raise NotFoundError(f"there is no folder {location}")
        each_of = map if location.is_local else pool.map
        while waiting:
            names, waiting[-REQUESTS_AT_ONCE:] = waiting[-REQUESTS_AT_ONCE:], []
            for found in each_of(lambda name: read(location, name), names):
                waiting += [f"{n}/" for n in found.folders if basename(n) != PRIVATE]
                for name, problem in found.problems.items():
                    fail(location.uri(name), problem)
                yield from _traces(location, found.files)


def _traces(location: Location, files: list[InputFile]) -> Iterator[InputFile]:
    logs = {file.name: file.signature for file in files if file.name.endswith(LOG_SUFFIX)}
    for file in files:
        if is_ours(basename(file.name)):
            continue
        if is_worth_fetching(path := os.path.normpath(location.path(file.name)), file.size):
            log = logs.get(file.name + LOG_SUFFIX) if may_be_database(path) else None
            yield file._replace(signature=f"{file.signature} {log}") if log else file


def _on_disk(location: Location, folder: str) -> _Folder:
    """Not through pyarrow, which follows links and knows no time of change."""
    found = _Folder([], [], {})
    try:
        entries = list(os.scandir(location.path(folder)))
    except OSError as error:
        if not folder:
            raise
        found.problems[folder] = error.strerror or str(error)
        return found
    for entry in entries:
        name = folder + entry.name
        try:
            is_folder = entry.is_dir(follow_symlinks=False)
            if printable(name) != name:
                if is_folder or is_worth_fetching(entry.path, 0):
                    found.problems[printable(name)] = "its name is not UTF-8"
            elif is_folder:
                found.folders.append(name)
            elif entry.is_file(follow_symlinks=False):
                stat = entry.stat()
                found.files.append(InputFile(name, stat.st_size, signature(stat)))
        except FileNotFoundError:
            continue
        except OSError as error:
            found.problems[name] = error.strerror or str(error)
    return found


def _in_store(location: Location, folder: str) -> _Folder:
    found, settled = _Folder([], [], {}), (time.time() - _UNSETTLED_SECONDS) * 1e9
    selector = fs.FileSelector(location.path(folder.rstrip("/")), allow_not_found=bool(folder))
    for entry in location.filesystem.get_file_info(selector):
        name = folder + entry.base_name
        if entry.base_name in ("", ".", ".."):
            found.problems[name] = "no file on a disk could have this name"
        elif entry.is_file:
            at = entry.mtime_ns if (entry.mtime_ns or settled) < settled else secrets.token_hex(8)
            found.files.append(InputFile(name, entry.size, f"{entry.size} {at}"))
        else:
            found.folders.append(name)
    return found
