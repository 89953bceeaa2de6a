"""The errors that tracekeep raises on purpose. Each message names its cause."""

import sys


class TracekeepError(Exception):
    """The base of every expected failure."""


class InvalidInputError(TracekeepError):
    """An argument, query or document cannot be used as given."""


class NotFoundError(TracekeepError):
    """Nothing has that name or id."""


class StoreError(TracekeepError):
    """A store is damaged, full, unreadable or from a newer release."""


class BusyError(TracekeepError):
    """Another process is doing what only one may do at a time."""


class NoIndexError(StoreError):
    """The index is absent, damaged or outdated. A sync derives it anew."""


class MissingExtraError(TracekeepError):
    """An optional dependency is not installed."""


def lacking_extra(extra: str, purpose: str) -> MissingExtraError:
    # In the environment that has tracekeep, pip adds only the extra, however tracekeep came there.
    return MissingExtraError(
        f"{purpose} needs tracekeep's extra `{extra}`. To add it:\n"
        f'  {sys.executable} -m pip install "tracekeep[{extra}]"'
    )
