"""A Session, a page at a time."""

import re
import time
from typing import BinaryIO

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from tracekeep.api import History, Session
from tracekeep.model.ids import STRIDE
from tracekeep.model.item_refs import id_in_ref
from tracekeep.web.proof_download import Extent, proof_download
from tracekeep.web.rendering import download, link, page
from tracekeep.web.site import number, path_id, site_of, text

_RECENT_MS = 15 * 60_000
_OUTLINED_LOOPS = 100
# In characters: the most that is unfolded, and how much of that comes before a match.
_UNFOLDED, _BEFORE_MATCH = 100_000, 2_000


def session(request: Request) -> Response:
    place = {name: number(request, name) for name in ("after", "before", "item", "loop")}
    end = text(request, "at") == "end"
    window, overview = site_of(request).history.page(path_id(request), end=end, **place)
    recent = time.time() * 1000 - (window.transcript.session.last_active_at or 0) < _RECENT_MS
    published = site_of(request).traces.published(window.transcript.session, 0, 1)
    values = {"recent": recent, "published": published}
    return page(request, "reading.html", 200, window=window, overview=overview, **values)


def outline(request: Request) -> Response:
    history, offset = site_of(request).history, number(request, "offset") or 0
    found = history.session(path_id(request))
    loops = f"{offset}-{offset + _OUTLINED_LOOPS - 1}" if found.loops else None
    requests = history.outline(name_of(found), loops=loops).requests
    paging = {"offset": offset, "size": _OUTLINED_LOOPS}
    return page(request, "outline.html", 200, session=found, requests=requests, **paging)


def item_text(request: Request) -> Response:
    """What the script puts into an Item that is unfolded."""
    history = site_of(request).history
    _, item = history.item(path_id(request))
    start = _start_for(item.text or "", request.query_params.getlist("mark"))
    values = {"item": item, "arguments": history.arguments(item.item_id), "start": start}
    return page(request, "unfolded.html", 200, size=_UNFOLDED, **values)


def _start_for(whole: str, marks: list[str]) -> int:
    """Where to begin, so that the longest of a search's matches is shown."""
    words = max(marks, key=len, default="").split()
    found = re.search(r"\s+".join(map(re.escape, words)), whole)
    return max(found.start() - _BEFORE_MATCH, 0) if found and found.end() > _UNFOLDED else 0


def named(request: Request) -> Response:
    """A link that anyone can make from what the commands print."""
    history, name = site_of(request).history, request.path_params["name"]
    if item_id := id_in_ref(name):
        return to_item(history, item_id)
    found = history.session(name)
    loop = number(request, "loop")
    anchor = "" if loop is None else f"#l{found.session_id * STRIDE + loop}"
    return RedirectResponse(link(f"/sessions/{found.session_id}", loop=loop) + anchor)


def to_item(history: History, item_id: int) -> Response:
    found, _ = history.item(item_id)
    return RedirectResponse(link(f"/sessions/{found.session_id}", item=item_id) + f"#i{item_id}")


def proof(request: Request) -> Response:
    history, item = site_of(request).history, number(request, "item")
    found = history.session(path_id(request))

    def write(file: BinaryIO) -> Extent:
        summary = history.prove(name_of(found), file, item=item)
        return Extent(summary.records, summary.withheld)

    back = f"/sessions/{found.session_id}" if item is None else f"/items/{item}"
    return proof_download(request, f"session-{found.session_id}", back, write)


def export(request: Request) -> Response:
    history = site_of(request).history
    found = history.session(path_id(request))
    return download(
        f"session-{found.session_id}.html",
        lambda file: history.export(name_of(found), to=file, format="html"),
    )


def name_of(found: Session) -> str:
    return f"{found.runtime}:{found.native_id}"


ROUTES = [
    Route("/sessions/{id:int}", session),
    Route("/sessions/{id:int}/outline", outline),
    Route("/items/{id:int}/text", item_text),
    Route("/sessions/{id:int}/proof", proof),
    Route("/sessions/{id:int}/export", export),
    Route("/s/{name:path}", named),
]
