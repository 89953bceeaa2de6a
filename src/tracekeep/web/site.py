"""What all pages of one server share."""

from pathlib import Path

from starlette.requests import Request

from tracekeep.ledger import Log
from tracekeep.web.browsing import Browsing
from tracekeep.web.checks import Check
from tracekeep.web.traces import Traces


class Site:
    def __init__(self, folder: Path, log: Log) -> None:
        self.history = Browsing(folder)
        self.traces = Traces(log, self.history)
        self.checks = {"secrets": Check(self.history.secrets), "audit": Check(self.history.audit)}
        self.freshness: str | None = None


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
