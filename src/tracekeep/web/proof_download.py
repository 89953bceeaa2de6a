"""Handing over a proof. A person is told first if it would lack some of what they asked for."""

from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from tracekeep.web.rendering import download, page
from tracekeep.web.site import text


class Extent(NamedTuple):
    """How many records a proof shows, and how many it withholds for likely secrets."""

    shown: int
    withheld: int


def proof_download(
    request: Request, name: str, back: str, write: Callable[[BinaryIO], Extent]
) -> Response:
    """A program gets the file at once, and reads the same from its name."""
    written: list[Extent] = []
    file = download(
        lambda: f"{name}{'-secrets-withheld' if written[0].withheld else ''}.proof",
        lambda to: written.append(write(to)),
    )
    is_whole = written[0].shown and not written[0].withheld
    if is_whole or text(request, "anyway") or "text/html" not in request.headers.get("accept", ""):
        return file
    return page(request, "withheld.html", extent=written[0], back=back)
