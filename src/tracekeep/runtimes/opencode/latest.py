"""The latest version of each of a Session's rows, from any mix of databases and exports."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct, field

from tracekeep.model.text import wordset
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.opencode import second
from tracekeep.runtimes.opencode.lines import Data, Info, Line, Row, Times

# Kept for resuming, or repeated by the messages.
_SILENT_TABLES = wordset("""
    blob blob_ref event event_sequence instruction_blob instruction_entry instruction_state job
    schedule session_context_epoch session_inbox session_input session_pending todo
""")


class Version(Struct, gc=False):
    data: Data
    record_id: int
    # When a database's row last changed. An export does not say, and is given a lower bound.
    changed: float
    message_id: str = ""
    # Whether it was deleted, or is undone and will be.
    undone: bool = False
    # In OpenCode 2: its place among its like, and the parts that its own row holds.
    position: float | None = None
    parts: list[Data] = []
    # The Record of the copy that the upgrade to OpenCode 2 made of it.
    copy_record_id: int | None = None


Message = tuple[Version, list[Version]]


class Latest(Struct):
    info: Info | None = None
    info_record_id: int = 0
    info_changed: float = 0
    # The main working tree of the Session's project, and the Record that says so.
    repository: tuple[str, int] | None = None
    messages: dict[str, Version] = field(default_factory=dict)
    parts: dict[str, Version] = field(default_factory=dict)
    # OpenCode 2's. An upgrade copies the messages above into these, under the same ids.
    new_messages: dict[str, Version] = field(default_factory=dict)
    new_parts: dict[str, Version] = field(default_factory=dict)
    in_second: bool = False
    # Whether OpenCode 2 deleted the whole Session, which its frozen copy outlives.
    deleted: bool = False
    # What OpenCode 1 itself wrote to the new table. An upgrade drops it.
    previews: set[str] = field(default_factory=set)

    def add(self, line: Line, record_id: int) -> str | None:
        """Return the line's kind if it is unknown."""
        row, changed = line.row, line.timestamp or 0
        if line.info is not None:
            self._export(line, line.info, record_id)
        elif line.table in ("session", "session_v2"):
            self._session_row(row, line.table == "session_v2", record_id, changed)
        elif line.table in ("message", "part", "session_message", "session_part"):
            if row is None:
                self._delete(line.table, line.id)
            elif isinstance(row.data, str):
                raise msgspec.ValidationError("the row's data is not JSON")
            elif row.data is not None:
                row.data.id = line.id
                version = Version(row.data, record_id, changed or 1, row.message_id)
                self._row(line.table, row, version)
        elif line.table == "project":
            if row is not None and row.worktree and row.vcs:
                self.repository = row.worktree, record_id
        elif line.table not in _SILENT_TABLES:
            return line.table or "a line of no type"
        return None

    def _export(self, line: Line, info: Info, record_id: int) -> None:
        info.directory = info.directory or string_at(info.location, "directory")
        self._session(info, info.location is not None, record_id, 0)
        for position, message in enumerate(line.messages):
            times = (info.time, (message.info or message).time)
            at = max((t.updated or t.completed or 0 for t in times if t), default=0)
            if message.info is None:
                self._new_message(Version(message, record_id, at, position=position))
                continue
            _keep(self.messages, Version(message.info, record_id, at))
            for part in message.parts:
                _keep(self.parts, Version(part, record_id, at, message.info.id))

    def _session_row(self, row: Row | None, is_new: bool, record_id: int, changed: float) -> None:
        if is_new:
            self.deleted = row is None
        if row is not None:
            times, fork = Times(row.time_created), {"sessionID": row.fork_session_id}
            info = Info(row.parent_id, row.directory, unquoted(row.revert), times, row.title, fork)
            self._session(info, is_new, record_id, changed)

    def _session(self, info: Info, is_new: bool, record_id: int, changed: float) -> None:
        if (is_new, changed) >= (self.in_second, self.info_changed):
            self.info, self.info_record_id, self.info_changed = info, record_id, changed
            self.in_second = is_new

    def _row(self, table: str, row: Row, version: Version) -> None:
        data = version.data
        if table == "session_message":
            data.type, version.position = row.type, row.seq
            if self.info is not None and not self.in_second:
                self.previews.add(data.id)
            self._new_message(version)
        elif table == "session_part":
            version.data, version.position = second.content_part(data), row.ordinal
            _keep(self.new_parts, version)
        else:
            _keep(self.messages if table == "message" else self.parts, version)

    def _new_message(self, version: Version) -> None:
        version.data, version.parts = second.split(version.data)
        _keep(self.new_messages, version)

    def _delete(self, table: str, row_id: str) -> None:
        if table in ("message", "part"):
            version = (self.messages if table == "message" else self.parts).get(row_id)
        elif self.deleted:
            return
        elif row_id in self.previews:
            self.new_messages.pop(row_id, None)
            return
        else:
            version = self.new_messages.get(row_id) or self.new_parts.get(row_id)
        if version is not None:
            version.undone = True

    def in_order(self) -> list[Message]:
        """Each message once, with its parts."""
        old, new = list(self._old_messages()), list(self._new_messages())
        has_copies = not self.messages.keys().isdisjoint(self.new_messages)
        if self.in_second or (self.info is None and has_copies):  # Its row may be forgotten.
            new = _without_copies(old, new, self.info_changed)
        elif old:
            new = []
        messages = list(heapq.merge(old, new, key=lambda message: created_at(message[0])))
        revert = self.info.revert if self.info else None
        from_message, from_part = string_at(revert, "messageID"), string_at(revert, "partID")
        undoing = False
        for message, parts in messages:
            reached = message.data.id == from_message
            undoing = undoing or (reached and not from_part)
            message.undone = message.undone or undoing
            for part in parts:
                undoing = undoing or (reached and part.data.id == from_part)
                part.undone = part.undone or undoing or message.undone
            undoing = undoing or reached
        return messages

    def _old_messages(self) -> Iterator[Message]:
        parts: dict[str, list[Version]] = defaultdict(list)
        for part_id in sorted(self.parts):
            part = self.parts.pop(part_id)
            parts[part.message_id].append(part)
        _add_forgotten(self.messages, parts)
        for message in sorted(self.messages.values(), key=lambda m: (created_at(m), m.data.id)):
            yield message, parts[message.data.id]

    def _new_messages(self) -> Iterator[Message]:
        parts: dict[str, list[Version]] = defaultdict(list)
        for part in sorted(self.new_parts.values(), key=lambda part: part.position or 0):
            parts[part.message_id].append(part)
        _add_forgotten(self.new_messages, parts)
        messages = sorted(self.new_messages.values(), key=created_at)
        # Positions outrank clocks, unless some are absent or come from different numberings.
        if len({each.position for each in messages} - {None}) == len(messages):
            messages.sort(key=lambda each: each.position or 0)
        for message in messages:
            own = [Version(part, message.record_id, message.changed) for part in message.parts]
            apart = parts[message.data.id]
            if any(part.data.type != "patch" for part in own):  # They were moved into its row.
                apart = [part for part in apart if not part.undone]
            yield message, apart + own


def _without_copies(old: list[Message], new: list[Message], last_change: float) -> list[Message]:
    """The messages that OpenCode 2 added. The old rows say more than the copies made of them."""
    originals = {message.data.id: message for message, _ in old}
    prompted_at = {created_at(each) for each in originals.values() if each.data.role == "user"}
    added = []
    for message, parts in new:
        if original := originals.get(message.data.id):
            original.copy_record_id = message.record_id
            original.undone = original.undone or message.undone
        elif message.data.role != "synthetic" or created_at(message) not in prompted_at:
            added.append((message, parts))
    if new:
        resumed_at = (created_at(each) for each, _ in added if each.data.role == "user")
        _undo_dropped(old, min(resumed_at, default=last_change))
    return added


def _undo_dropped(old: list[Message], until: float) -> None:
    """An undo in OpenCode 2 deletes the copies from some prompt on, and leaves the old rows."""
    standing = (i for i, (each, _) in enumerate(old) if each.copy_record_id and not each.undone)
    undoing = False
    for message, parts in old[max(standing, default=-1) + 1 :]:
        if created_at(message) >= until:  # OpenCode 1 was run again.
            return
        typed = any(part.data.type == "text" and not part.data.ignored for part in parts)
        undoing = undoing or (typed and message.data.role == "user")
        message.undone = message.undone or undoing


def _add_forgotten(messages: dict[str, Version], parts: dict[str, list[Version]]) -> None:
    """Give parts a blank message where their own was forgotten."""
    for message_id in parts.keys() - messages.keys():
        first = parts[message_id][0]
        messages[message_id] = Version(Data(message_id), first.record_id, first.changed)


def _keep(versions: dict[str, Version], version: Version) -> None:
    data = version.data
    if data.summary:  # A Raw keeps its whole frame in memory.
        data.mode = "compaction" if bytes(data.summary) == b"true" else data.mode
        data.summary = Raw()
    known = versions.get(version.data.id)
    if known is None or version.changed >= known.changed:
        versions[version.data.id] = version


def created_at(message: Version) -> float:
    time = message.data.time
    return (time and time.created) or message.changed
