"""Finding what holds a text, and erasing it under a notice in the log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from tracekeep.errors import InvalidInputError, NotFoundError
from tracekeep.ledger.accounts import directory
from tracekeep.ledger.appending.log import Commit, Log
from tracekeep.ledger.otel.holding import held_spans
from tracekeep.ledger.proofs.held_back import hold_back
from tracekeep.ledger.proofs.withholding import secrets_of
from tracekeep.ledger.records.checking import refs_in
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.signing.leaf import ERASURE_LABEL, NOTICE, Leaf
from tracekeep.ledger.storage.store import Entry, ErasureRow, Transaction, View
from tracekeep.ledger.storage.tree import all_entries
from tracekeep.model.names import SEALS

# The Trace that logs the erasure of content that no record cites.
HOUSEKEEPER = "tracekeep"
_PER_NOTICE = 1000
_SHORTEST_QUOTE = 4

_ContentKey = tuple[str, int]  # A hash and its owner.
# A record alone, a record and the hash of content that it cites, or a hash that nothing cites.
_Loss = tuple[Entry | None, str | None]


class Matches(Struct, frozen=True):
    """What holds a text. `erase` takes the `sequences`, since two owners may use one id."""

    record_ids: list[str]
    content: list[str]
    sequences: list[int]


class Erased(Struct, frozen=True):
    """What was erased, and where copies remain."""

    record_ids: list[str]
    content: list[str]
    # Cited by other records too, and so kept.
    shared_content: list[str] = []
    # Records that sum up erased content with its first words.
    quoting_records: list[str] = []


def find_text(view: View, text: str) -> Matches:
    if not text:
        raise InvalidInputError("the text to find is empty")
    from tracekeep.secrets.matching import Matcher, hash_secret

    matcher = Matcher(hash_secret(text))
    content = {
        (row.sha256, row.owner): None
        for row in view.all_content()
        if matcher.is_in(view.content_data(row.sha256, row.owner) or b"")
    }
    starts = tuple(text[:length] for length in range(_SHORTEST_QUOTE, min(len(text), 5000)))

    def holds(entry: Entry, body: bytes) -> bool:
        # A summary of the content may break off in the middle of the text.
        cites = content and not _cited(entry).isdisjoint(content)
        return matcher.is_in(body) or bool(
            cites and any(each.removesuffix("…").endswith(starts) for each in _strings(body))
        )

    found = {
        entry.sequence: id_text(entry.record_id)
        for entry in all_entries(view)
        if entry.body
        and holds(entry, entry.body)
        and not (_is_notice(entry) or _is_seal(view, entry))
    }
    return Matches(
        list(found.values()), list(dict.fromkeys(key[0] for key in content)), list(found)
    )


def erase(log: Log, records: Iterable[str | int], content: Iterable[str], reason: str) -> Erased:
    from tracekeep.ledger.records.screening import masked
    from tracekeep.secrets import mask

    if reason:  # It may quote the secret that is being erased, and a notice can never be erased.
        reason = mask(reason)
    with log.committing() as commit:
        view = commit.transaction
        entries = {entry.sequence: entry for entry in (_entry(view, key) for key in records)}
        entries = {key: entry for key, entry in entries.items() if entry.body is not None}
        named = {key for sha256 in content for key in _copies(view, sha256)}
        owned = {key for entry in entries.values() for key in _cited(entry)}
        owned = owned.union(_waiting_spans(view, entries)) - named
        citing = _citing(view, named | owned, but=entries)
        erasing = {key for key in named | (owned - citing.keys()) if _is_held(view, key)}
        quoting = {
            id_text(entry.record_id)
            for key in erasing
            for entry in citing[key]
            if _quotes(view.entry(entry.sequence), view.content_data(*key) or b"")
        }

        losing = [*entries.values()]
        losing += (view.entry(entry.sequence) for key in erasing for entry in citing[key])
        secrets = {
            owner: secrets_of(view, (entry for entry in losing if entry.owner == owner))
            for owner in {entry.owner for entry in losing}
        }
        for known in secrets.values():
            reason = masked(reason.encode(errors="replace"), known).decode()
        reason = reason.encode(errors="replace").decode()

        losses = _remove(view, entries.values(), erasing, citing)
        for owner, known in secrets.items():
            hold_back(view, owner, known)
        for number, lost in losses.items():
            for start in range(0, len(lost), _PER_NOTICE):
                _log_notice(commit, number, lost[start : start + _PER_NOTICE], reason)
        shared = {key for key in owned - erasing if _is_held(view, key)}
    return Erased(
        [id_text(entry.record_id) for entry in entries.values()],
        sorted({sha256 for sha256, _ in erasing}),
        sorted({sha256 for sha256, _ in shared}),
        sorted(quoting),
    )


def _remove(
    view: Transaction,
    entries: Iterable[Entry],
    erasing: set[_ContentKey],
    citing: defaultdict[_ContentKey, list[Entry]],
) -> dict[int, list[_Loss]]:
    """Erase these bodies and this content. Return what each agent's notices must name."""
    losses: defaultdict[int, list[_Loss]] = defaultdict(list)
    for entry in entries:
        losses[entry.agent].append((entry, None))
        for key in _cited(entry) & erasing:
            citing[key].append(entry)
        view.erase_body(entry.sequence)
    for sha256, owner in sorted(erasing):
        for entry in citing[sha256, owner]:
            losses[entry.agent].append((entry, sha256))
        if not citing[sha256, owner]:
            agent = directory.agent_named(view, owner, HOUSEKEEPER)
            agent = agent or directory.add_agent(view, owner, HOUSEKEEPER)
            losses[agent.number].append((None, sha256))
        view.erase_content(sha256, owner)
    return losses


def _waiting_spans(view: View, entries: dict[int, Entry]) -> Iterator[_ContentKey]:
    """Those of a cycle that goes whole. Written later, they would bring back what it held."""
    agents: defaultdict[tuple[int, str], set[int]] = defaultdict(set)
    for entry in entries.values():
        agents[entry.owner, entry.session_id].add(entry.agent)
    for held in held_spans(view):
        cycles = (view.cycle(one, held.trace_id) for one in agents[held.owner, held.trace_id])
        if any(all(s.body is None or s.sequence in entries for s in steps) for steps in cycles):
            yield from ((sha256, held.owner) for sha256 in held.spans.values())


def _log_notice(commit: Commit, agent: int, lost: list[_Loss], reason: str) -> None:
    data = {
        "record_ids": [id_text(entry.record_id) for entry, sha256 in lost if entry and not sha256],
        "content": sorted({sha256 for _, sha256 in lost if sha256}),
        "reason": reason,
    }
    notice = commit.notice(commit.transaction.agent(agent), ERASURE_LABEL, data)
    rows = [ErasureRow(notice, entry.sequence if entry else None, sha256) for entry, sha256 in lost]
    commit.transaction.add_rows("erasures", rows)


def _entry(view: View, name: str | int) -> Entry:
    if isinstance(name, int) and not _has_sequence(view, name):
        raise NotFoundError(f"no record has the sequence {name}")
    entry = view.entry(name) if isinstance(name, int) else directory.find_entry(view, None, name)
    if _is_notice(entry):
        raise InvalidInputError(
            f"{id_text(entry.record_id)} is one of the log's own notices, which always stay"
        )
    return entry


def _has_sequence(view: View, sequence: int) -> bool:
    return [entry.sequence for entry in view.entries_after(sequence - 1, 1)] == [sequence]


def _quotes(entry: Entry, content: bytes) -> bool:
    texts = (each.removesuffix("…").encode() for each in _strings(entry.body or b""))
    return any(len(text) >= _SHORTEST_QUOTE and content.startswith(text) for text in texts)


def _copies(view: View, sha256: str) -> list[_ContentKey]:
    keys = [(sha256, owner.number) for owner in view.owners() if view.content(sha256, owner.number)]
    if not keys:
        raise NotFoundError(f"no content has the hash {sha256!r:.80}")
    return keys


def _is_held(view: View, key: _ContentKey) -> bool:
    row = view.content(*key)
    return row is not None and not row.erased


def _cited(entry: Entry) -> set[_ContentKey]:
    return {(ref["sha256"], entry.owner) for ref in refs_in(entry.body or b"")}


def _citing(
    view: View, keys: set[_ContentKey], but: dict[int, Entry]
) -> defaultdict[_ContentKey, list[Entry]]:
    # A scan, because an index of citations would tax every append for the sake of a rare act.
    citing = defaultdict(list)
    for entry in all_entries(view) if keys else ():
        if entry.sequence not in but:
            for key in _cited(entry) & keys:
                citing[key].append(entry._replace(body=None))
    return citing


def _is_notice(entry: Entry) -> bool:
    return Leaf.parse(entry.leaf).kind == NOTICE


def _is_seal(view: View, entry: Entry) -> bool:
    """The archive's seals and notes hold only ids and hashes, which match a text by chance."""
    return entry.session_id == SEALS and view.agent(entry.agent).name.startswith(SEALS)


def _strings(data: bytes) -> Iterator[str]:
    values: list[Any] = [msgspec.json.Decoder(float_hook=float).decode(data)]
    while values:
        value = values.pop()
        if isinstance(value, dict):
            values += [*value, *value.values()]
        elif isinstance(value, list):
            values += value
        elif isinstance(value, str):
            yield value
