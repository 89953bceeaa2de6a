"""A chat as its log of changes leaves it, and the Record that each part of it comes from."""

from typing import Any

import msgspec
from msgspec import Struct

from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import string_at

_START, _SET, _PUSH, _DELETE = range(4)


class Line(Struct, gc=False):
    kind: int | None = None
    # Where the change is, its value, and the length that a list is first cut to.
    k: list[str | int] = []
    v: Any = None
    i: int | None = None
    # Older releases write the chat as one document.
    requests: list[Any] | None = None
    creationDate: Any = None
    customTitle: Any = None


class Cited(Struct):
    """An object, with the Record that last changed each member."""

    fields: dict[str, Any] = {}
    records: dict[str, int] = {}
    # Of a request: the Record of each part of its response.
    part_records: list[int] = []
    is_removed: bool = False
    was_changed: bool = False

    def set(self, name: str, value: Any, record_id: int) -> None:
        self.fields[name], self.records[name] = value, record_id
        if name == "response":
            self.part_records = [record_id] * len(listed(self.fields, name))

    def change(self, path: list[str | int], line: Line, record_id: int) -> None:
        name, holder = str(path[0]), self.fields
        if line.kind != _PUSH and len(path) == 1:
            self.set(name, line.v, record_id)
            return
        try:
            target: Any = holder
            for step in path[:-1]:
                target = target[step] if isinstance(target, list) else target.setdefault(step, {})  # type: ignore[index]
            if line.kind == _PUSH:
                held = target[path[-1]] if isinstance(target, list) else target.get(path[-1])  # type: ignore[index]
                target[path[-1]] = [*(held or [])[: line.i], *(line.v or [])]
            else:
                target[path[-1]] = line.v
        except (LookupError, TypeError, AttributeError) as error:
            raise msgspec.ValidationError("it changes what no earlier line made") from error
        self.records[name] = record_id
        if path == ["response"]:
            kept = self.part_records[: line.i]
            self.part_records = kept + [record_id] * (len(holder[name]) - len(kept))


class Chat(Struct):
    head: Cited = msgspec.field(default_factory=Cited)
    # All that it has had, by their ids, in the order in which they came.
    requests: dict[object, Cited] = {}
    # Those that it has now. A lost line leaves a gap.
    standing: dict[int, Cited] = {}
    length: int = 0

    def apply(self, line: Line, record_id: int) -> bool:
        """Return whether the line is of a known kind."""
        if line.kind is None and line.requests is not None:
            self._start(msgspec.structs.asdict(line), record_id)
        elif line.kind == _START:
            self._start(msgspec.convert(line.v, dict[str, Any]), record_id)
        elif line.kind not in (_SET, _PUSH, _DELETE) or not line.k:
            return False
        elif line.k[0] != "requests":
            if len(line.k) == 1:  # What lies deeper is the draft of the next request.
                self.head.change(line.k, line, record_id)
        elif len(line.k) == 1:
            added = msgspec.convert(line.v or [], list[Any])
            self._splice(line.i if line.kind == _PUSH else 0, added, record_id)
        elif len(line.k) == 2:
            self._put(msgspec.convert(line.k[1], int), line.v, record_id)
        else:
            index = msgspec.convert(line.k[1], int)
            if index not in self.standing:
                self._fill_gap(index, record_id)
            self.standing[index].change(line.k[2:], line, record_id)
            self.standing[index].was_changed = True
        return True

    def _fill_gap(self, index: int, record_id: int) -> None:
        """A line is lost: the one that added this request, or some that added earlier ones."""
        last = self.standing.get(self.length - 1)
        if last and index >= self.length and not (last.was_changed or "result" in last.fields):
            self.standing[index], self.length = self.standing.pop(self.length - 1), index + 1
        else:
            self._put(index, {}, record_id)

    def _start(self, chat: dict[str, Any], record_id: int) -> None:
        for name, value in chat.items():
            self.head.set(name, value, record_id)
        self._splice(0, listed(chat, "requests"), record_id)

    def _splice(self, start: int | None, added: list[Any], record_id: int) -> None:
        if start is not None:
            for index in [each for each in self.standing if each >= start]:
                self.standing.pop(index).is_removed = True
            self.length = start
        for fields in added:
            self._put(self.length, fields, record_id)

    def _put(self, index: int, fields: Any, record_id: int) -> None:
        request = Cited()
        for name, value in fields.items() if isinstance(fields, dict) else ():
            request.set(name, value, record_id)
        if index in self.standing:
            self.standing[index].is_removed = True
        self.requests[string_at(fields, "requestId") or len(self.requests)] = request
        self.standing[index], self.length = request, max(self.length, index + 1)
