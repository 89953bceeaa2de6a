"""Responses that carry agents' own bytes: content and proofs."""

from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.responses import Response, StreamingResponse

from tracekeep.ledger.client.wire import WITHHELD_HEADER
from tracekeep.ledger.proofs.withholding import noting_secrets
from tracekeep.ledger.records import limits
from tracekeep.ledger.records.content import Content

# Content is whatever an agent uploaded, and pages share this origin: it must never run here.
_NO_SCRIPTS = {
    "content-disposition": "attachment",
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
}


def content_response(content: Content) -> Response:
    headers = {"content-type": content.media_type, "etag": f'"{content.sha256}"', **_NO_SCRIPTS}
    return Response(content.data, headers=headers)


def proof_response(lines: Iterator[bytes]) -> Response:
    withheld: list[str] = []
    chunks = _chunks(_spooled(noting_secrets(lines, withheld.extend)))
    headers = {WITHHELD_HEADER: str(len(withheld)), **_NO_SCRIPTS}
    return StreamingResponse(chunks, media_type="application/jsonl", headers=headers)


def _spooled(lines: Iterator[bytes]) -> IO[bytes]:
    """Write a proof out first, so that a slow download holds no snapshot of the store open."""
    with ExitStack() as on_error:
        file = on_error.enter_context(SpooledTemporaryFile(8 * limits.MIB))
        for line in lines:
            file.write(line)
        file.seek(0)
        on_error.pop_all()
    return file


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(limits.MIB):
            yield chunk
