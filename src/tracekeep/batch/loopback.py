"""Starting a Ray that no other machine can reach, and that reaches for none."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

_SETTINGS = {
    # Otherwise Ray learns its address from a socket towards a public DNS server, and listens on
    # every interface, even if it is told to use 127.0.0.1. Despite its name this holds on Linux.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Other users of the machine can reach loopback, and Ray runs whatever it is sent.
    "RAY_AUTH_MODE": "token",
}
# Given a count, Ray does not look for TPUs, about which it would ask the cloud's metadata server.
NODE_OPTIONS: dict[str, Any] = {
    "include_dashboard": False,
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "object_store_memory": 128 << 20,
}


@contextmanager
def on_loopback() -> Iterator[None]:
    """Start, use and stop nodes inside this, each with `NODE_OPTIONS`."""
    # First, so that it is left as the caller's environment has it.
    constants, node = map(import_module, ("ray._private.ray_constants", "ray._private.node"))
    with ExitStack() as undo:
        undo.callback(_reread_environment)
        undo.callback(os.environ.update, dict(os.environ))
        undo.callback(os.environ.clear)  # Also of what Ray itself sets.
        os.environ.update(_SETTINGS, RAY_AUTH_TOKEN=secrets.token_hex(32))
        _reread_environment()
        # With the dashboard and usage reports both off, Ray still starts the dashboard's process,
        # which then probes the clouds' metadata addresses. No option prevents that. If a release
        # renames either of these, `getattr` raises and nothing is started.
        for owner, name, replacement in (
            (constants, "ENABLE_RAY_CLUSTER", False),
            (node.Node, "start_api_server", lambda *_, **__: None),
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield


def _reread_environment() -> None:
    """Ray keeps its settings and token for the life of the process, which may start it again."""
    native = import_module("ray._raylet")
    native.Config.initialize("")
    native.AuthenticationTokenLoader.instance().reset_cache()
