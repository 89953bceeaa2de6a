"""Responses: pages, whose templates extend those of the HTML export, assets and downloads."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, NamedTuple, cast
from urllib.parse import urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from tracekeep.errors import InvalidInputError
from tracekeep.export.html.environment import stylesheet, templates
from tracekeep.model.ids import STRIDE, is_ledger_record
from tracekeep.model.places import ALONE
from tracekeep.runtimes.registry import runtimes
from tracekeep.shell_lines import shell_line, users_shell
from tracekeep.web import formatting as f
from tracekeep.web.filtering import zone_name
from tracekeep.web.site import site_of

_IN_MEMORY, _PIECE = 8 << 20, 1 << 20
# In order: a later style wins, and the last script sets the others going.
_SERVED_WITH = {
    "web.css": "reading charts sql ledger",
    "web.js": "times typing keys live unfolding matches place copying answers start",
}
_TYPES = {
    "web.css": "text/css",
    "web.js": "text/javascript",
    "zone.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}


@cache
def _environment() -> Environment:
    loader = ChoiceLoader([PackageLoader("tracekeep.web"), PackageLoader("tracekeep.export.html")])
    environment = templates().overlay(loader=loader)
    environment.globals = environment.globals | {
        "assets": {asset.name: path for path, asset in assets().items()},
        "runtimes": list(runtimes()),
        "link": link,
        "alone": ALONE,
        "timeline_bars": f.timeline_bars,
        "stride": STRIDE,
        "is_ledger_record": is_ledger_record,
    }
    filters = (f.path_end, f.when, f.highlighted, f.readable, f.session_path, f.hit_path)
    environment.filters = environment.filters | {each.__name__: each for each in filters}
    return environment


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    """In the template, `given` has the parameters, and `here` links to them with changes."""
    given = {name: value for name, value in request.query_params.items() if name != "token"}
    path = request.scope["path"]
    here = partial(link, path, given)
    values["zone"], values["program"] = zone_name(request), partial(_program, request)
    html = _environment().get_template(template).render(values, given=given, here=here, path=path)
    return HTMLResponse(html.encode(errors="replace"), status)


def _program(request: Request) -> str:
    try:
        return shell_line(None, [site_of(request).program], users_shell())
    except InvalidInputError:  # The folder's name cannot be pasted safely.
        return "tracekeep --data FOLDER"


def link(path: str, given: dict[str, Any] | None = None, /, **changes: Any) -> str:
    kept = {k: v for k, v in ((given or {}) | changes).items() if v is not None and v != ""}
    return f"{path}?{urlencode(kept, errors='replace')}" if kept else path


def download(name: str | Callable[[], str], write: Callable[[BinaryIO], object]) -> Response:
    """`name` may depend on the writing."""
    pieces = spooled(write)
    name = name() if callable(name) else name
    headers = {"content-disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


def spooled(write: Callable[[BinaryIO], object]) -> Iterator[bytes]:
    """Write it all now, so that a failure gets its status and a slow client holds no snapshot."""

    def pieces() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, _PIECE), b"")

    with ExitStack() as on_error:
        file = on_error.enter_context(SpooledTemporaryFile(_IN_MEMORY))
        write(cast(BinaryIO, file))
        on_error.pop_all()
    return pieces()


class Asset(NamedTuple):
    name: str
    media_type: str
    data: bytes


@cache
def assets() -> dict[str, Asset]:
    """By path, which has a hash so that browsers may keep them. The style extends the export's."""
    found = {}
    for name, media_type in _TYPES.items():
        first, ending = name.split(".")
        stems = (first, *_SERVED_WITH.get(name, "").split())
        pieces = [(files("tracekeep.web") / f"static/{s}.{ending}").read_bytes() for s in stems]
        data = b"\n".join([stylesheet().encode(), *pieces] if ending == "css" else pieces)
        found[f"/static/{sha256(data).hexdigest()[:12]}/{name}"] = Asset(name, media_type, data)
    return found
