"""Files to save. Each is written whole first, so a failure is an error page and no short file."""

from collections.abc import Callable, Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from starlette.responses import Response, StreamingResponse

_IN_MEMORY, _PIECE = 8 << 20, 1 << 20


def download(name: str | Callable[[], str], write: Callable[[BinaryIO], object]) -> Response:
    """`name` may be a function, for a name that depends on what was written."""
    file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (the response closes it)
    write(cast(BinaryIO, file))

    def pieces() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, _PIECE), b"")

    headers = {
        "content-disposition": f'attachment; filename="{name() if callable(name) else name}"'
    }
    return StreamingResponse(pieces(), headers=headers, media_type="application/octet-stream")
