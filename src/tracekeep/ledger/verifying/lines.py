"""The lines of a proof file. docs/formats.md specifies them. No I/O."""

from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from tracekeep.ledger.signing.statement import statement

VERSION = 1
# Lets a verifier that knows no clock resets ask for an upgrade, and not report tampering.
VERSION_WITH_RESETS = 2
SCOPES = ("record", "upstream", "cycle", "range", "trace")
# The scope of a proof that an upstream proof encloses, for records of one Trace that it cites.
CITED = "cited"
# The reason for which a prover withholds a record by itself.
SECRET = "secret"

Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
# A salt of any other length would let bytes move between it and what it salts.
Salt = Annotated[bytes, Meta(min_length=16, max_length=16)]
Place = Annotated[int, Meta(ge=0, lt=2**62)]


class Scope(Struct, omit_defaults=True):
    """Which records the proof claims to hold."""

    kind: str
    record_id: str | None = None
    session_id: str | None = None
    cycle_salt: Salt | None = None
    since: int | None = None
    until: int | None = None
    cited_by: str | None = None  # The agent of the record that the enclosing proof is of.


class Line(Struct, tag_field="type", omit_defaults=True, gc=False):
    """A line of any kind of proof."""


class Header(Line, tag="tracekeep.proof"):
    version: int
    checkpoint: str
    scope: Scope
    agent_name: str = ""
    signature: bytes | None = None  # The log's, over `statement`.

    def statement(self, checkpoint_text: str) -> bytes:
        scope = self.scope
        stated = (scope.kind, scope.record_id, scope.session_id, scope.since, scope.until)
        citing = [scope.cited_by] if scope.kind == CITED else []
        return statement("proof", checkpoint_text, self.agent_name, *stated, *citing)


class EntryLine(Line, tag="entry"):
    position: Place
    leaf: bytes
    hash: Hash
    salt: Salt | None = None
    signature: bytes | None = None
    body: str | None = None
    reason: str | None = None  # Why the body is withheld, in the prover's word.


class SubtreeLine(Line, tag="subtree"):
    level: Annotated[int, Meta(ge=0, le=62)]
    index: Place
    hash: Hash


class Payload(Line, kw_only=True):
    """A line that carries bytes: as text if they are UTF-8, so that people can read them."""

    text: str | None = None
    base64: bytes | None = None

    def __post_init__(self) -> None:
        if (self.text is None) == (self.base64 is None):  # Of two, one would go unchecked.
            raise ValueError("expected either `text` or `base64`")

    @classmethod
    def of(cls, first_field: Any, data: bytes) -> Self:
        form: dict[str, Any]
        try:
            form = {"text": data.decode()}
        except UnicodeDecodeError:
            form = {"base64": data}
        return cls(first_field, **form)  # type: ignore[call-arg]

    def data(self) -> bytes:
        return (self.base64 or b"") if self.text is None else self.text.encode()


class ContentLine(Payload, tag="content"):
    sha256: str


class AnchorLine(Line, tag="anchor"):
    """The Trace's first `size` entries are leaf `position` under an anchored `checkpoint`."""

    kind: str
    size: Place
    position: Place
    path: list[Hash]
    checkpoint: str
    receipt: bytes
    # The whole anchor log, and the size of the Trace in each leaf that is this agent's.
    leaves: list[bytes] = []
    sizes: list[Place] = []


class CitedLine(Line, tag="cited"):
    """One line of an enclosed proof, wrapped so that release 0.1.0 passes over it."""

    agent_id: str
    line: msgspec.Raw


class End(Line, tag="end"):
    pass


BodyLine = EntryLine | SubtreeLine | ContentLine | AnchorLine | CitedLine | End
_encode = msgspec.json.Encoder().encode


def encode_line(line: Line) -> bytes:
    return _encode(line) + b"\n"
