"""Who may see the pages: those with the token, which a browser then keeps as a cookie.

Requests that another site aims at this server, by DNS rebinding or by script, are refused.
"""

import re
import secrets
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from urllib.parse import unquote_plus, urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Scope

from tracekeep.errors import InvalidInputError

TOKEN_VARIABLE = "TRACEKEEP_WEB_TOKEN"
_SHORTEST_TOKEN = 24
_QUOTES = "\"'`<>"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Access:
    def __init__(self, token: str | None = None) -> None:
        if token and len(token) < _SHORTEST_TOKEN:
            raise InvalidInputError(f"{TOKEN_VARIABLE} needs {_SHORTEST_TOKEN} characters or more")
        self.token = token or secrets.token_urlsafe(24)
        self._cookie = _digest(f"cookie {self.token}")
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """A token that works once, for a command line, which other users can read."""
        self._tickets.add(_digest(ticket := secrets.token_urlsafe(24)))
        return ticket

    def cookie_for(self, request: Request) -> str | None:
        """The `Set-Cookie` value, if the link has the token."""
        if (given := request.query_params.get("token")) is None:
            return None
        given = given if _same(given, self.token) else _as_pasted(given)
        if _digest(given) in self._tickets:
            self._tickets.remove(_digest(given))
        elif not _same(given, self.token):
            return None
        secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        attributes = "Path=/; HttpOnly; SameSite=Lax" + ("; Secure" if secure else "")
        return f"{_cookie_name(request)}={self._cookie}; {attributes}"

    def admits(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer, self.token):
            return True
        # A page on another port is the same site to a cookie. It may link here, and no more.
        foreign = request.headers.get("sec-fetch-site") in ("same-site", "cross-site")
        if foreign and request.headers.get("sec-fetch-dest") != "document":
            return False
        return _same(request.cookies.get(_cookie_name(request), ""), self._cookie)


def _as_pasted(given: str) -> str:
    """People paste the token with spaces or quotes around it, or the whole line with its link."""
    if in_link := re.search(r"[?&]token=([^&#]*)", given):
        # A terminal may have broken the link over two lines.
        return unquote_plus("".join(in_link[1].split()).rstrip(_QUOTES))
    return given.strip().strip(_QUOTES)


def _cookie_name(request: Request) -> str:
    """Ports share their cookies, so each server names its own."""
    return f"tracekeep-{(request.scope.get('server') or ('', 0))[1]}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(_digest(given), _digest(expected))


@lru_cache(256)
def host_name(authority: str) -> str | None:
    """The name in `name`, `name:port` or a URL, in lower case."""
    if authority.count(":") > 1 and not set("[/") & set(authority):
        authority = f"[{authority}]"
    try:
        address = urlsplit(authority if "://" in authority else f"//{authority}")
    except ValueError:
        return None
    return None if "@" in address.netloc else (address.hostname or "").rstrip(".") or None


class Hosts:
    """The names that the server answers to: loopback's, its own address, and those given."""

    def __init__(self, listening_on: str, allowed: Iterable[str] = ()) -> None:
        self._allowed = set()
        for given in allowed:
            if (name := host_name(given.strip())) is None or "*" in name:
                raise InvalidInputError(f"{given!r} is not a host's name, such as keep.example.com")
            self._allowed.add(name)
        self._names = {*_LOOPBACK, listening_on.lower(), *self._allowed}

    def objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        name = host_name(host)
        if name not in self._names and name != (scope.get("server") or [""])[0]:
            return "this server does not answer to that Host. `serve --allow-host NAME` adds one."
        if origin is None or origin.partition("://")[2].lower() == host.lower():
            return None
        # A proxy may have replaced the Host that the browser used.
        if name in _LOOPBACK and host_name(origin) in self._allowed - set(_LOOPBACK):
            return None
        return "requests from another site's Origin are refused"
