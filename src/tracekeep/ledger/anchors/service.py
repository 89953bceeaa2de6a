"""The one interface behind which the three kinds of anchor stand."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple, Protocol

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.anchors.model import Endpoint
from tracekeep.ledger.signing.note import Checkpoint

LAST_SECOND = 253_402_300_799  # Of the year 9999. A later time in a receipt is nonsense.


class Receipt(NamedTuple):
    """A third party's statement that it held `note` at a time, in Unix milliseconds."""

    note: str
    data: bytes
    time: int


class Attested(NamedTuple):
    by: str
    time: int


class Forged(Exception):
    """A receipt is shown to be false."""


class Untrusted(Exception):
    """A receipt may be genuine, but nothing that the verifier trusts vouches for it."""


class Head(Protocol):
    """The anchor log as a service sees it."""

    @property
    def note(self) -> str:
        """Its newest checkpoint, signed."""

    def consistency(self, old_size: int) -> list[bytes]: ...

    def lacks(self, size: int, root: bytes) -> str | None:
        """Say how the log falls short of a state that it once had, if it does."""


class Memo(Protocol):
    def read(self) -> bytes: ...
    def write(self, data: bytes) -> None: ...


class Service(Protocol):
    """Both methods raise `AnchorError`, and are safe to call again after it."""

    def knows_more(self, head: Head) -> str | None:
        """Say what the endpoint holds of this log that `head` lacks, if anything."""

    def submit(self, head: Head, memo: Memo) -> Receipt:
        """Return a receipt for `head`, or for an earlier attempt that has come through since."""


# Checks a receipt against a verifier's trust roots. Raises `Forged` or `Untrusted`.
ReceiptCheck = Callable[[Checkpoint, bytes], Attested]


def service_for(endpoint: Endpoint) -> Service:
    """Raise `InvalidInputError` if the endpoint cannot work as described. Nothing is sent."""
    if endpoint.kind not in ("timestamp", "witness", "chain"):
        raise InvalidInputError("an anchor's kind is timestamp, witness or chain")
    service: Service = import_module(f"tracekeep.ledger.anchors.{endpoint.kind}").Client(endpoint)
    return service
