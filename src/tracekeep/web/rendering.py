"""The export's Jinja environment, with the web view's templates in front of its own."""

from collections.abc import Iterable
from functools import cache, partial
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from tracekeep.model.ids import STRIDE
from tracekeep.pages import wording
from tracekeep.pages.rendering import templates, verbatim
from tracekeep.runtimes.registry import runtimes
from tracekeep.web.assets import assets
from tracekeep.web.timeline import timeline_bars


@cache
def _environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("tracekeep.web"), PackageLoader("tracekeep.pages")])
    environment = templates().overlay(loader=loader)
    environment.globals = environment.globals | {
        "assets": {asset.name: path for path, asset in assets().items()},
        "runtimes": list(runtimes()),
        "link": link,
        "timeline_bars": timeline_bars,
        "stride": STRIDE,
    }
    filters = (counted, compact, path_end, when, highlighted, readable, session_path)
    environment.filters = environment.filters | {each.__name__: each for each in filters}
    return environment


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """In the template, `given` has the parameters, and `here` links to them with changes."""
    given = {name: value for name, value in request.query_params.items() if name != "token"}
    path = request.scope["path"]
    here = partial(link, path, given)
    html = _environment().get_template(template).render(values, given=given, here=here, path=path)
    return HTMLResponse(html.encode(errors="replace"), status)


def link(path: str, given: dict[str, Any] | None = None, /, **changes: Any) -> str:
    kept = {k: v for k, v in ((given or {}) | changes).items() if v is not None and v != ""}
    return f"{path}?{urlencode(kept, errors='replace')}" if kept else path


def session_path(native_id: str) -> str:
    return f"/s/{quote(native_id, safe='')}"


def spool() -> "SpooledTemporaryFile[bytes]":
    return SpooledTemporaryFile(8 << 20)


def download(file: "SpooledTemporaryFile[bytes]", name: str) -> Response:
    """A file that was written whole, so that a failure is an error page and not a short file."""

    def chunks() -> Iterable[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, 1 << 20), b"")

    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def compact(number: float | None) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number and number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number or 0:g}"


def path_end(path: str | None, parts: int = 1) -> str:
    names = (path or "").replace("\\", "/").rstrip("/").split("/")
    return wording.shortened("/".join(names[-parts:]), 80)


def when(at: int | None) -> Markup:
    """In UTC, which the script turns into the reader's time."""
    return Markup(f"<time>{wording.time(at)}</time>")


def highlighted(text: str, marks: list[tuple[int, int]]) -> Markup:
    pieces, done = [], 0
    for start, end in marks:
        found = Markup('<mark class="hit">{}</mark>').format(verbatim(text[start:end]))
        pieces += [verbatim(text[done:start]), found]
        done = end
    return Markup().join([*pieces, verbatim(text[done:])])


def readable(value: Any, longest: int) -> str:
    if isinstance(value, bytes):
        value = value[:longest].hex()
    text = (
        value
        if isinstance(value, str)
        else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )
    return text if len(text) <= longest else text[:longest] + "…"
