"""Anchoring with a witness: c2sp.org/tlog-witness, with the signatures of /tlog-cosignature."""

from base64 import b64encode
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.anchors.model import Endpoint
from tracekeep.ledger.anchors.service import (
    Attested,
    Forged,
    Head,
    Memo,
    Receipt,
    ReceiptCheck,
    Untrusted,
)
from tracekeep.ledger.errors import AnchorError
from tracekeep.ledger.note import KEY_ID_BYTES, Checkpoint, Verifier

if TYPE_CHECKING:
    from tracekeep.ledger.anchors.transport import Answer

_OTHER_SIZE, _OTHER_HISTORY = 409, 422
_LAST_SECOND = 253_402_300_799  # Of the year 9999.


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.key:
            raise InvalidInputError("a witness needs its verifier key")
        self._url = endpoint.url.rstrip("/").removesuffix("/add-checkpoint") + "/add-checkpoint"
        self._check = receipt_check([Verifier.parse_witness(endpoint.key)])

    def knows_more(self, head: Head) -> str | None:
        size = Checkpoint.parse(head.note).size
        answer = self._offer(head)
        if answer.status == _OTHER_HISTORY:
            return "cosigned checkpoints that are not this ledger's"
        if answer.status == _OTHER_SIZE and (held := _size(answer)) > size:
            return head.lacks(held, b"")
        self._receipt(head, answer)
        return None

    def lodge(self, head: Head, memo: Memo) -> Receipt:
        return self._receipt(head, self._offer(head))

    def _offer(self, head: Head) -> "Answer":
        """Claim that the witness is level with us; if it is not, it says where it stands."""
        size = Checkpoint.parse(head.note).size
        answer = self._add(head, size)
        if answer.status == _OTHER_SIZE and (held := _size(answer)) < size:
            answer = self._add(head, held)
        return answer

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
        for key, signature in cosigned.claimed_by(keys):
            key_id, rest = signature[:KEY_ID_BYTES], signature[KEY_ID_BYTES:]
            seconds = int.from_bytes(rest[:8])
            message = f"cosignature/v1\ntime {seconds}\n{checkpoint.text}".encode()
            if seconds > _LAST_SECOND or not key.accepts(message, key_id + rest[8:]):
                raise Forged(f"the cosignature of {key.name} is not of this checkpoint")
            return Attested(key.name, seconds * 1000)
        names = ", ".join(f"{name}+{sig[:4].hex()}" for name, sig in cosigned.signatures)
        raise Untrusted(f"the cosignature is by {names[:200]}, not by a witness key that was given")

    return check


def _size(answer: "Answer") -> int:
    digits = answer.body.strip()
    if not (digits.isdigit() and len(digits) < 19):
        raise answer.refusal()
    return int(digits)
