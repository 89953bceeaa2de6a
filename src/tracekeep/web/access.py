"""Who may see the pages: those with the token, which a browser then keeps as a cookie."""

import secrets
from hashlib import sha256

from starlette.requests import Request

from tracekeep.errors import InvalidInputError

TOKEN_VARIABLE = "TRACEKEEP_WEB_TOKEN"
_SHORTEST_TOKEN = 24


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


def _cookie_name(request: Request) -> str:
    """Ports share their cookies, so each server names its own."""
    return f"tracekeep-{(request.scope.get('server') or ('', 0))[1]}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(_digest(given), _digest(expected))
