"""Queries with names: those that are shipped, and the user's own `.sql` files."""

import re
from pathlib import Path

from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError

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


def _files(folder: Path) -> dict[str, Path]:
    """The user's own come last, and so take the place of shipped ones of the same name."""
    return {
        path.stem.lower(): path
        for place in (_SHIPPED, folder / FOLDER)
        for path in sorted(place.glob("*.[sS][qQ][lL]"))
    }


def _read(name: str, path: Path) -> NamedQuery:
    try:
        sql = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInputError(f"{path} cannot be read as UTF-8 text: {error}") from None
    about = sql.splitlines()[0].lstrip("- ").strip() if sql.startswith("--") else ""
    parameters = dict.fromkeys(re.findall(r"[:@$](\w+)", re.sub(_LITERALS, " ", sql)))
    return NamedQuery(
        name, about, [*parameters], sql, None if path.parent == _SHIPPED else str(path)
    )


def named_queries(folder: Path) -> list[NamedQuery]:
    return [_read(name, path) for name, path in sorted(_files(folder).items())]


def named_query(folder: Path, name: str) -> NamedQuery:
    files = _files(folder)
    if name.lower() not in files:
        raise NotFoundError(f"no query is named {name!r}. There are: {', '.join(sorted(files))}")
    return _read(name.lower(), files[name.lower()])
