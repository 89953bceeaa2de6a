"""The log's signature on a public page, which lets a page be checked without its template."""

import binascii
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Iterable
from hashlib import sha256

from tracekeep.ledger.signing.note import Checkpoint, Verifier
from tracekeep.ledger.signing.statement import ForgedStatement, page_statement, signer_of
from tracekeep.ledger.verifying.report import Fault

PAGE_FILE = "index.html"
SIGNATURE_FILE = "index.sig"


def page_hash(page: bytes) -> str:
    """The same whatever Git or an editor on Windows does to the file."""
    return sha256(page.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").rstrip()).hexdigest()


def page_fault(page: bytes, signature: bytes, note: str, keys: Iterable[Verifier]) -> Fault | None:
    checkpoint = Checkpoint.parse(note)
    try:
        signed = b64decode(signature.removeprefix(BOM_UTF8).strip(), validate=True)
        message = page_statement(checkpoint.text, page_hash(page))
        if signer_of(message, signed, checkpoint.keys_of_log(keys)):
            return None
    except binascii.Error:
        return Fault("edited", f"{SIGNATURE_FILE} is not base64")
    except ForgedStatement:
        return Fault("edited", f"{PAGE_FILE} is not the page that {SIGNATURE_FILE} signs")
    return Fault("incomplete", f"{PAGE_FILE} is not signed by a pinned key, and could say anything")
