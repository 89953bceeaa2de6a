"""Which records a proof withholds because they hold likely secrets, and telling its maker so."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from tracekeep.ledger.records.checking import refs_in
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.signing.leaf import ERASURE_LABEL, NOTICE, Leaf
from tracekeep.ledger.storage.store import Entry, View
from tracekeep.ledger.verifying.lines import SECRET, CitedLine, EntryLine

if TYPE_CHECKING:
    from tracekeep.secrets.known import KnownSecrets

_BATCH_BYTES = 64 * 1024
# Of a withheld entry, in the proof itself or in one that it encloses.
_WITHHELD_ENDINGS = tuple(f',"reason":"{SECRET}"{end}\n'.encode() for end in ("}", "}}"))

# The bodies and content of some records, each with the sequences of the records that have it.
_Batch = dict[bytes, list[int]]


def holding_secrets(view: View, shown: Iterable[Entry], context: Iterable[Entry]) -> set[int]:
    """Return the sequences of those `shown` whose body or content holds a secret of the `context`.

    A password that one record gives beside its name is a secret in the others too.
    """
    return holding_any(view, shown, secrets_of(view, context))


def secrets_of(view: View, entries: Iterable[Entry]) -> "KnownSecrets":
    from tracekeep.ledger.records.screening import secrets_in
    from tracekeep.secrets.known import KnownSecrets

    return KnownSecrets(one for batch in _batches(view, entries) for one in secrets_in(list(batch)))


def holding_any(view: View, shown: Iterable[Entry], known: "KnownSecrets") -> set[int]:
    from tracekeep.ledger.records.screening import masked, may_hold

    found: set[int] = set()
    for batch in _batches(view, shown) if known else ():
        if may_hold(b"\n".join(batch), known):
            found.update(*(ids for data, ids in batch.items() if masked(data, known) != data))
    return found


def noting_secrets(
    lines: Iterable[bytes], notify: Callable[[list[str]], object]
) -> Iterator[bytes]:
    """Pass a proof on, then give `notify` the ids of the records withheld for secrets."""
    withheld = []
    for line in lines:
        if line.endswith(_WITHHELD_ENDINGS):
            entry = msgspec.json.decode(line, type=EntryLine | CitedLine)
            if isinstance(entry, CitedLine):
                entry = msgspec.json.decode(entry.line, type=EntryLine)
            withheld.append(id_text(Leaf.parse(entry.leaf).record_id))
        yield line
    if withheld:
        notify(withheld)


def secrets_notice(record_ids: list[str]) -> str:
    named = ", ".join([one[:8] for one in record_ids[:5]] + (["…"] if record_ids[5:] else []))
    return (
        f"Withheld for likely secrets: {len(record_ids):,} of the records ({named}). The proof "
        "verifies only with --partial. Erase them, or show them with --reveal-secrets."
    )


def _batches(view: View, entries: Iterable[Entry]) -> Iterator[_Batch]:
    batch: _Batch = {}
    size = 0
    for entry in entries:
        if entry.leaf[1] == NOTICE and ERASURE_LABEL.encode() not in (entry.body or b""):
            continue  # Other notices hold a public key, and no one's words.
        for data in payloads(view, entry):
            batch.setdefault(data, []).append(entry.sequence)
            size += len(data)
        if size > _BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def payloads(view: View, entry: Entry) -> Iterator[bytes]:
    """Its body and the content that it cites, as far as they were not erased."""
    if entry.body is not None:
        yield entry.body
        cited = (view.content_data(ref["sha256"], entry.owner) for ref in refs_in(entry.body))
        yield from filter(None, cited)
