"""Reads an OpenClaw Session: Pi's entries, as lines or as the rows of a database."""

import re
from typing import ClassVar

import msgspec
from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import NAME, Item, Parent
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import text_and_images, whole_number
from tracekeep.runtimes.decoding import convert, objects_in
from tracekeep.runtimes.openclaw.tables import EVENTS, WINDOWS
from tracekeep.runtimes.pi.lines import Entry, Message
from tracekeep.runtimes.pi.reader import PiReader
from tracekeep.runtimes.reader import SideFiles
from tracekeep.runtimes.timeline import remember

_PARENT = re.compile(r"[:/\\]([0-9a-f-]{36})(?::|(?:-topic-[^/\\]*)?\.jsonl$)").search
_TASK = re.compile(
    r"(\[Subagent Context\].*?\n\[Subagent Task\]):?\s*(.*?)"
    r"(?:\s*Begin\. Execute the assigned task to completion\.)?\s*\Z",
    re.S,
).match


class Row(Struct, gc=False):
    event_json: Entry | str | None = None
    event_zstd: Entry | str | None = None
    session_id: str = ""
    session_key: str = ""
    spawned_by: str | None = None
    display_name: str | None = None


class Line(Entry, gc=False):
    table: str | None = None
    # Of a line of cold storage, whose rows hold their events as text.
    kind: str | None = None
    row: Row | None = None


class OpenClawReader(PiReader):
    """It does not fold: events are only added, and a rewritten one is known by its id."""

    line_type = Line
    tools: ClassVar = Tools(
        {"exec": "command", "bash": "command"},
        {"sessions_spawn": "task"},
        "workdir",
        PiReader.tools.editors,
    )

    spawned_by: str | None = None
    # By key: the id of a relative, and the call that spawned it.
    relatives: dict[str, str] = field(default_factory=dict)
    spawns: dict[str, int] = field(default_factory=dict)

    def read(self, line: Line, side_files: SideFiles) -> str | None:  # type: ignore[override]
        if line.kind and not line.type:
            text = line.row and line.row.event_json
            return self._event(_entry_in(text), side_files) if isinstance(text, str) else None
        if line.table is None:
            return super().read(line, side_files)
        if line.row is None:  # What was deleted still happened.
            return None
        if line.table == WINDOWS:
            self._window(line.row)
            return None
        if line.table != EVENTS:
            return line.table
        return self._event(line.row.event_json or line.row.event_zstd, side_files)

    def _event(self, event: Entry | str | None, side_files: SideFiles) -> str | None:
        if not isinstance(event, Entry):
            raise msgspec.ValidationError("the event is not JSON")
        self.timeline.set_time(event.timestamp)
        return super().read(event, side_files)

    def _window(self, row: Row) -> None:
        timeline = self.timeline
        if row.session_id == timeline.key:
            self.spawned_by = row.spawned_by
            if row.display_name and not row.session_key.endswith(f":{row.display_name}"):
                timeline.state(NAME, row.display_name)
        else:
            remember(self.relatives, row.session_key, row.session_id)
            self._link_child(row.session_key)
        parent = self.relatives.get(self.spawned_by or "")
        if parent and timeline.header.delegated_from is None:
            rule = "openclaw.spawned_by"
            timeline.header.delegated_from = Parent(parent, timeline.record_id, rule)

    def _link_child(self, key: str) -> None:
        if key in self.spawns and key in self.relatives:
            self.timeline.amend(self.spawns.pop(key), other_session=self.relatives[key])

    def parent_in(self, path: str) -> str | None:
        found = _PARENT(path)
        return found[1] if found else None

    def _message(self, message: Message) -> str | None:
        timeline, origin = self.timeline, string_at(message.provenance, "kind")
        if message.role == "assistant" and message.provider == "openclaw":
            # No model wrote it: it is the gateway's own note, or its copy of what it delivered.
            timeline.add(roles.NOTICE, text_and_images(message.content)[0], "openclaw.gateway")
        elif message.role == "user" and origin in ("inter_session", "internal_system"):
            text = text_and_images(message.content)[0]
            if _TASK(text):
                return super()._message(message)
            self._open_unless_running("openclaw.provenance")
            role = roles.SUBAGENT_REPORT if origin == "inter_session" else roles.NOTICE
            timeline.add(role, text, "openclaw.provenance")
        else:
            return super()._message(message)
        return None

    def _user(self, text: str, images: bool) -> None:
        timeline, task = self.timeline, _TASK(text)
        is_copy = timeline.header.copied_through == timeline.step
        if not task and (is_copy or not self.spawned_by):
            super()._user(text, images)
            return
        self._open_unless_running("openclaw.task")
        if task:
            timeline.add(roles.INSTRUCTIONS, task[1], "openclaw.task").variant = "collaboration"
        timeline.ask(task[2] if task else text, "openclaw.task", images, delegated=True)

    def read_details(self, message: Message, output: Item) -> None:
        details = message.details if isinstance(message.details, dict) else {}
        if self.timeline.is_shell_call(message.tool_call_id):
            output.exit_code = whole_number(details.get("exitCode"))
            output.duration_ms = whole_number(details.get("durationMs"))
            if details.get("status") in ("running", "approval-pending"):
                output.failed = None
        if output.exit_code or details.get("status") in ("error", "failed", "forbidden"):
            output.failed = True
        if (key := string_at(details, "childSessionKey")) and output.call_item_id:
            remember(self.spawns, key, output.call_item_id)
            self._link_child(key)


def _entry_in(text: str) -> Entry | None:
    return next((convert(each, Entry)[0] for each in objects_in(text.encode())), None)
