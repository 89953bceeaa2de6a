"""The lines of a proof of raw Records. docs/seals.md describes the bytes."""

from msgspec import Struct

VERSION = 1
HEADER = "tracekeep.session_proof"

# Why a Record in scope is not shown.
SECRET = "secret"
FORGOTTEN = "forgotten"


class Header(Struct, tag=HEADER):
    version: int
    runtime: str
    session: str
    # What the prover says was chosen. No signature covers it.
    scope: str


class Seal(Struct, tag="seal"):
    """The ledger's proof of one seal. The frames that follow are under it."""

    proof: str


class Frame(Struct, tag="frame"):
    """A leaf of the seal, and its RFC 9162 audit path. All its Records follow, in order."""

    leaf: str
    index: int
    path: list[bytes]


class Shown(Struct, tag="record", omit_defaults=True):
    salt: bytes
    text: str | None = None
    base64: bytes | None = None


class Hidden(Struct, tag="hidden", omit_defaults=True):
    """Consecutive Records that are not shown. With no `reason`, they are out of scope."""

    commitments: bytes
    reason: str | None = None


class End(Struct, tag="end"):
    pass


Line = Header | Seal | Frame | Shown | Hidden | End


def is_header(line: bytes) -> bool:
    return HEADER.encode() in line[:200]
