"""Running an application on a socket, and closing connections whose clients keep it waiting.

uvicorn times only the silence after a response, and any byte ends that count.
"""

import asyncio
import socket
import sys
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tracekeep.errors import InvalidInputError

# How long a client may take to send a request's head, to begin another request, and to send or
# take the next part of a body.
HEAD_SECONDS = 10
IDLE_SECONDS = 75
BODY_SECONDS = 60
_BODY_PART_BYTES = 16 << 10
_HEAD_BYTES = 128 << 10
_MOST_CONNECTIONS = 10_000
# For the stores, the threads' connections to them, and connections that are just being accepted.
_SPARE_FILES = 512


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Open the port, and return it with its URL. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InvalidInputError(f"cannot listen on {host} port {port}: {reason}") from error
    # Accepted sockets inherit this; without it a reply's body waits for its headers' ack.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    return listener, f"http://{shown}:{listener.getsockname()[1]}"


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until interrupted, then finish the requests in hand."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        http=cast(type[asyncio.Protocol], partial(TimedProtocol, Connections(_make_room()))),
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=10,
    )
    uvicorn.Server(config).run([listener])


def _make_room() -> int:
    """Raise the limit on open files as far as needed, and return how many connections fit."""
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    wanted = _MOST_CONNECTIONS + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for files in (wanted, hard, _MOST_CONNECTIONS):  # macOS may refuse what its hard limit allows.
        if 0 <= soft < files <= wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
                soft = files
    files = wanted if soft == resource.RLIM_INFINITY else min(soft, wanted)
    return max(files - _SPARE_FILES, files // 2)


class Connections:
    """Each open connection with the seconds since its client got anywhere, the longest first.

    Seconds are counted and not read from a clock, so that a stall of ours is held against nobody.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._waited: OrderedDict[TimedProtocol, int] = OrderedDict()
        self._ticking = False

    def add(self, connection: "TimedProtocol") -> None:
        self._waited[connection] = 0
        if len(self._waited) > self._most:
            self._drop(next(each for each in self._waited if each.allowance() is not None))
        if not self._ticking:
            self._tick_later()

    def remove(self, connection: "TimedProtocol") -> None:
        self._waited.pop(connection, None)

    def note_progress(self, connection: "TimedProtocol") -> None:
        if connection in self._waited:
            self._waited[connection] = 0
            self._waited.move_to_end(connection)

    def _drop(self, connection: "TimedProtocol") -> None:
        self.remove(connection)
        connection.transport.abort()  # `close` would wait for the client to read what is left.

    def _tick_later(self) -> None:
        self._ticking = bool(self._waited)
        if self._ticking:
            asyncio.get_running_loop().call_later(1, self._tick)

    def _tick(self) -> None:
        for connection, waited in list(self._waited.items()):
            allowance = connection.allowance()
            if connection.has_read_more() or allowance is None:
                self.note_progress(connection)
            elif waited >= allowance:
                self._drop(connection)
            else:
                self._waited[connection] = waited + 1
        self._tick_later()


class TimedProtocol(HttpToolsProtocol):
    def __init__(self, open_connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._open = open_connections
        self._in_head = True
        self._head_bytes = self._body_bytes = self._unsent = 0

    def allowance(self) -> int | None:
        """How long the client has for its next move. None if the move is the server's."""
        if self.transport.get_write_buffer_size():
            return BODY_SECONDS
        if self.cycle is None or self.cycle.response_complete:
            return HEAD_SECONDS if self._in_head else IDLE_SECONDS
        is_held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue
        return BODY_SECONDS if self.cycle.more_body and not is_held_back else None

    def has_read_more(self) -> bool:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        return self._unsent < before

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._open.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.remove(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)  # Of a later request, the first chunk goes uncounted.
        super().data_received(data)
        if self._in_head and self._head_bytes > _HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's head is too long.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if not self._in_head:
            self._in_head, self._head_bytes = True, 0
            self._open.note_progress(self)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._in_head, self._body_bytes = False, 0
        self._open.note_progress(self)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._body_bytes += len(body)
        # The rest of a body that was refused earns no time.
        if self._body_bytes >= _BODY_PART_BYTES and not self.cycle.response_complete:
            self._body_bytes = 0
            self._open.note_progress(self)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._open.note_progress(self)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._open.note_progress(self)
