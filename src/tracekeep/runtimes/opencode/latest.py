"""The latest version of each of a Session's rows, from any mix of databases and exports."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Raw, Struct, field

from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.opencode.lines import Data, Info, Line, Times


class Version(Struct, gc=False):
    data: Data
    record_id: int
    # When a database's row last changed. An export does not say, and is given a lower bound.
    changed: float
    message_id: str = ""
    # Whether it was deleted, or is undone and will be.
    undone: bool = False


class Latest(Struct):
    info: Info | None = None
    info_record_id: int = 0
    info_changed: float = 0
    messages: dict[str, Version] = field(default_factory=dict)
    parts: dict[str, Version] = field(default_factory=dict)

    def add(self, line: Line, record_id: int) -> str | None:
        """Return the line's kind if it is unknown."""
        row, changed = line.row, line.timestamp or 0
        if line.info is not None:
            self._session(line.info, record_id, 0)
            for message in line.messages:
                times = (line.info.time, message.info.time)
                at = max((t.updated or t.completed or 0 for t in times if t), default=0)
                _keep(self.messages, Version(message.info, record_id, at))
                for part in message.parts:
                    _keep(self.parts, Version(part, record_id, at, message.info.id))
        elif line.table == "session":
            if row is not None:
                revert = unquoted(row.revert)
                info = Info(row.parent_id, row.directory, revert, Times(row.time_created))
                self._session(info, record_id, changed)
        elif line.table in ("message", "part"):
            versions = self.messages if line.table == "message" else self.parts
            if row is not None and row.data is not None:
                row.data.id = line.id
                _keep(versions, Version(row.data, record_id, changed or 1, row.message_id))
            elif row is None and line.id in versions:
                versions[line.id].undone = True
        else:
            return line.table or "a line of no type"
        return None

    def _session(self, info: Info, record_id: int, changed: float) -> None:
        if changed >= self.info_changed:
            self.info, self.info_record_id, self.info_changed = info, record_id, changed

    def in_order(self) -> Iterator[tuple[Version, list[Version]]]:
        """Each message with its parts. They are let go of as they are handed out."""
        parts: dict[str, list[Version]] = defaultdict(list)
        for part_id in sorted(self.parts):
            part = self.parts.pop(part_id)
            parts[part.message_id].append(part)
        for message_id in parts.keys() - self.messages.keys():  # Its own row was forgotten.
            first = parts[message_id][0]
            self.messages[message_id] = Version(Data(message_id), first.record_id, first.changed)
        revert = self.info.revert if self.info else None
        from_message, from_part = string_at(revert, "messageID"), string_at(revert, "partID")
        undoing = False
        for message in sorted(self.messages.values(), key=_place):
            reached = message.data.id == from_message
            undoing = undoing or (reached and not from_part)
            message.undone = message.undone or undoing
            for part in (own := parts.pop(message.data.id, [])):
                undoing = undoing or (reached and part.data.id == from_part)
                part.undone = part.undone or undoing or message.undone
            undoing = undoing or reached
            yield message, own


def _keep(versions: dict[str, Version], version: Version) -> None:
    data = version.data
    if data.summary:  # A Raw keeps its whole frame in memory.
        data.mode = "compaction" if bytes(data.summary) == b"true" else data.mode
        data.summary = Raw()
    known = versions.get(version.data.id)
    if known is None or version.changed >= known.changed:
        versions[version.data.id] = version


def _place(message: Version) -> tuple[float, str]:
    time = message.data.time
    return (time and time.created) or message.changed, message.data.id
