"""What the log's key signs besides checkpoints: what a proof is of, and a public page. No I/O."""

from collections.abc import Iterable

from tracekeep.ledger.signing.note import Verifier


class ForgedStatement(Exception):
    """A signature bears a pinned key's id, and that key did not make it."""


def statement(kind: str, *parts: str | int | None) -> bytes:
    """The bytes to sign. No note has a NUL, so a statement cannot pass as a checkpoint."""
    encoded = (b"" if part is None else str(part).encode() for part in parts)
    return f"tracekeep {kind} v1\0".encode() + b"".join(
        len(one).to_bytes(8) + one for one in encoded
    )


def signer_of(message: bytes, signature: bytes | None, keys: Iterable[Verifier]) -> Verifier | None:
    """Return the one of `keys` that signed. Another key's signature counts as none."""
    for key in keys:
        if signature and signature.startswith(key.key_id):
            if not key.accepts(message, signature):
                raise ForgedStatement
            return key
    return None


def page_statement(checkpoint_text: str, sha256: str) -> bytes:
    return statement("page", checkpoint_text, sha256)
