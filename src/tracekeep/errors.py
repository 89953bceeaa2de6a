"""The errors that tracekeep raises on purpose. Each message names its cause."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class TracekeepError(Exception):
    """The base of every expected failure."""


class InvalidInputError(TracekeepError):
    """An argument, query or document cannot be used as given."""


class UnknownNameError(InvalidInputError):
    """SQL names a relation, column or function that there is not. `cause` says which."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}. `tracekeep schema` describes the relations."


class NotFoundError(TracekeepError):
    """Nothing has that name or id."""


class StoreError(TracekeepError):
    """A store is damaged, full, unreadable or from a newer release."""


class DamagedError(StoreError):
    """A store's bytes are not what was written. `path` names the store."""

    def __init__(self, path: Path, how: str) -> None:
        super().__init__(path, how)
        self.path, self.how = path, how

    def __str__(self) -> str:
        return f"{self.path} is damaged: {self.how}. {_MENDING.get(self.path.name, '')}".strip()


_MENDING = {
    "evidence.db": "`tracekeep sync` mends it from the runtimes' files, and "
    "`tracekeep import BACKUP` from a backup.",
    "ledger.db": "Move it aside, and run `tracekeep import BACKUP`.",
}


class MissingStoreError(StoreError):
    """A store that cannot be derived again has gone, or is empty."""

    def __init__(self, path: Path, ways_on: str) -> None:
        super().__init__(path, ways_on)
        self.path, self.ways_on = path, ways_on

    def __str__(self) -> str:
        return f"{self.path} is missing or empty, so nothing was changed. {self.ways_on}"


class BusyError(TracekeepError):
    """Another process is doing what only one may do at a time."""


class NoIndexError(StoreError):
    """The index is absent, damaged or outdated. A sync derives it anew."""


class MissingExtraError(TracekeepError):
    """An optional dependency is not installed."""


def lacking_extra(extra: str, purpose: str) -> MissingExtraError:
    from importlib.util import find_spec

    # In the environment that has tracekeep, this adds only the extra, however tracekeep came there.
    # The environments that uv makes have no pip.
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    install = (
        f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    )
    return MissingExtraError(
        f"{purpose} needs tracekeep's extra `{extra}`. To add it:\n"
        f'  {install} "tracekeep[{extra}]"'
    )
