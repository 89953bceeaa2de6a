"""The history that runtimes keep in projects' own folders.

Only the folders that indexed Sessions worked in are looked in, by the file's name.
"""

import os
from contextlib import closing, suppress
from pathlib import Path

import apsw

from tracekeep.database import connect
from tracekeep.errors import TracekeepError
from tracekeep.folder import INDEX_FILE
from tracekeep.runtimes.registry import runtimes

_FOLDERS = "SELECT DISTINCT working_directory, repository FROM _sessions"


def project_files(folder: Path) -> list[str]:
    """Where such files would be, whether or not any is there."""
    writers, projects = [each for each in runtimes().values() if each.project_file], set[str]()
    # A sync mends an index that cannot be read, and then asks again.
    with (
        suppress(apsw.Error, TracekeepError),
        closing(connect(folder / INDEX_FILE, write=False)) as db,
    ):
        projects = {each for row in db.execute(_FOLDERS) for each in row if each}
    names = [each.project_file for each in writers if each.project_file]
    found = [os.path.join(each, name) for each in projects if _is_local(each) for name in names]
    lone = (path for each in writers for path in each.lone_files(Path.home(), os.environ))
    return sorted({*found, *map(str, lone)})


def _is_local(folder: str) -> bool:
    """A trace may name any folder, and Windows would connect to one that is on a server."""
    return os.path.isabs(folder) and "\0" not in folder and folder[:2].strip("/\\") != ""


def present(paths: list[str]) -> list[str]:
    """By their real paths. A repository may hold a link of that name, which could lead anywhere."""
    files = (path for path in paths if os.path.isfile(path) and not os.path.islink(path))
    return sorted(set(map(os.path.realpath, files)))
