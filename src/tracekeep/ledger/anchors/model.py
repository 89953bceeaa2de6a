"""The values that anchoring takes and returns."""

from typing import Literal

from msgspec import Struct

Kind = Literal["timestamp", "witness", "chain"]


class Endpoint(Struct, frozen=True, omit_defaults=True):
    """Somewhere to submit anchors. With `every`, in seconds, `watch` and `serve` do so.

    `key` is a witness's verifier key, the file with a chain account's private key, or, if its
    answers are to be checked at once, the file with a timestamp authority's root certificate.
    """

    kind: Kind
    url: str
    key: str = ""
    every: int | None = None
    max_gwei: float = 100  # On a chain, the highest gas price to pay.


class Target(Struct, omit_defaults=True):
    """A remembered endpoint, and how anchoring with it has gone. Times are Unix milliseconds.

    Messages and lists show `name`, because a URL may hold an API key.
    """

    name: str
    endpoint: Endpoint
    tried_at: int = 0
    failures: int = 0
    error: str = ""
    memo: bytes = b""  # State that its service needs after a crash.


class Outcome(Struct, frozen=True):
    """The result at one endpoint. `size` counts the checkpoints under its newest anchor."""

    name: str
    kind: Kind
    every: int | None
    size: int
    anchored_at: int | None
    error: str
    is_new: bool = False
