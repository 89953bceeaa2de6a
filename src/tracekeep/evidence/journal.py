"""The journal: what is to be signed into the ledger, written in the archive's own transaction."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from tracekeep.evidence.store import Evidence

# The kinds of entry. Triggers write the last two.
SEAL = "seal"
FORGOTTEN = "forgotten"
ACCEPTED = "accepted"
MENDED = "mended"
REWRITTEN = "rewritten"
DISPLACED = "displaced"


class Entry(NamedTuple):
    entry_id: int
    nonce: bytes
    at: int
    kind: str
    data: dict[str, Any]
    logged: bool
    path: str | None


class Progress(NamedTuple):
    last_id: int
    last_logged_id: int
    logged: int


def add(evidence: Evidence, kind: str, data: dict[str, Any]) -> int:
    """Return the new entry's id. The ledger keeps `data` for good, so give only ids and hashes."""
    encoded = msgspec.json.encode(data).decode()
    evidence.db.execute("INSERT INTO journal (kind, data) VALUES (?, ?)", (kind, encoded))
    return evidence.db.last_insert_rowid()


def _select(evidence: Evidence, where: str, *bindings: int | str) -> list[Entry]:
    query = f"SELECT {', '.join(Entry._fields)} FROM journal WHERE {where} ORDER BY 1"
    return [
        Entry._make([*head, msgspec.json.decode(data), bool(logged), path and os.fsdecode(path)])
        for *head, data, logged, path in evidence.db.execute(query, bindings)
    ]


def entries(evidence: Evidence, *kinds: str) -> list[Entry]:
    """The entries of these kinds, or else all, in order."""
    return _select(evidence, f"kind IN ({', '.join('?' * len(kinds))})" if kinds else "1", *kinds)


def entry(evidence: Evidence, entry_id: int) -> Entry | None:
    return next(iter(_select(evidence, "entry_id = ?", entry_id)), None)


def unlogged(evidence: Evidence) -> list[Entry]:
    return _select(evidence, "NOT logged")


def progress(evidence: Evidence) -> Progress:
    query = "SELECT max(entry_id), max(entry_id * logged), sum(logged) FROM journal"
    return Progress._make(each or 0 for each in evidence.db.execute(query).get)


def set_logged(evidence: Evidence, chosen: Iterable[Entry], *, logged: bool) -> None:
    query = "UPDATE journal SET logged = ? WHERE entry_id IN (SELECT value FROM json_each(?))"
    evidence.db.execute(query, (logged, str([each.entry_id for each in chosen])))


def log_again(evidence: Evidence, after_id: int = 0) -> None:
    """Have the next sync offer these entries to the ledger, which takes those that it lacks."""
    evidence.db.execute("UPDATE journal SET logged = 0 WHERE entry_id > ?", (after_id,))


def drop(evidence: Evidence, kind: str, after_id: int) -> None:
    evidence.db.execute("DELETE FROM journal WHERE entry_id > ? AND kind = ?", (after_id, kind))
