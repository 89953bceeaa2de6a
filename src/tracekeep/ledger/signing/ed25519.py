"""Ed25519, by libsodium. The distribution `tracekeep-verify` has another module in this place."""

from nacl import bindings, exceptions


def is_valid(public: bytes, message: bytes, signature: bytes) -> bool:
    try:
        bindings.crypto_sign_open(signature + message, public)
    except exceptions.BadSignatureError:
        return False
    return True


def key_pair(seed: bytes) -> tuple[bytes, bytes]:
    """Return the public key, and the secret that `sign` takes."""
    return bindings.crypto_sign_seed_keypair(seed)


def sign(secret: bytes, message: bytes) -> bytes:
    return bindings.crypto_sign(message, secret)[:64]
