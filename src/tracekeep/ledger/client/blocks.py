"""Which cycle's `with` block a call is made in.

Python carries context into tasks, but not into threads. So from the first block on, starting a
thread and submitting to a thread pool both take note of the block that they are done in.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

from tracekeep.ledger.client.endings import kinds_of
from tracekeep.ledger.client.recorder import current_strands

if TYPE_CHECKING:
    from tracekeep.ledger.client.cycle import Cycle


class _Block(NamedTuple):
    is_script: bool  # Whether the main thread entered it outside an event loop.
    threads: "WeakValueDictionary[int, threading.Thread]"  # Those started in it, by `id`.


class _Job(threading.local):
    """What a pool's thread is at work on."""

    is_running = False
    is_accounted_for = False


current_cycle: ContextVar["Cycle | None"] = ContextVar("tracekeep_cycle", default=None)
_open: dict["Cycle", _Block] = {}
_job = _Job()


def open_block(cycle: "Cycle") -> None:
    _follow_threads()
    _open.setdefault(cycle, _Block(_is_main() and not _is_in_loop(), WeakValueDictionary()))


def close_block(cycle: "Cycle") -> None:
    _open.pop(cycle, None)


def current_block() -> "Cycle | None":
    if (cycle := current_cycle.get()) or _is_main():
        return cycle
    blocks = _open.copy()
    for cycle, block in blocks.items():
        # A pool's thread works for anyone, whichever block it was started in.
        is_its_own = not _job.is_running and id(threading.current_thread()) in block.threads
        if is_its_own or (block.is_script and len(blocks) == 1):
            return cycle
    return None


def blocks_in_doubt() -> list["Cycle"]:
    """Those that a call may belong to although it has no `current_block`."""
    return [] if _is_accounted_for() else list(_open.copy())


def _is_accounted_for() -> bool:
    """Whether this code would know of a block that it works for."""
    return _job.is_accounted_for if _job.is_running else _is_main() or _is_in_loop()


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_in_loop() -> bool:
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError, AttributeError):  # Another thread may be importing it.
            return bool(asyncio.get_running_loop())
    return False


@cache
def _follow_threads() -> None:
    threading.Thread.start = _noting_block(threading.Thread.start)  # type: ignore[method-assign]
    with suppress(RuntimeError):  # The interpreter is ending, and pools take no more work.
        from concurrent.futures import ThreadPoolExecutor as Pool

        Pool.submit = _carrying_block(Pool.submit)  # type: ignore[method-assign]


def _noting_block(start: Callable[..., None]) -> Any:
    @wraps(start)
    def start_in_block(self: threading.Thread, *args: Any, **kwargs: Any) -> None:
        if (cycle := current_block()) and (block := _open.get(cycle)):
            block.threads[id(self)] = self
        start(self, *args, **kwargs)

    return start_in_block


def _carrying_block(submit: Callable[..., Any]) -> Any:
    @wraps(submit)
    def submit_in_block(pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        if ("concurrent", "InterpreterPoolExecutor") not in kinds_of(pool):  # It pickles its work.
            work = _as_job(work)
        return submit(pool, work, *args, **kwargs)

    return submit_in_block


def _as_job(work: Callable[..., Any]) -> Callable[..., Any]:
    """Only the block goes along. The program's own context variables stay as Python has them."""
    cycle, strands, is_accounted_for = current_block(), current_strands.get(), _is_accounted_for()

    def job(*args: Any, **kwargs: Any) -> Any:
        cycle_token, strands_token = current_cycle.set(cycle), current_strands.set(strands)
        _job.is_running, _job.is_accounted_for = True, is_accounted_for
        try:
            return work(*args, **kwargs)
        finally:
            _job.is_running = False
            current_strands.reset(strands_token)
            current_cycle.reset(cycle_token)

    return job
