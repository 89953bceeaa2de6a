"""What all pages of one server share."""

from pathlib import Path

from starlette.requests import Request

from tracekeep.api import History, Traces
from tracekeep.ledger import Log
from tracekeep.web.checks import Check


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
