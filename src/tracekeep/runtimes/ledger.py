"""The ledger as a runtime: a decision cycle is a Session with one Loop."""

from typing import ClassVar

from tracekeep.model.ids import LEDGER
from tracekeep.runtimes.base import TRACE, Runtime


class Ledger(Runtime):
    """Its Records come from `ledger.db`, so it has no files."""

    name = LEDGER
    version = 5
    home = ".tracekeep"
    folders = ()
    readers: ClassVar = {TRACE: "tracekeep.runtimes.ledger_reader:CycleReader"}
