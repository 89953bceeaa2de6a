"""Reading an RFC 3161 response: all that its section 2.2 asks which needs no trusted root. No I/O.

rfc3161-client checks chains. It cannot do this part: it refuses `grantedWithMods`, cuts the time
to whole seconds, reads no ESSCertID, and checks no signature without a root.
"""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from asn1crypto import cms, parser, tsp  # type: ignore[import-untyped]
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from tracekeep.ledger.anchors.service import Attested, Forged

_GRANTED = tsp.PKIStatusInfo({"status": "granted"}).dump()


class Token(NamedTuple):
    # Its signer's name, and the latest time at which it can have been made.
    attested: Attested
    nonce: int | None
    # The response as rfc3161-client takes it. It differs only where nothing is signed.
    normalised: bytes


def read_token(response: bytes, message: bytes) -> Token:
    """Raise `Forged` unless this is a timestamp of `message` by the certificate that it names."""
    try:
        return _read(response, message)
    except Forged:
        raise
    except InvalidSignature:
        raise Forged("the timestamp was changed after it was signed") from None
    except Exception as error:  # Damaged ASN.1 raises errors with no common base.
        raise Forged("not an RFC 3161 timestamp") from error


def _read(response: bytes, message: bytes) -> Token:
    contents = parser.parse(response, strict=True)[4]
    status_bytes = parser.peek(contents)
    _check_status(tsp.PKIStatusInfo.load(contents[:status_bytes]).native)
    token = contents[status_bytes:]
    signed = cms.ContentInfo.load(token, strict=True)["content"]
    content = signed["encap_content_info"]["content"].contents
    info = tsp.TSTInfo.load(content, strict=True)
    imprint = info["message_imprint"].native
    stamped = (imprint["hash_algorithm"]["algorithm"], imprint["hashed_message"])
    if stamped != ("sha256", hashlib.sha256(message).digest()):
        raise Forged("the timestamp is of something else")
    (signer,) = signed["signer_infos"]
    attributes = {one["type"].native: one["values"][0] for one in signer["signed_attrs"]}
    if (info["version"].native, attributes["content_type"].native) != ("v1", "tst_info"):
        raise Forged("not an RFC 3161 timestamp of version 1")
    certificate = _certificate(signed["certificates"], signer["sid"].chosen, attributes)
    _check_signature(signer, attributes, content, certificate)
    # Many authorities send certificates in the order of their chain, where DER has them sorted.
    enclosed = signed["certificates"]
    token = token.replace(enclosed.contents, b"".join(sorted(one.dump() for one in enclosed)), 1)
    attested = Attested(certificate.subject.rfc4514_string(), _latest_time(info))
    return Token(attested, info["nonce"].native, parser.emit(0, 1, 16, _GRANTED + token))


def _check_status(status: dict[str, Any]) -> None:
    if status["status"] not in ("granted", "granted_with_mods") or status["fail_info"]:
        reasons = [status["status"], *sorted(map(str, status["fail_info"] or ()))]
        said = ", ".join(map(str, [*reasons, *(status["status_string"] or ())]))
        raise Forged(f"the authority refused: {said[:200]}")


def _certificate(enclosed: Any, name: Any, attributes: dict[str, Any]) -> x509.Certificate:
    signers = [
        one.dump()
        for one in enclosed or ()
        if one.name == "certificate"
        and one.chosen.serial_number == name["serial_number"].native
        and one.chosen.issuer == name["issuer"]
    ]
    if len(signers) != 1:  # A twin with that issuer and serial could lend its name and uses.
        raise Forged("the timestamp does not enclose exactly one certificate of its signer")
    (found,) = signers
    named = attributes.get("signing_certificate_v2") or attributes["signing_certificate"]
    identifier = named["certs"][0].native
    algorithm = identifier.get("hash_algorithm", {"algorithm": "sha1"})["algorithm"]
    if hashlib.new(algorithm, found).digest() != identifier["cert_hash"]:
        raise Forged("the timestamp names another certificate than it encloses")
    return x509.load_der_x509_certificate(found)


def _check_signature(
    signer: Any, attributes: dict[str, Any], content: bytes, certificate: x509.Certificate
) -> None:
    digest_name = signer["digest_algorithm"]["algorithm"].native
    if hashlib.new(digest_name, content).digest() != attributes["message_digest"].native:
        raise InvalidSignature
    digest = getattr(hashes, digest_name.upper())()
    key: Any = certificate.public_key()
    scheme: tuple[object, ...] = ()  # Edwards keys take none.
    if isinstance(key, ec.EllipticCurvePublicKey):
        scheme = (ec.ECDSA(digest),)
    elif signer["signature_algorithm"]["algorithm"].native == "rsassa_pss":
        scheme = (padding.PSS(padding.MGF1(digest), padding.PSS.AUTO), digest)
    elif isinstance(key, rsa.RSAPublicKey):
        scheme = (padding.PKCS1v15(), digest)
    # The attributes are signed as a SET, though they are sent under another tag.
    key.verify(signer["signature"].native, b"\x31" + signer["signed_attrs"].dump()[1:], *scheme)


def _latest_time(info: Any) -> int:
    parts = info["accuracy"].native or {}
    seconds, millis, micros = (abs(parts.get(key) or 0) for key in ("seconds", "millis", "micros"))
    accuracy = timedelta(seconds=seconds, milliseconds=millis, microseconds=micros)
    latest: datetime = info["gen_time"].native + accuracy
    return -((datetime.fromtimestamp(0, UTC) - latest) // timedelta(milliseconds=1))  # Rounded up.
