"""The endpoints that a ledger remembers, and when each is next due."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

import msgspec

from tracekeep.ledger.anchors.model import Endpoint, Target
from tracekeep.ledger.storage.store import Store, Transaction, View

_SETTING = "anchors.targets"
_FIRST_RETRY_SECONDS = 2
_LONGEST_RETRY_SECONDS = 900


def read_targets(view: View) -> list[Target]:
    return msgspec.json.decode(view.setting(_SETTING) or b"[]", type=list[Target])


@contextmanager
def changing_targets(store: Store) -> Iterator[list[Target]]:
    with store.writing() as transaction:
        targets = read_targets(transaction)
        yield targets
        transaction.put_setting(_SETTING, msgspec.json.encode(targets))


def target_for(targets: list[Target], endpoint: Endpoint, name: str) -> Target:
    """The one of that kind and URL. If there is none it is added, with a number if need be."""
    for target in targets:
        if (target.endpoint.kind, target.endpoint.url) == (endpoint.kind, endpoint.url):
            return target
    taken = {target.name for target in targets}
    names = (name if number == 1 else f"{name}/{number}" for number in count(1))
    targets.append(Target(next(each for each in names if each not in taken), endpoint))
    return targets[-1]


def adopt_targets(transaction: Transaction, others: list[Target]) -> None:
    """Take over the endpoints of a ledger that this one replaces. Those already here stand."""
    if others:
        targets = read_targets(transaction)
        for other in others:
            target_for(targets, other.endpoint, other.name.partition("/")[0])
        transaction.put_setting(_SETTING, msgspec.json.encode(targets))


def is_due(target: Target, now: int) -> bool:
    wait = target.endpoint.every
    if target.failures:
        wait = min(_FIRST_RETRY_SECONDS << min(target.failures - 1, 20), _LONGEST_RETRY_SECONDS)
    # A clock that was set back must not hold anchors up.
    return wait is not None and not 0 <= now - target.tried_at < wait * 1000


class StoredMemo:
    def __init__(self, store: Store, target: Target) -> None:
        self._store = store
        self._target = target

    def read(self) -> bytes:
        return self._target.memo

    def write(self, data: bytes) -> None:
        if data != self._target.memo:
            with changing_targets(self._store) as targets:
                for target in (self._target, *targets):
                    if target.name == self._target.name:
                        target.memo = data
