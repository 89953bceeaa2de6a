"""Anchoring with an RFC 3161 timestamp authority. It gets the SHA-256 of a checkpoint's text."""

from collections.abc import Sequence
from pathlib import Path

from tracekeep.errors import InvalidInputError, lacking_extra
from tracekeep.folder import StrPath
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
from tracekeep.ledger.signing.note import Checkpoint

try:
    import rfc3161_client as tsp
    from cryptography import x509

    from tracekeep.ledger.anchors.timestamp_token import read_token
except ImportError as error:
    raise lacking_extra("timestamp", "an RFC 3161 timestamp") from error


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.url
        self._check = receipt_check([endpoint.key]) if endpoint.key else None

    def knows_more(self, head: Head) -> str | None:
        return None  # An authority remembers nothing.

    def submit(self, head: Head, memo: Memo) -> Receipt:
        from tracekeep.ledger.anchors.transport import post

        checkpoint = Checkpoint.parse(head.note)
        builder = tsp.TimestampRequestBuilder(checkpoint.text.encode(), tsp.HashAlgorithm.SHA256)
        request = builder.build()
        answer = post(self._url, request.as_bytes(), "application/timestamp-query")
        if answer.status != 200:
            raise answer.refusal()
        try:
            token = read_token(answer.body, checkpoint.text.encode())
            if token.nonce != request.nonce:
                raise Forged("the timestamp answers another request")
            if self._check:
                self._check(checkpoint, answer.body)
        except (Forged, Untrusted) as error:
            raise AnchorError(str(error)) from error
        return Receipt(head.note, answer.body, token.attested.time)


def receipt_check(certificate_files: Sequence[StrPath]) -> ReceiptCheck:
    roots = [root for path in certificate_files for root in _certificates(path)]
    verifier = tsp.VerifierBuilder(roots=roots).build()

    def check(checkpoint: Checkpoint, data: bytes) -> Attested:
        message = checkpoint.text.encode()
        token = read_token(data, message)
        try:
            verifier.verify_message(tsp.decode_timestamp_response(token.normalised), message)
        except Exception as error:  # Damaged certificates raise errors with no common base.
            raise Untrusted("no trusted certificate vouches for the timestamp") from error
        return token.attested

    return check


def _certificates(path: StrPath) -> list[x509.Certificate]:
    try:
        data = Path(path).read_bytes()
        if b"-----BEGIN" in data:
            return x509.load_pem_x509_certificates(data)
        return [x509.load_der_x509_certificate(data)]
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, x509.InvalidVersion) as error:
        raise InvalidInputError(f"{path} holds no certificate in PEM or DER form") from error
