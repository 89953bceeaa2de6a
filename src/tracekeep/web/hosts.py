"""Refusing requests that another site has aimed at this server, by DNS rebinding or by script."""

from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from tracekeep.errors import InvalidInputError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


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
