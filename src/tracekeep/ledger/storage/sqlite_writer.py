"""The writer's connection to `ledger.db`, which spares an append the reads that the last one made.

What it remembers is dropped when any other connection commits, when a transaction fails, and at
every write that is not an append.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import apsw

from tracekeep.ledger.storage.sqlite_checks import CheckedTables
from tracekeep.ledger.storage.store import AgentRow, Entry

T = TypeVar("T")

_MOST_KNOWN = 10_000


class WriterTables(CheckedTables):
    """Use it only between `begin` and `commit` or `abandon`."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._known: dict[tuple[Any, ...], Any] = {}
        self._known_at: int | None = None  # SQLite's count of changes to the file.
        super().__init__(connection)

    def begin(self) -> None:
        """Hold the write lock from the start, so that nothing that is read can go stale."""
        self.connection.execute("BEGIN IMMEDIATE")
        if self.connection.data_version() != self._known_at or len(self._known) > _MOST_KNOWN:
            self._known = {}
        self._known_at = None

    def commit(self) -> None:
        self.connection.execute("COMMIT")
        self._known_at = self.connection.data_version()

    def abandon(self) -> None:
        if self.connection.in_transaction:
            self.connection.execute("ROLLBACK")

    def _recalled(self, read: Callable[..., T], *arguments: Any) -> T:
        key = (read, *arguments)
        if key not in self._known:
            self._known[key] = read(self, *arguments)
        found: T = self._known[key]
        return found

    def keys(self) -> list[str]:
        return list(self._recalled(CheckedTables.keys))

    def setting(self, name: str) -> bytes | None:
        return self._recalled(CheckedTables.setting, name)

    def agent_with_id(self, agent_id: str) -> AgentRow | None:
        return self._recalled(CheckedTables.agent_with_id, agent_id)

    def checkpoint(self, agent: int, size: int | None = None) -> tuple[int, str] | None:
        if size is not None:
            return super().checkpoint(agent, size)
        return self._recalled(CheckedTables.checkpoint, agent)

    def cycle_length(self, agent: int, session_id: str) -> int:
        return self._recalled(CheckedTables.cycle_length, agent, session_id)

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        if not sql.lstrip().startswith("SELECT"):
            self._known = {}
        return super()._rows(sql, *values)

    def add_rows(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        super().add_rows(table, rows)
        self._known = {}

    def add_entries(self, entries: Sequence[Entry]) -> None:
        super().add_entries(entries)
        for entry in entries:
            self._known[CheckedTables.cycle_length, entry.agent, entry.session_id] = entry.step + 1

    def add_checkpoints(self, checkpoints: Sequence[tuple[int, int, str]]) -> None:
        super().add_checkpoints(checkpoints)
        for agent, size, note in checkpoints:
            self._known[CheckedTables.checkpoint, agent] = size, note
