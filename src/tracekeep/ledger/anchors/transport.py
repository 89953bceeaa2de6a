"""Posting to an endpoint that the user named, and to no other: redirects are not followed."""

import time
from functools import cache
from typing import NamedTuple

import httpx

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.errors import AnchorError
from tracekeep.ledger.records.limits import MIB

_SECONDS = 20
_ssl_context = cache(httpx.create_ssl_context)


class Answer(NamedTuple):
    status: int
    body: bytes

    def refusal(self) -> AnchorError:
        text = " ".join(self.body[:200].decode(errors="replace").split())
        passing = self.status >= 500 or self.status == 429
        return AnchorError(f"it answered {self.status} {text}".strip(), passing=passing)


def host_of(url: str) -> str:
    """Check a URL, and return the part of it that is safe to show."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise InvalidInputError(f"not a URL: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InvalidInputError("an endpoint's URL starts with http:// or https:// and a host")
    return parsed.netloc.decode()


def post(url: str, body: bytes, media_type: str, *, limit: int = MIB) -> Answer:
    deadline = time.monotonic() + _SECONDS
    received = bytearray()
    try:
        with httpx.stream(
            "POST",
            url,
            content=body,
            headers={"content-type": media_type, "accept-encoding": "identity"},
            timeout=httpx.Timeout(_SECONDS, connect=5),
            verify=_ssl_context(),
        ) as response:
            for chunk in response.iter_bytes():
                received += chunk
                if len(received) > limit:
                    raise AnchorError(f"its answer is longer than {limit:,} bytes")
                if time.monotonic() > deadline:
                    raise AnchorError(f"its answer took more than {_SECONDS} s")
            return Answer(response.status_code, bytes(received))
    except httpx.HTTPError as error:
        passing = not isinstance(error, httpx.TimeoutException)  # Waiting once is enough.
        raise AnchorError(f"cannot reach it: {error or repr(error)}", passing=passing) from error
