"""Checking Ed25519 signatures with PyCryptodome, which needs no other package. Nothing signs."""

from Crypto.Signature import eddsa

_COFACTOR = 8


def is_valid(public: bytes, message: bytes, signature: bytes) -> bool:
    try:
        key, nonce = eddsa.import_public_key(public), eddsa.import_public_key(signature[:32])
        # As libsodium does: with a key of small order, anyone could sign.
        if any((one.pointQ * _COFACTOR).xy == (0, 1) for one in (key, nonce)):
            return False
        eddsa.new(key, "rfc8032").verify(message, signature)
    except ValueError:
        return False
    return True
