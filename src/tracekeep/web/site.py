"""What all pages of one server share."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.requests import Request

from tracekeep.api import History, Traces
from tracekeep.errors import TracekeepError
from tracekeep.ledger import Log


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


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
