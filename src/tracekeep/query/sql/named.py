"""Queries with names: those that are shipped, and the user's own `.sql` files."""

import re
from pathlib import Path

from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.folder import printable

FOLDER = "queries"
_SHIPPED = Path(__file__).with_name(FOLDER)
_LITERALS = r"'[^']*'|\"[^\"]*\"|--.*|/\*[\s\S]*?\*/"


class NamedQuery(Struct):
    name: str
    # The comment on its first line.
    about: str
    parameters: list[str]
    sql: str
    # None if it is shipped.
    path: str | None
    # Why its file cannot be used. It is listed all the same.
    problem: str | None = None


def _files(folder: Path) -> dict[str, Path]:
    """The user's own come last, and so take the place of shipped ones of the same name."""
    return {
        printable(path.stem).lower(): path
        for place in (_SHIPPED, folder / FOLDER)
        for path in sorted(place.glob("*.[sS][qQ][lL]"))
    }


def _read(name: str, path: Path) -> NamedQuery:
    own = None if path.parent == _SHIPPED else printable(str(path))
    try:
        sql = path.read_text("utf-8-sig").strip()
    except OSError as error:
        return NamedQuery(name, "", [], "", own, f"cannot be read: {error.strerror}")
    except UnicodeDecodeError:
        return NamedQuery(name, "", [], "", own, "cannot be read: save it as UTF-8")
    about = sql.splitlines()[0].lstrip("- ").strip() if sql.startswith("--") else ""
    parameters = dict.fromkeys(re.findall(r"[:@$](\w+)", re.sub(_LITERALS, " ", sql)))
    return NamedQuery(name, about, [*parameters], sql, own)


def named_queries(folder: Path) -> list[NamedQuery]:
    return [_read(name, path) for name, path in sorted(_files(folder).items())]


def named_query(folder: Path, name: str) -> NamedQuery:
    files = _files(folder)
    if name.lower() not in files:
        raise NotFoundError(f"no query is named {name!r}. There are: {', '.join(sorted(files))}")
    found = _read(name.lower(), files[name.lower()])
    if found.problem:
        raise InvalidInputError(f"{found.path} {found.problem}")
    return found
