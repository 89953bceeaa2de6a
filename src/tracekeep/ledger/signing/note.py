"""Ed25519 keys and checkpoints, as in c2sp.org/signed-note and /tlog-checkpoint. No I/O."""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.signing import ed25519

KEY_ID_BYTES = 4
_ED25519 = b"\x01"
_COSIGNATURE = b"\x04"
_PRIVATE = "PRIVATE+KEY+"
_LONGEST_NOTE = 1 << 20  # Room for 100 post-quantum signatures.
# A note is UTF-8, so it has no surrogate, and its only control character is the newline.
_LINE = r"[^\x00-\x1f\ud800-\udfff]++\n"
_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]++"
_DIGIT = "[A-Za-z0-9+/]"
_KEY = re.compile(rf"({_NAME})\+([0-9a-f]{{8}})\+({_DIGIT}{{44}})")
# Ends the origin, since an extension line could be ignored by those who sign or verify.
_CLOCK_RESET = "/clock-reset"
_CHECKPOINT = re.compile(
    rf"(?P<text>(?P<origin>{_LINE})(?P<size>0|[1-9][0-9]{{0,17}})\n"
    rf"(?P<root>{_DIGIT}{{43}}=)\n(?:{_LINE})*+)\n"
    rf"(?P<signatures>(?:— {_NAME} {_DIGIT}{{7,}}+={{0,2}}\n){{1,100}})"
)


class Verifier(NamedTuple):
    """A named public key. `str()` gives its verifier key, `name+id+key`."""

    name: str
    key_id: bytes
    public: bytes

    @classmethod
    def of(cls, name: str, public: bytes, algorithm: bytes = _ED25519) -> "Verifier":
        key_id = sha256(name.encode() + b"\n" + algorithm + public).digest()[:KEY_ID_BYTES]
        return cls(name, key_id, public)

    @classmethod
    def parse(cls, text: str) -> "Verifier":
        if text.lstrip().startswith(_PRIVATE):
            raise InvalidInputError("that is a private key; give its verifier key instead")
        name, key_id, public = _split_key(text, "a verifier key, which reads NAME+ID+KEY")
        return _with_id(cls.of(name, public), key_id)

    @classmethod
    def parse_witness(cls, text: str) -> "Verifier":
        """Read a witness's key. Some witnesses publish theirs as a plain Ed25519 key."""
        found = _KEY.fullmatch(text.strip())
        if not found or not b64decode(found[3]).startswith(_COSIGNATURE):
            plain = cls.parse(text)
            return cls.of(plain.name, plain.public, _COSIGNATURE)
        return _with_id(cls.of(found[1], b64decode(found[3])[1:], _COSIGNATURE), found[2])

    def witness_text(self) -> str:
        return _join_key(self, self.public, _COSIGNATURE)

    def __str__(self) -> str:
        return _join_key(self, self.public)

    def accepts(self, message: bytes, signature: bytes) -> bool:
        """Check a signature as `Signer.sign` makes it: the key's id, then 64 bytes."""
        if len(signature) != KEY_ID_BYTES + 64 or not signature.startswith(self.key_id):
            return False
        return ed25519.is_valid(self.public, message, signature[KEY_ID_BYTES:])


class Signer:
    """A named private key, new unless its seed is given."""

    def __init__(self, name: str, seed: bytes | None = None) -> None:
        self._seed = seed or os.urandom(32)
        public, self._secret = ed25519.key_pair(self._seed)
        self.verifier = Verifier.of(name, public)

    @classmethod
    def parse(cls, text: str) -> "Signer":
        expected = f"a private key, which reads {_PRIVATE}NAME+ID+KEY"
        if not text.startswith(_PRIVATE):
            raise InvalidInputError(f"not {expected}")
        name, key_id, seed = _split_key(text.removeprefix(_PRIVATE), expected)
        signer = cls(name, seed)
        _with_id(signer.verifier, key_id)
        return signer

    def private_text(self) -> str:
        return _PRIVATE + _join_key(self.verifier, self._seed)

    def sign(self, message: bytes) -> bytes:
        return self.verifier.key_id + ed25519.sign(self._secret, message)

    def signature_line(self, text: str) -> str:
        return f"— {self.verifier.name} {b64encode(self.sign(text.encode())).decode()}\n"


class Checkpoint(NamedTuple):
    """A parsed signed note. Nothing in it is trusted until `signed_by` finds a key."""

    origin: str
    size: int
    root: bytes
    text: str
    signatures: list[tuple[str, bytes]]

    @classmethod
    def parse(cls, note: str) -> "Checkpoint":
        if found := len(note) <= _LONGEST_NOTE and _CHECKPOINT.fullmatch(note):
            lines = (line.split(" ") for line in found["signatures"].split("\n")[:-1])
            with suppress(ValueError):
                signatures = [(name, _decoded(signature)) for _, name, signature in lines]
                origin, root = found["origin"][:-1], _decoded(found["root"])
                return cls(origin, int(found["size"]), root, found["text"], signatures)
        raise InvalidInputError(
            "not a checkpoint, which has an origin, a size and a root hash on three lines, "
            "then an empty line and signatures"
        )

    @property
    def trace(self) -> str:
        """The key's name, a slash and the agent's id: the same before and after a clock reset."""
        return self.origin.removesuffix(_CLOCK_RESET)

    @property
    def clock_was_reset(self) -> bool:
        """Whether log time has gone back somewhere in the Trace."""
        return self.origin.endswith(_CLOCK_RESET)

    def keys_of_log(self, keys: Iterable[Verifier]) -> list[Verifier]:
        """Those that may speak for this Trace, among the keys of several logs."""
        return [key for key in keys if key.name == self.trace.rpartition("/")[0]]

    def signers(self) -> str:
        """Name those who claim to have signed, for a message."""
        names = (f"{name}+{signed[:KEY_ID_BYTES].hex()}" for name, signed in self.signatures)
        return ", ".join(names)[:500]

    def claimed_by(self, keys: Iterable[Verifier]) -> list[tuple[Verifier, bytes]]:
        """Pair each of `keys` with the signatures that bear its name and id."""
        return [
            (key, signature)
            for key in keys
            for name, signature in self.signatures
            if name == key.name and signature.startswith(key.key_id)
        ]

    def signed_by(self, keys: Iterable[Verifier]) -> Verifier | None:
        """Return one of `keys` that signed. One bad signature from them spoils the note."""
        claims = self.claimed_by(keys)
        message = self.text.encode()
        if claims and all(key.accepts(message, signature) for key, signature in claims):
            return claims[-1][0]
        return None


def origin_of(log_name: str, agent_id: str) -> str:
    return f"{log_name}/{agent_id}"


def sign_checkpoint(
    signer: Signer, agent_id: str, size: int, root: bytes, *, clock_was_reset: bool = False
) -> str:
    origin = origin_of(signer.verifier.name, agent_id)
    return sign_note(signer, origin + _CLOCK_RESET if clock_was_reset else origin, size, root)


def sign_note(signer: Signer, origin: str, size: int, root: bytes) -> str:
    text = f"{origin}\n{size}\n{b64encode(root).decode()}\n"
    return f"{text}\n{signer.signature_line(text)}"


def _decoded(text: str) -> bytes:
    """Take only the one spelling that RFC 4648 has an encoder write."""
    data = b64decode(text)
    if b64encode(data).decode() != text:
        raise ValueError(text)
    return data


def _split_key(text: str, expected: str) -> tuple[str, str, bytes]:
    found = _KEY.fullmatch(text.strip())
    if not found or not b64decode(found[3]).startswith(_ED25519):
        raise InvalidInputError(f"not {expected}")
    return found[1], found[2], b64decode(found[3])[1:]


def _join_key(verifier: Verifier, key: bytes, algorithm: bytes = _ED25519) -> str:
    return f"{verifier.name}+{verifier.key_id.hex()}+{b64encode(algorithm + key).decode()}"


def _with_id(verifier: Verifier, key_id: str) -> Verifier:
    if verifier.key_id.hex() != key_id:
        raise InvalidInputError("the key does not match its own id; it was changed or miscopied")
    return verifier
