"""Running an application on a socket."""

import asyncio
import socket
from functools import partial
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from tracekeep.errors import InvalidInputError
from tracekeep.server.connections import IDLE_SECONDS, Connections, TimedProtocol, make_room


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
        http=cast(type[asyncio.Protocol], partial(TimedProtocol, Connections(make_room()))),
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=10,
    )
    uvicorn.Server(config).run([listener])
