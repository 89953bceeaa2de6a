"""What a verifier trusts besides the log's key."""

from msgspec import Struct

from tracekeep.errors import InvalidInputError
from tracekeep.ledger.anchors.service import ReceiptCheck
from tracekeep.ledger.signing.key_texts import Given, each, load_keys
from tracekeep.ledger.signing.note import Verifier
from tracekeep.ledger.verifying.report import LEVELS, Level


class Trust(Struct, frozen=True, kw_only=True):
    """An anchor counts only if one of these vouches for it. Each is one value or several.

    `tsa_cert` is a file of root certificates, `witness_key` a verifier key or a file of them, and
    `chain_rpc` the URL of a node, which is the only thing that verifying ever contacts. A proof
    below `level` fails.
    """

    tsa_cert: Given = ()
    witness_key: Given = ()
    chain_rpc: Given = ()
    level: Level = "signed"

    def receipt_checks(self) -> dict[str, ReceiptCheck]:
        if self.level not in LEVELS:
            raise InvalidInputError(f"a level is one of {', '.join(LEVELS)}")
        checks = {}
        if self.tsa_cert:
            from tracekeep.ledger.anchors import timestamp

            checks["timestamp"] = timestamp.receipt_check(each(self.tsa_cert))
        if self.witness_key:
            from tracekeep.ledger.anchors import witness

            keys = load_keys(self.witness_key, Verifier.parse_witness)
            checks["witness"] = witness.receipt_check(keys)
        if self.chain_rpc:
            from tracekeep.ledger.anchors import chain

            checks["chain"] = chain.receipt_check(list(map(str, each(self.chain_rpc))))
        return checks
