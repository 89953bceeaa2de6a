"""Where accepted spans wait for the rest of their trace.

Which agent a span belongs to, and what fed it, is known only from spans that end later. So it is
first stored as the content that its record will cite, and a setting names that content. Both are
in the ledger's own transaction, and so outlast a crash and go along with a backup or a move.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from tracekeep.ledger.records.content import Content
from tracekeep.ledger.records.ids import new_id, now_ms
from tracekeep.ledger.storage.store import Transaction, View

# Only letters and digits, which every collation puts in the same order.
_PREFIX = "heldspans"
_PAGE = 1000


class Held(Struct, gc=False):
    """The spans of one trace that came in one request."""

    name: str
    owner: int
    trace_id: str
    received_at: int
    has_root: bool  # Whether a root had come by then, or the trace had been written.
    spans: dict[str, str]  # The hash of each one's content, by the id that its record will have.
    lacks_parent: bool = False  # Whether a span that encloses others was then found to be missing.


def hold(
    transaction: Transaction, owner: int, trace_id: str, spans: dict[str, Content], has_root: bool
) -> None:
    for content in spans.values():
        transaction.put_content(owner, *content)
    name = _prefix(owner, trace_id) + new_id().replace("-", "")
    hashes = {key: content.sha256 for key, content in spans.items()}
    save(transaction, Held(name, owner, trace_id, now_ms(), has_root, hashes))


def save(transaction: Transaction, held: Held) -> None:
    transaction.put_setting(held.name, msgspec.json.encode(held))


def held_spans(view: View, owner: int | None = None, trace_id: str = "") -> Iterator[Held]:
    after = prefix = _PREFIX if owner is None else _prefix(owner, trace_id)
    while True:
        page = view.settings_between(after, f"{prefix}z", _PAGE)
        for value in page:
            yield (held := _decode(value))
            after = held.name
        if len(page) < _PAGE:
            return


def _prefix(owner: int, trace_id: str) -> str:
    return f"{_PREFIX}{owner:016x}{trace_id}"


_decode = msgspec.json.Decoder(Held).decode
