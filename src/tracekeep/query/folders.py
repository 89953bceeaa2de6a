"""Telling when two paths are one folder spelled otherwise."""

import os
import posixpath
from collections.abc import Callable
from functools import cache
from unicodedata import normalize

from tracekeep.model.places import of_windows, slashed, spelling

_Identity = tuple[int, int]


def as_path(project: str) -> str | None:
    """The whole path that it is, with slashes. None if it is only a name or a part of a path."""
    if project.startswith(("~", "./", "../", ".\\", "..\\")) or project in (".", ".."):
        project = os.path.abspath(os.path.expanduser(project))
    path = slashed(project)
    return path if path.startswith("/") or of_windows(path) else None


def is_folder(path: str) -> Callable[[str], bool]:
    """A test of whether a working folder is this very one."""
    spellings = {spelling(path), spelling(_real(path))}
    return lambda directory: spelling(slashed(directory)) in spellings


def in_project(project: str, *, whole_names: bool) -> Callable[[str], bool]:
    """A test of working folders. A project is a folder, or any part of its path.

    With `whole_names`, a part must be whole names of folders.
    """
    whole = as_path(project)
    path = whole or slashed(project)
    if project.startswith("//"):  # A Windows share, or elsewhere just a doubled slash.
        readings = _Folder(path), _Folder(f"/{path.lstrip('/')}")
        return lambda directory: any(each.holds(directory) for each in readings)
    if whole:
        return _Folder(path).holds
    name = normalize("NFC", path and posixpath.normpath(path))

    def has_name(directory: str) -> bool:
        directory = normalize("NFC", slashed(directory))
        if not whole_names:
            return name.lower() in directory.lower()
        wanted = name.lower() if of_windows(directory) else name
        return f"/{wanted}/" in f"/{spelling(directory)}/" or f"/{name}/" in f"/{directory}/"

    return has_name


class _Folder:
    def __init__(self, path: str) -> None:
        self._identity_of = cache(_identity_of)
        self._real = cache(_real)
        self._identity = self._identity_of(path)
        self._spellings = {spelling(path), spelling(self._real(path))}

    def holds(self, directory: str) -> bool:
        path = slashed(directory)
        return self._is_above(path) or self._is_above(self._real(path))

    def _is_above(self, path: str) -> bool:
        """If both paths exist here, the file system says whether they are one folder."""
        path = posixpath.normpath(path)
        while path:
            identity = self._identity and self._identity_of(path)
            if identity == self._identity if identity else spelling(path) in self._spellings:
                return True
            parent = posixpath.dirname(path)
            path = parent if parent != path else ""
        return False


def _is_local(path: str) -> bool:
    """A path comes from a trace, so no other host is ever asked about one."""
    return os.path.isabs(path) and not path.startswith("//") and "\0" not in path


def _identity_of(path: str) -> _Identity | None:
    try:
        found = os.stat(path) if _is_local(path) else None
    except (OSError, UnicodeError):
        return None
    return (found.st_dev, found.st_ino) if found and found.st_ino else None


def _real(path: str) -> str:
    try:
        return slashed(os.path.realpath(path)) if _is_local(path) else path
    except (OSError, UnicodeError):
        return path
