"""Where a path that a call names leads. It may be of any system, and is never opened."""

import posixpath
import re
from functools import lru_cache

from tracekeep.model.edits import Edit
from tracekeep.model.places import home_of, of_windows, slashed

# A path that no folder is put before. `$` begins a folder that only the shell knew.
is_rooted = re.compile(r"[/~$]|[A-Za-z]:(?:/|$)").match
_is_of_windows = re.compile(r"[A-Za-z]:[/\\]|\\\\|\.\.?\\").match
_DRIVE_IN_BASH = re.compile(r"(?:/cygdrive)?/([A-Za-z])(?=/|$)")
_DRIVE_IN_URI = re.compile(r"^/(?=[A-Za-z]:/)")


@lru_cache(4096)
def resolved(path: str, folder: str | None) -> str:
    """The path with forward slashes, and from the root if the folder is."""
    if path.startswith("file://"):
        from urllib.parse import unquote

        path = _DRIVE_IN_URI.sub("", unquote(path.removeprefix("file://")))
    if folder and _is_of_windows(folder):
        folder = slashed(folder)
    on_windows = bool(folder and of_windows(folder))
    # Elsewhere a backslash may be part of a name.
    if "\\" in path and (on_windows or _is_of_windows(path)):
        path = slashed(path)
    if on_windows and (drive := _DRIVE_IN_BASH.match(path)):
        path = f"{drive[1]}:{path[drive.end() :]}"
    if folder:
        if path == "~" or path.startswith("~/"):
            path = (home_of(folder) or "~") + path[1:]
        elif not is_rooted(path):
            path = f"{folder.rstrip('/')}/{path}"
    if "/." in path or "//" in path or path.startswith(".") or path.endswith("/"):
        path = posixpath.normpath(path)
    return path[0].upper() + path[1:] if path[1:3] == ":/" else path


def place(edit: Edit, folder: str | None) -> Edit:
    """Resolve the edit's paths, and return it."""
    edit.path = resolved(edit.path, folder)
    edit.new_path = edit.new_path and resolved(edit.new_path, folder)
    return edit
