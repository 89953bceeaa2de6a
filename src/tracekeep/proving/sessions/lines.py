"""The lines of a proof of raw Records. docs/formats.md describes the bytes."""

from tracekeep.ledger.signing.merkle import HASH_BYTES
from tracekeep.ledger.signing.statement import statement
from tracekeep.ledger.verifying.lines import SECRET as SECRET
from tracekeep.ledger.verifying.lines import End, Hash, Line, Payload, Place, Salt

VERSION = 1
HEADER = "tracekeep.session_proof"

# Beside SECRET, why a Record in scope is not shown.
FORGOTTEN = "forgotten"


class Header(Line, tag=HEADER):
    version: int
    runtime: str
    session: str
    scope: str
    # The first and last id of each range of Records in scope, and the log's signature on it all.
    records: list[tuple[Place, Place]] | None = None
    signature: bytes | None = None

    def __post_init__(self) -> None:
        if (self.records is None) != (self.signature is None):
            raise ValueError("expected both `records` and `signature`, or neither")

    def statement(self, records: list[tuple[int, int]]) -> bytes:
        ranges = ",".join(f"{first}-{last}" for first, last in records)
        return statement("session proof", self.runtime, self.session, self.scope, ranges)


class Forgotten(Line, tag="forgotten"):
    """The ledger's proof of a note that names Records which were erased."""

    proof: str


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


BodyLine = Forgotten | Seal | Frame | Shown | Hidden | End
