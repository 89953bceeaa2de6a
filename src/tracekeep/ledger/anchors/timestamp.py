"""Anchoring with an RFC 3161 timestamp authority. It gets the SHA-256 of a checkpoint's text."""

from collections.abc import Sequence
from hashlib import sha256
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
from tracekeep.ledger.note import Checkpoint

try:
    import rfc3161_client as tsp
    from asn1crypto.tsp import TimeStampResp  # type: ignore[import-untyped]
    from cryptography import x509
except ImportError as error:
    raise lacking_extra("timestamp", "an RFC 3161 timestamp") from error


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.url
        self._check = receipt_check([endpoint.key]) if endpoint.key else None

    def knows_more(self, head: Head) -> str | None:
        return None  # An authority remembers nothing.

    def lodge(self, head: Head, memo: Memo) -> Receipt:
        from tracekeep.ledger.anchors.transport import post

        checkpoint = Checkpoint.parse(head.note)
        builder = tsp.TimestampRequestBuilder(checkpoint.text.encode(), tsp.HashAlgorithm.SHA256)
        request = builder.build()
        answer = post(self._url, request.as_bytes(), "application/timestamp-query")
        if answer.status != 200:
            raise answer.refusal()
        try:
            response = _response(checkpoint, answer.body)
            if response.tst_info.nonce != request.nonce:
                raise Forged("the timestamp answers another request")
            if self._check:
                self._check(checkpoint, answer.body)
        except (Forged, Untrusted) as error:
            raise AnchorError(str(error)) from error
        return Receipt(head.note, answer.body, _time(response))


def receipt_check(certificate_files: Sequence[StrPath]) -> ReceiptCheck:
    roots = [root for path in certificate_files for root in _certificates(path)]
    verifier = tsp.VerifierBuilder(roots=roots).build()

    def check(checkpoint: Checkpoint, data: bytes) -> Attested:
        response = _response(checkpoint, data)
        try:
            verifier.verify_message(response, checkpoint.text.encode())
            return Attested(_signer(response), _time(response))
        except Exception as error:
            # The library does not tell a stranger's signature from a broken one, and damaged
            # certificates raise errors with no common base.
            raise Untrusted("no trusted certificate vouches for the timestamp") from error

    return check


def _response(checkpoint: Checkpoint, data: bytes) -> tsp.TimeStampResponse:
    try:
        response = tsp.decode_timestamp_response(_in_der_order(data))
        if response.status != tsp.PKIStatus.GRANTED:
            raise Forged(f"the authority refused: {' '.join(response.status_string)[:200]}")
        stamped = response.tst_info.message_imprint.message
    except ValueError as error:
        raise Forged("not an RFC 3161 timestamp") from error
    if stamped != sha256(checkpoint.text.encode()).digest():
        raise Forged("the timestamp is of something else")
    return response


def _in_der_order(data: bytes) -> bytes:
    """Sort the enclosed certificates, which are not signed. Many authorities, OpenSSL among
    them, send them in the order of their chain, and the library reads only strict DER.
    """
    try:
        enclosed = TimeStampResp.load(data)["time_stamp_token"]["content"]["certificates"]
        return data.replace(enclosed.contents, b"".join(sorted(one.dump() for one in enclosed)), 1)
    except (AttributeError, KeyError, TypeError, ValueError):
        return data  # A refusal has no token, and damage is for the library to name.


def _time(response: tsp.TimeStampResponse) -> int:
    return round(response.tst_info.gen_time.timestamp() * 1000)


def _signer(response: tsp.TimeStampResponse) -> str:
    (signer,) = response.signed_data.signer_infos
    # Exactly one: a twin with the same issuer and serial could lend the signer its name and uses.
    (subject,) = (
        certificate.subject
        for certificate in map(x509.load_der_x509_certificate, response.signed_data.certificates)
        if (certificate.issuer, certificate.serial_number) == (signer.issuer, signer.serial_number)
    )
    return subject.rfc4514_string()


def _certificates(path: StrPath) -> list[x509.Certificate]:
    try:
        data = Path(path).read_bytes()
        if b"-----BEGIN" in data:
            return x509.load_pem_x509_certificates(data)
        return [x509.load_der_x509_certificate(data)]
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InvalidInputError(f"{path} holds no certificate in PEM or DER form") from error
