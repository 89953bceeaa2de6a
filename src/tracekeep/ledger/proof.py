"""The lines of a proof file. docs/proofs.md specifies them. No I/O."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

FORMAT = "tracekeep.proof"
VERSION = 1

Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
# A salt of any other length would let bytes move between it and what it salts.
Salt = Annotated[bytes, Meta(min_length=16, max_length=16)]
Place = Annotated[int, Meta(ge=0, lt=2**62)]


class Scope(Struct, omit_defaults=True):
    """Which records the proof claims to hold."""

    kind: Literal["record", "upstream", "cycle", "range", "trace"]
    record_id: str | None = None
    session_id: str | None = None
    cycle_salt: Salt | None = None
    since: int | None = None
    until: int | None = None


class _Line(Struct, tag_field="type", omit_defaults=True):
    pass


class Header(_Line, tag=FORMAT):
    version: int
    checkpoint: str
    scope: Scope
    agent_name: str = ""


class EntryLine(_Line, tag="entry"):
    position: Place
    leaf: bytes
    hash: Hash
    salt: Salt | None = None
    signature: bytes | None = None
    body: str | None = None


class SubtreeLine(_Line, tag="subtree"):
    level: Annotated[int, Meta(ge=0, le=62)]
    index: Place
    hash: Hash


class ContentLine(_Line, tag="content"):
    sha256: str
    text: str | None = None
    base64: bytes | None = None

    @classmethod
    def of(cls, sha256: str, data: bytes) -> "ContentLine":
        try:
            return cls(sha256, text=data.decode())
        except UnicodeDecodeError:
            return cls(sha256, base64=data)

    def data(self) -> bytes:
        return (self.base64 or b"") if self.text is None else self.text.encode()


class AnchorLine(_Line, tag="anchor"):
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


class End(_Line, tag="end"):
    pass


class AnyLine(Struct):
    """The part of a line that every version of the format keeps."""

    type: str
    version: int = 0


KNOWN_TYPES = (FORMAT, "entry", "subtree", "content", "anchor", "end")
decode_line = msgspec.json.Decoder(EntryLine | SubtreeLine | ContentLine | AnchorLine | End).decode
_encode = msgspec.json.Encoder().encode


def encode_line(line: _Line) -> bytes:
    return _encode(line) + b"\n"
