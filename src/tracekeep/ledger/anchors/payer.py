"""The account that pays for anchors on a chain."""

from tracekeep.errors import InvalidInputError, lacking_extra
from tracekeep.ledger.signing.key_texts import read_lines

# Not eth-account: importing it lifts Python's recursion limit so far that a deeply nested record
# would overflow the stack of the server that it runs in.
try:
    import rlp  # type: ignore[import-untyped]
    from eth_hash.auto import keccak
    from eth_keys.constants import SECPK1_N
    from eth_keys.datatypes import PrivateKey
except ImportError as error:
    raise lacking_extra("chain", "anchoring on a chain") from error


class Payer:
    def __init__(self, key_file: str) -> None:
        if not key_file:
            raise InvalidInputError("a chain needs the file with the paying account's private key")
        try:
            (text,) = read_lines(key_file)
            secret = bytes.fromhex(text.lower().removeprefix("0x"))
        except ValueError:
            secret = b""
        if len(secret) != 32 or not 0 < int.from_bytes(secret) < SECPK1_N:
            raise InvalidInputError(f"{key_file} must hold one private key: 64 hex digits")
        self._key = PrivateKey(secret)
        self.address: str = self._key.public_key.to_address()

    def note_to_self(
        self, data: bytes, *, chain_id: int, nonce: int, price: int, gas: int
    ) -> tuple[bytes, str]:
        """Sign a transaction of no value as in EIP-155, which every chain takes. Give its hash."""
        fields = [nonce, price, gas, self._key.public_key.to_canonical_address(), 0, data]
        signature = self._key.sign_msg(rlp.encode([*fields, chain_id, 0, 0]))
        signed = rlp.encode([*fields, signature.v + 35 + 2 * chain_id, signature.r, signature.s])
        return signed, f"0x{keccak(signed).hex()}"
