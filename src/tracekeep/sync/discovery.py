"""Finding trace files."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from tracekeep.evidence.files import is_sqlite
from tracekeep.evidence.signatures import database_signature, modified_at, signature
from tracekeep.runtimes.faults import RuntimeFaultError
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.places import Layout, Places, below, layout_at

_TRACE_SUFFIXES = (".jsonl", ".jsonl.zst")
# Exports and saved output. Most such files are something else, so their start must match.
_SAVED_SUFFIXES = (".json", ".ndjson", ".log", ".txt", ".out")
_HEADER_BYTES = 8192


class Scan:
    """The files under some roots that may be traces. Links below a root are not followed."""

    def __init__(self, roots: Iterable[str], known: dict[str, str | None], places: Places) -> None:
        # Path -> signature.
        self.files: dict[str, str] = {}
        # Those of the files that are SQLite databases.
        self.databases: set[str] = set()
        self.failures: dict[str, str] = {}
        # Each root's and folder's time, from before it was listed.
        self.times: dict[str, int | None] = {}
        self._known, self._places = known, places
        for root in roots:
            self.times[root] = modified_at(root)
            if os.path.isdir(root):
                self._folder(root)
            elif os.path.isfile(root):
                self._file(root, may_be_database=True)
                for runtime in runtimes().values():
                    for path in map(str, runtime.companions(PurePath(root))):
                        if os.path.isdir(path):
                            self._folder(path)
                        elif os.path.isfile(path):
                            self._file(path, may_be_database=False)

    def _folder(self, root: str) -> None:
        folders: list[tuple[str, Layout | None]] = [(root, None)]
        while folders:
            folder, layout = folders.pop()
            self.times[folder] = modified_at(folder)
            if layout is None:
                layout = layout_at(folder, self._places)
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        rest = None if layout is None else below(layout, entry.name)
                        if entry.is_dir(follow_symlinks=False):
                            if rest is None or any(rest):
                                folders.append((entry.path, rest))
                        elif entry.is_file(follow_symlinks=False) and (
                            entry.path in self._known or _fits(entry.path, rest)
                        ):
                            self._file(entry.path, is_database(entry.name))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.failures[folder] = error.strerror or str(error)

    def _file(self, path: str, may_be_database: bool) -> None:
        try:
            found = signature(os.stat(path))
            # One that was once named on the command line may be called anything.
            odd = not path.endswith(".jsonl") and self._known.get(path, found) != found
            if (may_be_database or odd) and is_sqlite(path):
                found = database_signature(path)
                self.databases.add(path)
            self.files[path] = found
        except FileNotFoundError:
            pass
        except OSError as error:
            self.failures[path] = error.strerror or str(error)


def is_database(path: str) -> bool:
    """Whether it has the name of some runtime's database."""
    return not path.endswith(".jsonl") and any(
        runtime.is_database(os.path.basename(path)) for runtime in runtimes().values()
    )


def may_be_trace(path: str, places: Places) -> bool:
    return _fits(path, layout_at(path, places))


def is_named_like_a_trace(path: str) -> bool:
    """Whether a file on another machine is worth fetching. It is not opened."""
    return _fits(path, layout_at(path, {}), unread=True)


def _fits(path: str, layout: Layout | None, unread: bool = False) -> bool:
    if layout is not None:
        return [] in layout
    if path.lower().endswith(_TRACE_SUFFIXES) or is_database(path):
        return True
    pure = PurePath(path)
    try:
        if any(runtime.claim_path(pure) for runtime in runtimes().values()):
            return True
    except RuntimeFaultError:  # Identifying the file reports that, and the others go on.
        return True
    return path.lower().endswith(_SAVED_SUFFIXES) and (unread or _starts_like_a_trace(path))


def _starts_like_a_trace(path: str) -> bool:
    pattern = b"|".join(filter(None, (each.header_pattern for each in runtimes().values())))
    try:
        with open(path, "rb") as stream:
            return bool(re.search(pattern, stream.read(_HEADER_BYTES)))
    except OSError:
        return False
