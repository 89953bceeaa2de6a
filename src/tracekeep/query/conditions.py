"""Building the WHERE of a statement."""

from collections.abc import Iterable
from typing import Any

from msgspec.json import encode


class Conditions:
    """SQL conditions and their bindings."""

    def __init__(self) -> None:
        self._clauses: list[str] = []
        self.bindings: list[Any] = []

    def add(self, clause: str, *bindings: Any) -> None:
        self._clauses.append(f"({clause})")
        self.bindings += [
            each.encode(errors="replace").decode() if isinstance(each, str) else each
            for each in bindings
        ]

    def among(self, column: str, values: Iterable[int | str]) -> None:
        self.add(f"{column} IN (SELECT value FROM json_each(?))", self.listed(values))

    @staticmethod
    def listed(values: Iterable[int | str]) -> str:
        """As one binding, for `json_each`."""
        return encode(list(values)).decode()

    def within(self, column: str, span: tuple[int | None, int | None]) -> None:
        for comparison, edge in zip((">=", "<"), span, strict=True):
            if edge is not None:
                self.add(f"{column} {comparison} ?", edge)

    def of_sessions(self, column: str, sessions: "Conditions") -> None:
        """Keep the rows whose `column` is the id of one of these Sessions."""
        if sessions:
            chosen = f"SELECT session_id FROM _sessions AS s WHERE {sessions}"
            self.add(f"{column} IN ({chosen})", *sessions.bindings)

    def __bool__(self) -> bool:
        return bool(self._clauses)

    def __str__(self) -> str:
        return " AND ".join(self._clauses) or "1"
