"""Telling when two paths are one folder spelled otherwise."""

import os
import posixpath
import re
from collections.abc import Callable
from functools import cache
from unicodedata import normalize

_EXTENDED = re.compile(r"^//[?.]/(unc/)?", re.I)
_OF_WINDOWS = re.compile(r"[A-Za-z]:(?:/|$)|//[^/]").match
# On macOS these are links into `/private`.
_PRIVATE = re.compile(r"^/private(?=/(?:tmp|var|etc)(?:/|$))")

_Identity = tuple[int, int]


def in_project(project: str, *, whole_names: bool) -> Callable[[str], bool]:
    """A test of working folders. A project is a folder, or any part of its path.

    With `whole_names`, a part must be whole names of folders.
    """
    if project.startswith(("~", "./", "../", ".\\", "..\\")) or project in (".", ".."):
        project = os.path.abspath(os.path.expanduser(project))
    path = _slashed(project)
    if project.startswith("//"):  # A Windows share, or elsewhere just a doubled slash.
        readings = _Folder(path), _Folder(f"/{path.lstrip('/')}")
        return lambda directory: any(each.holds(directory) for each in readings)
    if path.startswith("/") or _OF_WINDOWS(path):
        return _Folder(path).holds
    name = normalize("NFC", path and posixpath.normpath(path))

    def has_name(directory: str) -> bool:
        directory = normalize("NFC", _slashed(directory))
        if not whole_names:
            return name.lower() in directory.lower()
        wanted = name.lower() if _OF_WINDOWS(directory) else name
        return f"/{wanted}/" in f"/{_spelling(directory)}/" or f"/{name}/" in f"/{directory}/"

    return has_name


def _slashed(path: str) -> str:
    return _EXTENDED.sub(lambda prefix: "//" if prefix[1] else "", path.replace("\\", "/"))


def _spelling(path: str) -> str:
    """The same for paths that are one folder on the system that they seem to be of."""
    path = posixpath.normpath(normalize("NFC", path))
    return (path.lower() if _OF_WINDOWS(path) else _PRIVATE.sub("", path)).rstrip("/")


class _Folder:
    def __init__(self, path: str) -> None:
        self._identity_of = cache(_identity_of)
        self._real = cache(_real)
        self._identity = self._identity_of(path)
        self._spellings = {_spelling(path), _spelling(self._real(path))}

    def holds(self, directory: str) -> bool:
        path = _slashed(directory)
        return self._is_above(path) or self._is_above(self._real(path))

    def _is_above(self, path: str) -> bool:
        """If both paths exist here, the file system says whether they are one folder."""
        path = posixpath.normpath(path)
        while path:
            identity = self._identity and self._identity_of(path)
            if identity == self._identity if identity else _spelling(path) in self._spellings:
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
        return _slashed(os.path.realpath(path)) if _is_local(path) else path
    except (OSError, UnicodeError):
        return path
