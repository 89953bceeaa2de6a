"""Following a ledger from outside, as the index does. Reading creates and changes nothing."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import takewhile
from typing import NamedTuple, Self

from tracekeep.folder import StrPath
from tracekeep.ledger.records.ids import id_text
from tracekeep.ledger.signing.leaf import NOTICE, Leaf
from tracekeep.ledger.storage.location import open_store
from tracekeep.ledger.storage.store import AgentRow, Entry
from tracekeep.ledger.storage.tree import all_entries


class StoredRecord(NamedTuple):
    sequence: int  # Rises across the whole ledger, and may have gaps.
    agent_id: str
    agent_name: str
    session_id: str
    record_id: str
    position: int  # From 0, in its Trace.
    step: int  # From 0, in its cycle.
    logged_at: int
    is_notice: bool  # Written by the log about its own act, such as an erasure.
    body: bytes | None  # The exact bytes, or None if they were erased.


class Erasure(NamedTuple):
    """A record lost its body or, if `sha256` is set, content that it cites."""

    sequence: int  # Of the notice that logs it.
    record: StoredRecord
    sha256: str | None


class LedgerReader:
    """One snapshot of a data folder's ledger, empty if there is none.

    It ends before any entry that is yet to be committed, so a cursor never passes one by.
    Close it soon: an erasure cannot finish while an older snapshot is open.
    """

    def __init__(self, data: StrPath | None = None) -> None:
        store = open_store(data)
        with ExitStack() as stack:
            stack.callback(store.close)
            settled = store.settled_sequence()
            self._view = stack.enter_context(store.reading())
            self.last_sequence = self._view.last_sequence() if settled is None else settled
            self._stack = stack.pop_all()
        self._agents: dict[int, AgentRow] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stack.__exit__(kind, error, traceback)  # type: ignore[arg-type]

    def close(self) -> None:
        self._stack.close()

    def leaf_hash_at(self, sequence: int) -> bytes | None:
        """Return a value that only this history has at `sequence`, or None if it is shorter.

        A follower keeps it beside its cursor, to notice a ledger that was replaced or restored.
        """
        entries = self._view.entries_after(sequence - 1, 1) if sequence else []
        return entries[0].hashes[:32] if entries else None

    def records(self, after: int = 0) -> Iterator[StoredRecord]:
        return self._settled(all_entries(self._view, after))

    def cycle(self, agent_id: str, session_id: str) -> list[StoredRecord]:
        agent = self._view.agent_with_id(agent_id)
        return list(self._settled(self._view.cycle(agent.number, session_id))) if agent else []

    def content(self, agent_id: str, sha256: str) -> bytes | None:
        """Return content that an agent's record cites, or None if it was erased."""
        agent = self._view.agent_with_id(agent_id)
        return self._view.content_data(sha256, agent.owner) if agent else None

    def erasures(self, after: int = 0) -> list[Erasure]:
        """Return the losses that notices after a sequence have logged."""
        return [
            Erasure(row.notice, self._stored(self._view.entry(row.entry)), row.sha256)
            for row in self._view.erasures_after(after)
            if row.entry is not None and row.notice <= self.last_sequence
        ]

    def _settled(self, entries: Iterable[Entry]) -> Iterator[StoredRecord]:
        return map(self._stored, takewhile(lambda one: one.sequence <= self.last_sequence, entries))

    def _stored(self, entry: Entry) -> StoredRecord:
        agent = self._agents.get(entry.agent)
        if agent is None:
            agent = self._agents[entry.agent] = self._view.agent(entry.agent)
        return StoredRecord(
            entry.sequence,
            agent.agent_id,
            agent.name,
            entry.session_id,
            id_text(entry.record_id),
            entry.position,
            entry.step,
            entry.logged_at,
            Leaf.parse(entry.leaf).kind == NOTICE,
            entry.body,
        )
