"""Read-only SQL, with the schema beside it."""

import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import History
from tracekeep.errors import InvalidInputError, UnknownNameError
from tracekeep.ledger.records.ids import is_uuid
from tracekeep.model.ids import STRIDE
from tracekeep.web.rendering import link, page
from tracekeep.web.site import site_of, text

_schema = cache(History.schema)
_MOST_LINKS = 12
# Also `call_item_id`, `min(item_id)` and `item_id:1`, which is the second column of that name.
_ID_COLUMN = re.compile(
    r"(?:(?:min|max)\()?(?:\w+[._])?"
    r"((?:session|loop|item|blob|record|source|agent)_ids?|uuid)\)?(?::\d+)?",
    re.IGNORECASE,
)
_PAGES = {
    "session_id": "/sessions/",
    "item_id": "/items/",
    "blob_id": "/items/",
    "record_id": "/records/",
}


def sql(request: Request) -> Response:
    result, problem = None, None
    if query := text(request, "q"):
        try:
            result = site_of(request).history.sql(query, limit=200, max_bytes=1 << 20, timeout=10)
        except UnknownNameError as error:
            problem = f"{error.cause}. {_advice(error.cause)}"
        except InvalidInputError as error:
            problem = str(error)
    values = {"schema": _schema(), "result": result, "problem": problem, "links_of": _links}
    return page(request, "sql.html", 400 if problem else 200, **values)


def _advice(cause: str) -> str:
    relations = _schema().relations
    names = {
        "no such table": {relation.name for relation in relations},
        "no such column": {column.name for each in relations for column in each.columns},
    }
    kind, _, name = cause.partition(": ")
    name = name.rpartition(".")[2].lower()
    close = get_close_matches(name, sorted(names.get(kind, ())), 1)
    hint = f"Did you mean {close[0]}? " if close and close != [name] else ""
    return f"{hint}The relations, their columns and the functions are listed on this page."


def _links(column: str, value: Any) -> list[tuple[Any, str]]:
    """Each id in a value, with the address of what it names."""
    if not (found := _ID_COLUMN.fullmatch(column)):
        return []
    kind, ids = found[1].lower(), [value]
    if kind.endswith("_ids") and isinstance(value, str):
        with suppress(msgspec.DecodeError):
            kind, ids = kind[:-1], msgspec.json.decode(value, type=list[int])
    targets = [(each, _target(kind, each)) for each in ids[:_MOST_LINKS]]
    linked = [(each, target) for each, target in targets if target]
    if linked and len(ids) > _MOST_LINKS:
        query = f"SELECT value AS {kind} FROM json_each('{ids[_MOST_LINKS:][:200]}')"
        linked.append((f"and {len(ids) - _MOST_LINKS:,} more", link("/sql", q=query)))
    return linked


def _target(kind: str, value: Any) -> str | None:
    if isinstance(value, str) and is_uuid(value):
        area = {"uuid": "/ledger/records/", "agent_id": "/ledger/"}.get(kind)
        return area and area + quote(value)
    if not isinstance(value, int) or value < 0:
        return None
    if kind == "loop_id":
        return f"/sessions/{value // STRIDE}?loop={value % STRIDE}#l{value}"
    if kind == "source_id":
        return link("/sql", q=f"SELECT * FROM sources WHERE source_id = {value}")
    return _PAGES[kind] + str(value) if kind in _PAGES else None


ROUTES = [Route("/sql", sql)]
