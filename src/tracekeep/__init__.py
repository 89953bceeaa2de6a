"""Find, keep and prove what AI agents did."""

from typing import TYPE_CHECKING

from tracekeep.lazy import lazy_names

if TYPE_CHECKING:
    from tracekeep.api import History as History
    from tracekeep.errors import BusyError as BusyError
    from tracekeep.errors import DamagedError as DamagedError
    from tracekeep.errors import InvalidInputError as InvalidInputError
    from tracekeep.errors import MissingExtraError as MissingExtraError
    from tracekeep.errors import MissingStoreError as MissingStoreError
    from tracekeep.errors import NoIndexError as NoIndexError
    from tracekeep.errors import NotFoundError as NotFoundError
    from tracekeep.errors import StoreError as StoreError
    from tracekeep.errors import TracekeepError as TracekeepError
    from tracekeep.ledger import Ledger as Ledger
else:
    __getattr__ = lazy_names(globals())
