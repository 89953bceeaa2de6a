"""An Item with the rule that made it, and its Records with their seals."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tracekeep.api import History, Record, Seal
from tracekeep.errors import DamagedError, NotFoundError
from tracekeep.model.ids import STRIDE
from tracekeep.web.rendering import page
from tracekeep.web.site import number, path_id, site_of

# In characters: a page of long text, and the start of it that stands among other things.
_PART, _PREVIEW = 100_000, 10_000
_MOST_LISTED = 8
_STATUSES = """SELECT record_id, status FROM records
WHERE record_id IN (SELECT value FROM json_each(?))"""


class ShownRecord(NamedTuple):
    record_id: int
    # As in the relation `records`. None if it is not indexed.
    status: str | None
    # None if `damage` has cost its bytes.
    record: Record | None = None
    text: str = ""
    seal: Seal | None = None
    damage: str = ""


def item(request: Request) -> Response:
    history = site_of(request).history
    session, found = history.item(path_id(request))
    values = {
        "position": found.loop_id and found.loop_id % STRIDE,
        "shown_records": _shown(history, found.record_ids[:_MOST_LISTED]),
        "images": 0,
    }
    with suppress(DamagedError):  # The page says so beside the Record.
        values["images"] = min(len(history.item_images(found.item_id)), 4 * _MOST_LISTED)
    values |= {"offset": number(request, "offset") or 0, "size": _PART, "preview": _PREVIEW}
    return page(request, "evidence.html", 200, session=session, item=found, **values)


def image(request: Request) -> Response:
    history, index = site_of(request).history, path_id(request, "index")
    for found in history.item_images(path_id(request))[index : index + 1]:
        return Response(found.data, media_type=f"image/{found.kind}")
    raise NotFoundError("the trace names that image, but does not hold it")


def record(request: Request) -> Response:
    history, record_id = site_of(request).history, path_id(request)
    (shown,), items = _shown(history, [record_id]), history.items_of(record_id, _MOST_LISTED)
    offset = number(request, "offset") or 0
    return page(request, "record.html", shown=shown, items=items, offset=offset, size=_PART)


def _shown(history: History, record_ids: list[int]) -> list[ShownRecord]:
    rows = history.sql(_STATUSES, [str(record_ids)]).rows
    statuses = {row["record_id"]: row["status"] for row in rows}
    return [_read(history, each, statuses.get(each)) for each in record_ids]


def _read(history: History, record_id: int, status: str | None) -> ShownRecord:
    try:
        found = history.record(record_id)
    except DamagedError as error:
        return ShownRecord(record_id, status, damage=str(error))
    content = found.content
    with suppress(ValueError, RecursionError):
        content = msgspec.json.format(content, indent=2)
    text = content.decode(errors="replace")
    return ShownRecord(record_id, status, found, text, history.seal(record_id))


ROUTES = [
    Route("/items/{id:int}", item),
    Route("/items/{id:int}/images/{index:int}", image),
    Route("/records/{id:int}", record),
]
