"""Pages that were just made, for as long as the databases behind them are unchanged.

An open tab asks for its page every few seconds, and going back asks for a search again.
"""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import apsw
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracekeep.api import Traces
from tracekeep.database import connect
from tracekeep.folder import INDEX_FILE
from tracekeep.web.filtering import ZONE_COOKIE

_OF_THE_INDEX = re.compile(r"/(usage|stats|projects?|sessions/\d+(/changes|/outline)?)?").fullmatch
# What is pending is not among them, since steps enter the spool without a commit.
_OF_THE_LEDGER = re.compile(r"/ledger/[^/]+(/score|/\d+)?").fullmatch
_PAGES = 64
# A filter such as "since 7d" moves with the clock.
_SECONDS = 30


class _Kept(NamedTuple):
    made_at: float
    ledger_revision: object
    body: bytes


class PageCache:
    """An ASGI application around the pages. Only the event loop touches it."""

    def __init__(self, app: ASGIApp, folder: Path, traces: Traces) -> None:
        self._app, self._path, self._traces = app, folder / INDEX_FILE, traces
        self._opened: tuple[int, apsw.Connection] | None = None
        self._state: object = None
        self._pages: dict[tuple[str, bytes, str | None], _Kept] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (state := self._index_state()) != self._state:
            self._state, self._pages = state, {}
        ledger = self._traces.revision() if _OF_THE_LEDGER(scope["path"]) else None
        if not (state and scope["method"] == "GET" and (ledger or _OF_THE_INDEX(scope["path"]))):
            return await self._app(scope, receive, send)
        # If the index changes while this page is made, it is kept where nothing looks any more.
        pages, now = self._pages, time.monotonic()
        key = scope["path"], scope["query_string"], Request(scope).cookies.get(ZONE_COOKIE)
        reload = "no-cache" in Headers(scope=scope).get("cache-control", "")
        kept = None if reload else pages.get(key)
        if kept and now - kept.made_at < _SECONDS and kept.ledger_revision == ledger:
            return await HTMLResponse(kept.body)(scope, receive, send)
        status = 0

        async def keep(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if status == 200 and "body" in message:
                pages[key] = _Kept(now, ledger, message["body"])
                if len(pages) > _PAGES:
                    del pages[next(iter(pages))]
            await send(message)

        return await self._app(scope, receive, keep)

    def _index_state(self) -> object:
        """A value that differs after any commit. None if that cannot be read at once."""
        with suppress(OSError, apsw.Error):
            inode = os.stat(self._path).st_ino
            if self._opened is None or self._opened[0] != inode:
                self._opened = inode, connect(self._path, write=False)
                self._opened[1].set_busy_timeout(0)
            return self._opened, self._opened[1].pragma("data_version")
        self._opened = None
        return None
