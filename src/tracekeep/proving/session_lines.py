"""The lines of a proof of raw Records. docs/seals.md describes the bytes."""

from tracekeep.ledger.proofs.lines import End, Hash, Line, Payload, Place, Salt
from tracekeep.ledger.signing.merkle import HASH_BYTES

VERSION = 1
HEADER = "tracekeep.session_proof"

# Why a Record in scope is not shown.
SECRET = "secret"
FORGOTTEN = "forgotten"


class Header(Line, tag=HEADER):
    version: int
    runtime: str
    session: str
    # What the prover says was chosen. No signature covers it.
    scope: str


class Seal(Line, tag="seal"):
    """The ledger's proof of one seal. The frames that follow are under it."""

    proof: str


class Frame(Line, tag="frame"):
    """A leaf of the seal, and its RFC 9162 audit path. All its Records follow, in order."""

    leaf: str
    index: Place
    path: list[Hash]


class Shown(Payload, tag="record"):
    salt: Salt


class Hidden(Line, tag="hidden"):
    """Consecutive Records that are not shown. With no `reason`, they are out of scope."""

    commitments: bytes
    reason: str | None = None

    def __post_init__(self) -> None:
        if not self.commitments or len(self.commitments) % HASH_BYTES:
            raise ValueError(f"expected `commitments` of {HASH_BYTES} bytes each")


BodyLine = Seal | Frame | Shown | Hidden | End
