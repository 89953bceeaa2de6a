"""Anchoring in the background, for as long as `watch` or `serve` runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tracekeep.folder import StrPath
from tracekeep.ledger.anchors.keeper import Anchors
from tracekeep.ledger.anchors.model import Outcome

_TICK_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 300.0


@contextmanager
def anchoring(
    data: StrPath | None = None,
    *,
    key_file: StrPath | None = None,
    on_outcome: Callable[[Outcome], None] = lambda _outcome: None,
    on_error: Callable[[Exception], None] = lambda _error: None,
) -> Iterator[None]:
    """Submit each anchor as it falls due, on a thread, until the block ends.

    Endpoints that are added or removed meanwhile are noticed.
    """
    stop = threading.Event()

    def run() -> None:
        wait, pause = 0.0, _TICK_SECONDS
        while not stop.wait(wait):
            try:
                with Anchors(data, key_file=key_file) as anchors:
                    for outcome in anchors.anchor_due():
                        on_outcome(outcome)
                wait = pause = _TICK_SECONDS
            except Exception as error:  # Whatever it was, the next anchor must still be tried.
                with suppress(OSError):  # Its log may be on the disk that is full.
                    on_error(error)
                wait = pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    # A daemon, so that a slow endpoint cannot hold up the exit. Each step survives being cut.
    thread = threading.Thread(target=run, name="tracekeep-anchors", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(1)
