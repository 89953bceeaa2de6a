"""Finding the files that hold history."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from tracekeep.evidence import set_aside
from tracekeep.evidence.files import is_sqlite
from tracekeep.evidence.signatures import database_signature, modified_at, signature
from tracekeep.runtimes.faults import RuntimeFaultError
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.keeping import (
    DATABASE_SUFFIXES,
    LARGEST_KEPT_BYTES,
    Fate,
    fate_of,
    fits_layout,
    holds_traces,
    ids_in,
    is_credential,
    is_private,
    is_ruled_out,
    is_session_data,
    names_a_session,
)
from tracekeep.sync.logins import is_login_file
from tracekeep.sync.places import Places, Spot, is_within, roots_of, spot_in_home, spot_of

_TRACE_SUFFIXES = (".jsonl", ".jsonl.zst")
# Exports and saved output. Most such files are something else, so their start must match.
_SAVED_SUFFIXES = (".json", ".ndjson", ".log", ".txt", ".out")
_HEADER_BYTES = 8192
_SET_ASIDE = f".jsonl{set_aside.MARK}"


class _Folder(NamedTuple):
    path: str
    spot: Spot | None
    # The length of the place of the link that led here, if one did.
    linked_at: int = 0


class Scan:
    """The files under some roots that may be history.

    Below a root, links are followed only to a runtime's project folders and traces.
    """

    def __init__(self, roots: Iterable[str], known: dict[str, str | None], places: Places) -> None:
        # Path -> signature.
        self.files: dict[str, str] = {}
        # Those of the files that are SQLite databases.
        self.databases: set[str] = set()
        self.failures: dict[str, str] = {}
        # What is in a runtime's folders of history and is not archived -> its bytes.
        self.left_out: dict[str, int] = {}
        # The time of each root and folder that may hold traces, from before it was listed.
        self.times: dict[str, int | None] = {}
        self._known, self._places = known, places
        self._followed = roots_of(places)
        for root in roots:
            if (at := modified_at(root)) is None:  # As most runtimes' are.
                self.times[root] = None
                continue
            spot = spot_of(root, places)
            if spot is None or holds_traces(spot) or not is_session_data(spot):
                self.times[root] = at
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
        folders = [_Folder(root, None)]
        while folders:
            folder = folders.pop()
            if folder.spot is None:
                folder = folder._replace(spot=spot_of(folder.path, self._places))
                if folder.spot and is_ruled_out(folder.spot):
                    continue
            if not folder.spot or holds_traces(folder.spot) or not is_session_data(folder.spot):
                self.times[folder.path] = modified_at(folder.path)
            try:
                with os.scandir(folder.path) as entries:
                    for entry in entries:
                        if entry.path in self._known and entry.is_file(follow_symlinks=False):
                            self._file(entry.path, may_be_database(entry.name))
                        else:
                            folders += self._entry(entry, folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self.failures[folder.path] = error.strerror or str(error)

    def _entry(self, entry: os.DirEntry[str], folder: _Folder) -> list[_Folder]:
        """Take it, name it or pass it over. Return it if it is a folder to look in."""
        spot = folder.spot and folder.spot.child(entry.name)
        if spot and is_ruled_out(spot):
            return []
        if entry.is_dir(follow_symlinks=False):
            # A project's folder is entered whatever it is called.
            may_be_project = not folder.spot or (
                holds_traces(folder.spot) and not names_a_session(folder.spot)
            )
            is_never = spot and not may_be_project and fate_of(spot) is Fate.NEVER
            return [] if is_never else [_Folder(entry.path, spot, folder.linked_at)]
        if entry.is_symlink():
            return self._link(entry, folder.spot, spot) if folder.spot and spot else []
        if entry.is_file():
            spot = spot or spot_of(entry.path, self._places)
            if _fits(entry.path, spot):
                self._file(entry.path, is_database(entry.name))
            elif spot and (fate := fate_of(spot)) is not Fate.NEVER:
                # A link may lead anywhere, so only the names below it say whose a file is.
                below = spot.place[folder.linked_at :]
                is_sure = (
                    not folder.linked_at or ids_in(spot.runtime, below) or is_session_data(spot)
                )
                self._other_file(entry, bool(fate is Fate.KEPT and is_sure))
        return []

    def _other_file(self, entry: os.DirEntry[str], is_kept: bool) -> None:
        with suppress(FileNotFoundError):
            size = entry.stat().st_size
            if is_kept and _has_room(entry.name, size) and not is_login_file(entry.path, size):
                self._file(entry.path, may_be_database=True)
            elif size:
                self.left_out[entry.path] = size

    def _link(self, entry: os.DirEntry[str], parent: Spot, spot: Spot) -> list[_Folder]:
        target = os.path.realpath(entry.path)
        here = os.path.realpath(os.path.dirname(entry.path))
        is_loop = is_within(here, [target]) or is_within(entry.path, [target])
        if is_loop or is_within(target, self._followed) or not os.path.exists(target):
            return []
        name, in_a_home = os.path.basename(target), spot_in_home(target, self._places)
        if in_a_home and (not in_a_home.place or fate_of(in_a_home) is Fate.NEVER):
            return []
        is_folder = os.path.isdir(target)
        if is_folder and holds_traces(parent) and not names_a_session(parent):
            if not (name.startswith(".") and is_private(name)):
                self._followed.append(target)
                return [_Folder(entry.path, spot, len(spot.place))]
        elif is_private(name) or fate_of(spot) is Fate.NEVER:
            pass
        elif name.endswith(_TRACE_SUFFIXES) and os.path.isfile(target) and _fits(entry.path, spot):
            self._file(entry.path, may_be_database=False)
        else:
            self.left_out[entry.path] = 0 if is_folder else os.path.getsize(target)
        return []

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


def may_be_database(path: str) -> bool:
    return path.endswith(DATABASE_SUFFIXES) or is_database(path)


def is_database(path: str) -> bool:
    """Whether it has the name of some runtime's database."""
    return not path.endswith(".jsonl") and any(
        runtime.is_database(os.path.basename(path)) for runtime in runtimes().values()
    )


def may_be_trace(path: str, places: Places) -> bool:
    """Whether a sync of its folder would take it, as a trace or as a file that is only kept."""
    spot = spot_of(path, places)
    if spot and is_ruled_out(spot):
        return False
    return _fits(path, spot) or bool(spot and fate_of(spot) is Fate.KEPT)


def is_worth_fetching(path: str, size: int) -> bool:
    """The same for a file on another machine, which is not opened."""
    spot = spot_of(path, {})
    if spot and is_ruled_out(spot):
        return False
    is_kept = spot is not None and fate_of(spot) is Fate.KEPT and _has_room(path, size)
    return is_kept or _fits(path, spot, unread=True)


def _has_room(path: str, size: int) -> bool:
    """For a file that no reader knows. A database is kept as rows."""
    return size <= LARGEST_KEPT_BYTES or may_be_database(path)


def is_only_kept(path: str, spot: Spot) -> bool:
    """Whether no runtime is asked about the file."""
    return not _fits(path, spot) and fate_of(spot) is Fate.KEPT


def _fits(path: str, spot: Spot | None, unread: bool = False) -> bool:
    if spot is not None:
        if not holds_traces(spot):
            return is_database(path)
        if spot.runtime.layout:
            return fits_layout(spot) or spot.place in spot.runtime.folders
        if is_credential(name := os.path.basename(path)) and not ids_in(spot.runtime, name):
            return False
    if _SET_ASIDE in os.path.basename(path):
        return True
    if path.lower().endswith(_TRACE_SUFFIXES) or is_database(path):
        return True
    pure = PurePath(path)
    try:
        if any(runtime.claim_path(pure) for runtime in runtimes().values()):
            return True
    except RuntimeFaultError:  # Identifying the file reports that, and the others go on.
        return True
    if not path.lower().endswith(_SAVED_SUFFIXES):
        return False
    # A file that cannot be looked into is copied to a worker's disk, where no login belongs.
    return not is_private(os.path.basename(path)) if unread else _starts_like_a_trace(path)


def _starts_like_a_trace(path: str) -> bool:
    pattern = b"|".join(filter(None, (each.header_pattern for each in runtimes().values())))
    try:
        with open(path, "rb") as stream:
            return bool(re.search(pattern, stream.read(_HEADER_BYTES)))
    except OSError:
        return False
