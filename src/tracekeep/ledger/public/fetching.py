"""Reading a public Trace's proof from a URL, with the standard library alone."""

import time
from collections.abc import Generator
from functools import partial
from http.client import HTTPException
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit, urlunsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.errors import UnavailableError
from tracekeep.ledger.public.folder import PUBLIC_PROOF
from tracekeep.ledger.public.page import PAGE_FILE
from tracekeep.ledger.records import limits

_SILENT_SECONDS = 90
_ATTEMPTS = 4
_LONGEST_PAUSE = 30


def proof_url(url: str) -> str:
    """The address of the proof, given that or the page of a public agent or a public folder."""
    try:
        parts = urlsplit(url)
        is_usable = parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise InvalidInputError("a public Trace's URL looks like https://HOST/public/AGENT")
    if "@" in parts.netloc:
        raise InvalidInputError("a public Trace's URL has no user or password")
    path = quote(parts.path, safe="/%:@", errors="replace")
    if not path.endswith(".proof"):
        path = f"{path.removesuffix(f'/{PAGE_FILE}').rstrip('/')}/{PUBLIC_PROOF}"
    return urlunsplit((parts.scheme, parts.netloc.lower(), path, parts.query, ""))


def last_folder(url: str) -> str:
    """On a server, this names the agent."""
    return unquote(urlsplit(url).path.split("/")[-2])


def is_agents_page(url: str) -> bool:
    """Whether it ends in `/public/AGENT`, as on a server. The address of a file names no agent."""
    is_file = urlsplit(url).path.endswith(".proof")
    return not is_file and urlsplit(proof_url(url)).path.split("/")[-3:-2] == ["public"]


def fetched_lines(url: str) -> Generator[bytes, None, None]:
    try:
        with _opened(url) as response:
            yield from iter(partial(response.readline, limits.PROOF_LINE_BYTES), b"")
    except (OSError, HTTPException, UnicodeError) as error:
        reason = getattr(error, "reason", error)
        raise UnavailableError(f"cannot read {url}: {reason or repr(reason)}") from error


def _opened(url: str, attempts: int = _ATTEMPTS) -> IO[bytes]:
    # A cached copy could be older than the checkpoint that is remembered.
    request = Request(url, headers={"cache-control": "no-cache", "user-agent": "tracekeep"})
    try:
        response: IO[bytes] = build_opener(_SameHost).open(request, timeout=_SILENT_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code == 429 and attempts > 1:
            pause = error.headers.get("retry-after", "")
            time.sleep(min(int(pause) if pause.isdecimal() else 1, _LONGEST_PAUSE))
            return _opened(url, attempts - 1)
        if error.code in (401, 404, 410):
            raise NotFoundError(
                f"{url} has no public Trace (it answered {error.code}). A server lists its own "
                "at /public."
            ) from None
        raise UnavailableError(f"{url} answered {error.code} {error.reason}") from None
    return response


class _SameHost(HTTPRedirectHandler):
    """Only the host that the user named is contacted."""

    def redirect_request(self, req: Request, *arguments: Any) -> Request | None:
        here, there = urlsplit(req.full_url), urlsplit(arguments[-1])
        if there.netloc.lower() != here.netloc.lower() or there.scheme not in (
            here.scheme,
            "https",
        ):
            raise UnavailableError(
                f"{req.full_url} leads to another host. To go there, give {arguments[-1]:.300}"
            )
        return super().redirect_request(req, *arguments)
