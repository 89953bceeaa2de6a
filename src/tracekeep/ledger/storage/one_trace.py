"""A snapshot narrowed to one agent, so that whatever follows a link out of it finds nothing."""

from collections.abc import Iterable, Sequence
from typing import Any

from tracekeep.ledger.storage.store import AgentRow, Entry, Expected, View


class OneTrace(View):
    """Every read of an agent or an entry ends in one of these methods."""

    def __init__(self, whole: View, agent: int) -> None:
        self._whole, self._agent = whole, agent
        self._LAST_ANCHORED_POSITION = whole._LAST_ANCHORED_POSITION

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        return self._whole._rows(sql, *values)

    def _agents(self, clause: str, *values: Any) -> list[AgentRow]:
        return [row for row in self._whole._agents(clause, *values) if row.number == self._agent]

    def _entries(self, clause: str, *values: Any) -> list[Entry]:
        return [row for row in self._whole._entries(clause, *values) if row.agent == self._agent]

    def entries(self, agent: int, start: int, stop: int) -> list[Entry]:
        return self._whole.entries(agent, start, stop) if agent == self._agent else []

    def cycle(self, agent: int, session_id: str) -> list[Entry]:
        return self._whole.cycle(agent, session_id) if agent == self._agent else []

    def cycle_length(self, agent: int, session_id: str) -> int:
        return self._whole.cycle_length(agent, session_id) if agent == self._agent else 0

    def authors(self, ids: Iterable[tuple[bytes, int]]) -> list[tuple[bytes, int, int]]:
        return [row for row in self._whole.authors(ids) if row[2] == self._agent]

    def content_data(self, sha256: str, owner: int) -> bytes | None:
        return self._whole.content_data(
            sha256, owner
        )  # The store's own checks it against its hash.

    def all_rows(self, table: str) -> Iterable[tuple[Any, ...]]:
        raise PermissionError("one Trace's view cannot copy the ledger")

    def expect(self, records: Sequence[Expected]) -> None:
        """Nothing is appended through it."""
