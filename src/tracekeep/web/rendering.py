"""Responses: pages, whose templates extend those of the HTML export, and downloads."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from tracekeep.export.html.environment import templates
from tracekeep.model.ids import STRIDE, is_ledger_record
from tracekeep.runtimes.registry import runtimes
from tracekeep.web import formatting as f
from tracekeep.web.assets import assets

_IN_MEMORY, _PIECE = 8 << 20, 1 << 20


@cache
def _environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("tracekeep.web"), PackageLoader("tracekeep.export.html")])
    environment = templates().overlay(loader=loader)
    environment.globals = environment.globals | {
        "assets": {asset.name: path for path, asset in assets().items()},
        "runtimes": list(runtimes()),
        "link": link,
        "timeline_bars": f.timeline_bars,
        "stride": STRIDE,
        "is_ledger_record": is_ledger_record,
    }
    filters = (f.path_end, f.when, f.highlighted, f.readable, f.session_path)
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


def download(name: str | Callable[[], str], write: Callable[[BinaryIO], object]) -> Response:
    """Written whole first, so a failure is an error page. `name` may depend on the writing."""
    file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (the response closes it)
    write(cast(BinaryIO, file))

    def pieces() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, _PIECE), b"")

    name = name() if callable(name) else name
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(pieces(), headers=headers, media_type="application/octet-stream")
