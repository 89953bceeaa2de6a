"""Anchoring with a witness: c2sp.org/tlog-witness, with the signatures of /tlog-cosignature."""

from base64 import b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.anchors.model import Endpoint
from tracekeep.ledger.anchors.service import (
    LAST_SECOND,
    Attested,
    Forged,
    Head,
    Memo,
    Receipt,
    ReceiptCheck,
    Untrusted,
)
from tracekeep.ledger.errors import AnchorError
from tracekeep.ledger.signing.note import KEY_ID_BYTES, Checkpoint, Verifier

if TYPE_CHECKING:
    from tracekeep.ledger.anchors.transport import Answer

_CONFLICT, _BAD_PROOF = 409, 422
_OTHER_HISTORY = "cosigned checkpoints that are not this ledger's"


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.key:
            raise InvalidInputError("a witness needs its verifier key")
        self._url = endpoint.url.rstrip("/").removesuffix("/add-checkpoint") + "/add-checkpoint"
        self._check = receipt_check([Verifier.parse_witness(endpoint.key)])

    def knows_more(self, head: Head) -> str | None:
        old_size, answer = self._offer(head)
        size = Checkpoint.parse(head.note).size
        if answer.status == _BAD_PROOF:
            return _OTHER_HISTORY
        if answer.status == _CONFLICT:
            held = _size(answer)
            if held is not None and held > size:
                return head.lacks(held, b"")
            if old_size == size:  # It has no other size to name, so it is the root that differs.
                return _OTHER_HISTORY
        self._receipt(head, answer)
        return None

    def submit(self, head: Head, memo: Memo) -> Receipt:
        return self._receipt(head, self._offer(head)[1])

    def _offer(self, head: Head) -> "tuple[int, Answer]":
        """Send our size as the old one. A witness that has another size answers with it."""
        size = Checkpoint.parse(head.note).size
        answer = self._add(head, size)
        if answer.status == _CONFLICT and (held := _size(answer)) is not None and held < size:
            return held, self._add(head, held)
        return size, answer

    def _add(self, head: Head, old_size: int) -> "Answer":
        from tracekeep.ledger.anchors.transport import post

        proof = "".join(f"{b64encode(one).decode()}\n" for one in head.consistency(old_size))
        return post(self._url, f"old {old_size}\n{proof}\n{head.note}".encode(), "text/plain")

    def _receipt(self, head: Head, answer: "Answer") -> Receipt:
        checkpoint = Checkpoint.parse(head.note)
        if answer.status in (403, 404):
            raise AnchorError(
                f"it answered {answer.status}: ask its operator to add the log with the origin "
                f"{checkpoint.origin} and the key that `tracekeep ledger key` prints"
            )
        if answer.status != 200:
            raise answer.refusal()
        try:
            return Receipt(head.note, answer.body, self._check(checkpoint, answer.body).time)
        except (Forged, Untrusted) as error:
            raise AnchorError(str(error)) from error


def receipt_check(keys: Sequence[Verifier]) -> ReceiptCheck:
    def check(checkpoint: Checkpoint, data: bytes) -> Attested:
        try:
            cosigned = Checkpoint.parse(f"{checkpoint.text}\n{data.decode()}")
        except (InvalidInputError, UnicodeDecodeError):
            raise Forged("not a cosignature") from None
        # One bad signature from a known key spoils the note, so every one is checked.
        if found := [_attested(checkpoint, *claim) for claim in cosigned.claimed_by(keys)]:
            return min(found, key=lambda one: one.time)
        raise Untrusted(
            f"the cosignature is by {cosigned.signers()}, not by a witness key that was given"
        )

    return check


def _attested(checkpoint: Checkpoint, key: Verifier, signature: bytes) -> Attested:
    key_id, rest = signature[:KEY_ID_BYTES], signature[KEY_ID_BYTES:]
    seconds = int.from_bytes(rest[:8])
    message = f"cosignature/v1\ntime {seconds}\n{checkpoint.text}".encode()
    if not key.accepts(message, key_id + rest[8:]):
        raise Forged(f"the cosignature of {key.name} is not of this checkpoint")
    if not 0 < seconds <= LAST_SECOND:
        raise Untrusted(f"the cosignature of {key.name} states no real time")
    return Attested(key.name, seconds * 1000)


def _size(answer: "Answer") -> int | None:
    digits = answer.body.strip()
    return int(digits) if digits.isdigit() and len(digits) <= 20 else None
