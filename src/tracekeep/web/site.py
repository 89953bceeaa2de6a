"""What a view starts from: the state that all pages share, and its request's parameters."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.requests import Request

from tracekeep.api import History, Traces
from tracekeep.errors import InvalidInputError, NotFoundError, TracekeepError
from tracekeep.folder import data_folder
from tracekeep.ledger import Log

_LARGEST = 2**62


class Check:
    """Reads the whole archive when asked to. No page waits for it."""

    def __init__(self, question: Callable[[], Any]) -> None:
        self._question, self._lock = question, threading.Lock()
        self.report: Any = None
        self.problem: str | None = None
        self.finished_at: int | None = None

    @property
    def running(self) -> bool:
        return self._lock.locked()

    def start(self) -> None:
        if self._lock.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        report, problem = None, "it failed. The server's log says why."
        try:
            report, problem = self._question(), ""
        except TracekeepError as error:
            problem = str(error)
        finally:
            self.report, self.problem, self.finished_at = report, problem, int(time.time() * 1000)
            self._lock.release()


class Site:
    def __init__(self, folder: Path, log: Log) -> None:
        self.history = History(folder, masked=True)
        self.history.warn_behind = False  # The health page says it.
        self.traces = Traces(log, self.history)
        self.checks = {"secrets": Check(self.history.secrets), "audit": Check(self.history.audit)}
        self.freshness: str | None = None
        # How a command that a page suggests must begin, to work on the same data folder.
        self.program = ["tracekeep", *([] if folder == data_folder() else ["--data", str(folder)])]


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def text(request: Request, name: str) -> str | None:
    """A form sends its empty fields too, and they mean nothing."""
    return request.query_params.get(name, "").replace("\0", "").strip() or None


def number(request: Request, name: str) -> int | None:
    given = text(request, name)
    if given is None:
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 19):
        raise InvalidInputError(f"{name} must be a whole number, not {given!r:.40}")
    return int(given)


def path_id(request: Request, name: str = "id") -> int:
    found: int = request.path_params[name]
    if found > _LARGEST:
        raise NotFoundError("nothing has so large an id")
    return found
