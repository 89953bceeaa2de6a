"""What a folder's path alone says of it. The path may be of any system, and is never opened."""

import posixpath
import re
from typing import NamedTuple
from unicodedata import normalize

_EXTENDED = re.compile(r"^//[?.]/(unc/)?", re.I)
of_windows = re.compile(r"[A-Za-z]:(?:/|$)|//[^/]").match
# On macOS these are links into `/private`.
_PRIVATE = re.compile(r"^/private(?=/(?:tmp|var|etc)(?:/|$))")

_DRIVE = r"(?:[a-z]:|/mnt/[a-z]|/[a-z]|//wsl[^/]*/[^/]+)?"
_HOME = re.compile(rf"{_DRIVE}(?:/(?:var/|usr/|export/)?(?:home|users)/[^/]+|/root|~)(?=/|$)", re.I)
_SHARED = re.compile(
    rf"{_DRIVE}(?:/(?:home|users|mnt|media|volumes|var|usr|opt|srv|private))?|{_HOME.pattern}"
    r"|(?:.*/)?(?:tmp|temp)|/var/folders(?:/[^/]+){0,3}|/dev/shm",
    re.I,
)
# Where people keep their projects.
_SHELF = re.compile(
    r"(?:.*/)?(?:projects?|repos|repositories|src|sources?|code|coding|dev|devel|development|work"
    r"|workspaces?|git|github(?:\.com)?|documents|desktop|downloads|sites|onedrive|dropbox)",
    re.I,
)

# Worktrees within their repository, or in a folder beside it that is named after it.
_WITHIN = re.compile(r"(.+?)/(?:\.[\w-]+/worktrees|\.worktrees?|\.trees|\.conductor)/[^/]+", re.I)
_BESIDE = re.compile(r"(.*?[^/._-])[._-]+(?:worktrees?|wt)/[^/]+", re.I)
# Worktrees that a tool keeps in one place for all repositories.
_ELSEWHERE = (
    re.compile(r".*?/\.codex/worktrees/[^/]+/([^/]+)", re.I),
    re.compile(r".*?/(?:conductor/workspaces|\.?(?:[\w-]+-)?worktrees?|wt)/([^/]+)(?=/[^/])", re.I),
)


class Worktree(NamedTuple):
    # The worktree's own folder, or one that holds the worktrees of this repository only.
    folder: str
    # The repository's main folder if the path tells it, and otherwise that folder's name.
    main: str | None
    name: str | None
    # Whether it is a worktree even if that main folder was never seen.
    is_certain: bool = True


# Before a project's folder, a filter for that project without others that lie under it.
ALONE = "="


def slashed(path: str) -> str:
    return _EXTENDED.sub(lambda prefix: "//" if prefix[1] else "", path.replace("\\", "/"))


def spelling(path: str) -> str:
    """The same for slashed paths that are one folder on the system that they seem to be of."""
    path = posixpath.normpath(normalize("NFC", path))
    return (path.lower() if of_windows(path) else _PRIVATE.sub("", path)).rstrip("/")


def last_name(folder: str) -> str:
    return folder.rpartition("/")[2].lower()


def home_of(folder: str) -> str | None:
    found = _HOME.match(folder)
    return found[0] if found else None


def is_shared(folder: str) -> bool:
    """Whether unrelated work lies below it even if it is a repository, as a home folder may be."""
    return bool(_SHARED.fullmatch(folder))


def is_shelf(folder: str) -> bool:
    """Whether its name is one that people give to a folder of projects."""
    return bool(_SHELF.fullmatch(folder))


def worktree_of(folder: str) -> Worktree | None:
    """The worktree that the folder is, or lies in."""
    if (found := _WITHIN.match(folder)) and not is_shared(found[1].rstrip("/")):
        return Worktree(found[0], found[1], None)
    for pattern in _ELSEWHERE:
        found = pattern.match(folder)
        if found and ("/." in found[0] or "/conductor/workspaces/" in found[0].lower()):
            return Worktree(found[0], None, found[1].lower())
    if beside := _BESIDE.match(folder):
        return Worktree(beside[0], beside[1], None, is_certain=False)
    return Worktree(found[0], None, found[1].lower(), is_certain=False) if found else None
