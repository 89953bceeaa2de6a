"""The ledger as a runtime: a decision cycle is a Session with one Loop."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from tracekeep.model.ids import LEDGER
from tracekeep.runtimes.base import Claim, Runtime

if TYPE_CHECKING:
    from tracekeep.runtimes.reader import Reader


class Ledger(Runtime):
    """Its Records come from `ledger.db`, so it has no files."""

    name = LEDGER
    version = 3
    home = ".tracekeep"
    folders = ()

    def claim_line(self, line: dict[str, Any], path: PurePath) -> Claim | None:
        return None

    def reader(self) -> "type[Reader]":
        from tracekeep.runtimes.ledger_reader import CycleReader

        return CycleReader
