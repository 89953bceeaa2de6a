"""Find, keep and prove what AI agents did."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracekeep.api import History
    from tracekeep.errors import (
        BusyError,
        DamagedError,
        InvalidInputError,
        MissingExtraError,
        MissingStoreError,
        NoIndexError,
        NotFoundError,
        StoreError,
        TracekeepError,
    )
    from tracekeep.ledger import Ledger

__all__ = [
    "BusyError",
    "DamagedError",
    "History",
    "InvalidInputError",
    "Ledger",
    "MissingExtraError",
    "MissingStoreError",
    "NoIndexError",
    "NotFoundError",
    "StoreError",
    "TracekeepError",
]
_MODULES = {"History": "api", "Ledger": "ledger"}


def __getattr__(name: str) -> object:
    # Names load on first use, so that a command pays only for what it calls.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'errors')}"), name)
