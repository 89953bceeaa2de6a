"""What a public Trace may show, kept up to date by reading only the records that are new.

Secrets are judged against the whole Trace whatever is asked for: a password that one cycle gives
beside its name must not come out in a proof of another.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from tracekeep.ledger.proofs.held_back import held_back
from tracekeep.ledger.proofs.withholding import holding_secrets
from tracekeep.ledger.records.checking import decode_object
from tracekeep.ledger.signing.leaf import ERASURE_LABEL, NOTICE
from tracekeep.ledger.storage.store import Entry
from tracekeep.ledger.storage.tree import StoredTree


class CycleSummary(NamedTuple):
    """`position` and `logged_at` are those of its first record that is shown."""

    position: int
    logged_at: int
    shown: int


class Survey(NamedTuple):
    """Of a Trace's first `size` entries. It never changes, so threads may share it."""

    size: int = 0
    last_hashes: bytes | None = None
    withheld: frozenset[int] = frozenset()  # Sequences.
    # Only those with a record that is shown: the id of any other may be the secret.
    cycles: dict[str, CycleSummary] = {}  # noqa: RUF012
    erased_content: frozenset[str] = frozenset()
    # The same for as long as all that was shown still may be.
    epoch: object = None
    held_back: frozenset[int] = frozenset()  # Positions.


def surveyed(tree: StoredTree, earlier: Survey) -> Survey:
    if not _still_holds(tree, earlier):
        earlier = Survey(epoch=object())
    if earlier.size == tree.size:
        return earlier
    view = tree.view

    def new() -> Iterator[Entry]:
        return tree.entries(earlier.size, tree.size)

    erasures = list(filter(None, map(_erasure, new())))
    if erasures and earlier.size:
        return surveyed(tree, Survey(epoch=object()))
    # A record that gives a secret away is withheld, so those are all the context that is needed.
    found = holding_secrets(view, new(), chain(map(view.entry, earlier.withheld), new()))
    if found and earlier.size:
        older = (
            one for one in tree.entries(0, earlier.size) if one.sequence not in earlier.withheld
        )
        if holding_secrets(view, older, map(view.entry, found)):
            return surveyed(tree, Survey(epoch=object()))
    held = held_back(view, tree.agent)
    if not earlier.size:  # Any change to these begins a new survey.
        found |= {one.sequence for one in map(tree.entry, held) if one.body is not None}
    cycles = dict(earlier.cycles)
    for entry in new():
        if entry.body is not None and entry.sequence not in found:
            known = cycles.get(entry.session_id) or CycleSummary(entry.position, entry.logged_at, 0)
            cycles[entry.session_id] = known._replace(shown=known.shown + 1)
    erased = {sha256 for notice in erasures for sha256 in notice["content"]}
    return Survey(
        tree.size,
        view.hashes(tree.agent.number, tree.size - 1),
        earlier.withheld | found,
        cycles,
        earlier.erased_content | {sha256 for sha256 in erased if _is_erased(tree, sha256)},
        earlier.epoch,
        held,
    )


def _still_holds(tree: StoredTree, survey: Survey) -> bool:
    """A store may be restored, and erased content uploaded again, with no new record to say so."""
    return (
        survey.size <= tree.size
        and tree.view.hashes(tree.agent.number, survey.size - 1) == survey.last_hashes
        and held_back(tree.view, tree.agent) == survey.held_back
        and all(_is_erased(tree, sha256) for sha256 in survey.erased_content)
    )


def _is_erased(tree: StoredTree, sha256: str) -> bool:
    held = tree.view.content(sha256, tree.agent.owner)
    return held is None or bool(held.erased)


def _erasure(entry: Entry) -> dict[str, list[str]] | None:
    if entry.leaf[1] != NOTICE or entry.body is None:
        return None
    notice = decode_object(entry.body)
    return notice["data"] if notice["label"] == ERASURE_LABEL else None
