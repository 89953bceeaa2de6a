"""Reads a Pi Session."""

import re
from typing import Any, ClassVar

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, NAME, Billing, Item, Parent
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import text_and_images, whole_number
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.enclosures import Enclosures
from tracekeep.runtimes.markers import Marker, marker_of
from tracekeep.runtimes.pi import id_in_name
from tracekeep.runtimes.pi.decisions import read_decision
from tracekeep.runtimes.pi.lines import Entry, Message, Tokens
from tracekeep.runtimes.reader import Reader, SideFiles, add_injected, known_usage
from tracekeep.runtimes.undercounts import characters_in, is_undercount

_EDITORS = {"write": forms.WRITE, "edit": forms.REPLACE, "apply_patch": forms.PATCH}
_OUTCOMES = {"stop": COMPLETED, "aborted": INTERRUPTED, "error": FAILED, "length": FAILED}
_SECTIONS: dict[str, Marker] = {
    "cwd": (roles.CONTEXT, "environment"),
    "skills": (roles.INSTRUCTIONS, "skill"),
    "tools": (roles.INSTRUCTIONS, "tool_catalog"),
}
_EXIT_CODE = re.compile(r"Command exited with code (\d{1,9})\s*\Z").search
_SKILL_END = "</skill>"
_SKILL_NAME = re.compile(r'<skill name="([^"]*)"').match
# Files named with `@`, and what editors and extensions put around a prompt.
_ENCLOSURES = Enclosures(
    {
        "<file name=": (roles.CONTEXT, "file"),
        "<ide_opened_file>": (roles.CONTEXT, None),
        "<ide_selection>": (roles.CONTEXT, None),
        "<system-reminder>": (roles.NOTICE, None),
    }
)


class PiReader(Reader):
    line_type: ClassVar[type[Entry]] = Entry
    tools: ClassVar = Tools({"bash": "command", "powershell": "command"}, {}, editors=_EDITORS)

    file_name: str = ""
    # When a fork was made: entries recorded before that are its parent's.
    forked_at: int | None = None
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    # The latest entry, which the next one names as its parent unless the user went back.
    leaf: str | None = None
    failed_by_error: bool = False

    def begin_source(self, name: str, kind: str) -> None:
        self.file_name = name

    def read(self, line: Entry, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if kind == "session":
            self._header(line)
        elif not self._enter(line):
            pass
        elif kind == "message" and line.message is not None:
            return self._message(line.message)
        elif kind in ("compaction", "branch_summary"):
            self._leave_ended_loop()
            timeline.add(roles.COMPACTION_SUMMARY, line.summary, f"pi.{kind}")
            self._count_outside_loop(line)
            if line.system_message is not None:
                self._system(line.system_message)
        elif kind == "context_edit":
            self._leave_ended_loop()
            text = text_and_images(line.replacement)[0] or f"Entry {line.target_id} left out"
            timeline.add(roles.STATE, text, "pi.context_edit")
        elif kind == "custom_message":
            self._custom(line.custom_type, line.content)
        elif kind == "model_change":
            self.provider, self.model = line.provider, line.model_id or self.model
        elif kind == "thinking_level_change":
            self.effort = line.thinking_level
        elif kind == "session_info":
            timeline.state(NAME, line.name or "")
        elif line.usage is not None:
            self._count_outside_loop(line)
        elif kind not in ("custom", "label"):
            return kind
        return None

    def _header(self, line: Entry) -> None:
        timeline, header = self.timeline, self.timeline.header
        if header.rule is not None:
            return
        timeline.identify("pi.header")
        timeline.own_line(timeline.at)
        header.working_directory = line.cwd
        self.provider, self.model, self.effort = line.provider, line.model_id, line.thinking_level
        # A parent is named by its path. If that holds no id, the file's name links the two,
        # and shared history must confirm it.
        if id_in_name(self.file_name) is None:
            timeline.add_family_key(self.file_name)
        if path := line.parent_session or line.branched_from:
            self.forked_at = timeline.at
            if parent := self.parent_in(path):
                header.forked_from = Parent(parent, timeline.record_id, "pi.parent_session")
            else:
                timeline.add_family_key(_file_name(path))

    def parent_in(self, path: str) -> str | None:
        return id_in_name(_file_name(path))

    def _enter(self, line: Entry) -> bool:
        timeline = self.timeline
        if line.id is not None:
            if not timeline.enter(line.id):
                return False
            if self.leaf is not None and line.parent_id != self.leaf:
                self._go_back(line.parent_id)
            self.leaf = line.id
        timeline.add_history_entry(f"{line.id} {timeline.at}")  # An id alone has only 32 bits.
        if self.forked_at is not None and timeline.at is not None and timeline.at < self.forked_at:
            timeline.copied()
        return True

    def _go_back(self, parent_id: str | None) -> None:
        step = 0 if parent_id is None else self.timeline.step_of(parent_id)
        if step is not None:
            self.timeline.rewind(step)

    def _leave_ended_loop(self) -> None:
        # After an error Pi may compact or edit the context, and then retry in the same Loop.
        if not self.timeline.running and not self.failed_by_error:
            self.timeline.leave_loop()

    def _message(self, message: Message) -> str | None:
        timeline, role = self.timeline, message.role
        if role == "assistant":
            self._assistant(message)
        elif role == "toolResult":
            self._result(message)
        elif role == "user":
            self._user(*text_and_images(message.content))
        elif role == "system":
            self._leave_ended_loop()
            self._system(message)
        elif role in ("custom", "hookMessage"):
            self._custom(message.custom_type, message.content)
        elif role == "bashExecution":  # The user ran it, not the agent.
            self._leave_ended_loop()
            text = f"$ {message.command}\n{message.output or ''}"
            timeline.add(roles.CONTEXT, text, "pi.user_shell").variant = "internal"
        else:
            if text := text_and_images(message.content)[0]:
                timeline.add(roles.UNKNOWN, text, "pi.message")
            return f"message/{role}"
        return None

    def _open_unless_running(self, rule: str) -> None:
        if not self.timeline.running:
            loop = self.timeline.open_loop(rule)
            loop.model, loop.effort = self.model or None, self.effort
        self.failed_by_error = False

    def _user(self, text: str, images: bool) -> None:
        timeline = self.timeline
        self._open_unless_running("pi.user_message")
        enclosures, prompt = _ENCLOSURES.part(text)
        # A file that is given alone is the prompt.
        if prompt or images or not text.startswith("<file name="):
            text = prompt
            for enclosure in enclosures:
                add_injected(timeline, *enclosure)
        if (named := _SKILL_NAME(text)) and _SKILL_END in text:
            skill, _, text = text.rpartition(_SKILL_END)
            add_injected(timeline, (roles.INSTRUCTIONS, "skill"), skill + _SKILL_END)
            text = text.strip() or f"/skill:{named[1]}"
        elif marker := marker_of(text):
            add_injected(timeline, marker, text)
            return
        if text or images:
            timeline.ask(text, "pi.user_message", images).heuristic = True

    def _assistant(self, message: Message) -> None:
        timeline = self.timeline
        if self.failed_by_error:
            timeline.reopen_loop()
        self._open_unless_running("pi.unprompted_reply")
        assert timeline.loop is not None
        self.model = timeline.loop.model = message.model or self.model or None
        self.provider = message.provider or self.provider
        timeline.loop.effort = message.thinking_level or self.effort
        content = message.content
        parts = content if isinstance(content, list) else [{"text": content}]
        texts, shown = [], 0
        for part in parts:
            if (thinking := string_at(part, "thinking")) is not None:
                timeline.reason(None if part.get("redacted") else thinking, "full", "pi.thinking")
                shown += 0 if part.get("redacted") else len(thinking)
            elif (text := string_at(part, "text")) and not text.isspace():
                texts.append(text)
                shown += len(text)
        if texts:
            timeline.say("\n".join(texts), "pi.assistant_text", message.stop_reason == "stop")
        for part in parts:
            if string_at(part, "type") == "toolCall":
                call_id, name = string_at(part, "id"), string_at(part, "name")
                timeline.use_tool(call_id, name, part.get("arguments"), "pi.tool_call", self.tools)
                shown += characters_in(part.get("arguments"))
        if message.error_message:
            timeline.add(roles.NOTICE, message.error_message, "pi.error")
        # A router names the model that it chose, but not that its free variant was asked for.
        served = None if (self.model or "").endswith(":free") else message.response_model
        self._count(message.usage, self.provider, served or self.model, shown=shown)
        if message.stop_reason in _OUTCOMES:
            timeline.end_loop(_OUTCOMES[message.stop_reason])
            self.failed_by_error = timeline.loop.outcome == FAILED

    def _result(self, message: Message) -> None:
        text, images = text_and_images(message.content)
        item = self.timeline.output(message.tool_call_id, text, "pi.tool_result")
        item.failed, item.has_images = message.is_error, images or None
        item.duration_ms = whole_number(message.duration_ms)
        if message.is_error and self.timeline.is_shell_call(message.tool_call_id):
            footer = _EXIT_CODE(text[-64:])
            item.exit_code = int(footer[1]) if footer else None
        cut = message.details.get("truncation") if isinstance(message.details, dict) else None
        if isinstance(cut, dict) and isinstance(cut.get("truncated"), bool):
            item.truncated = cut["truncated"]
        self.read_details(message, item)
        # A tool that asked a model itself reports what that used.
        self._count(message.usage, message.provider, message.model)

    def read_details(self, message: Message, output: Item) -> None:
        read_decision(self.timeline, message, output)

    def _system(self, message: Message) -> None:
        timeline, rule = self.timeline, "pi.system"
        if text := text_and_images(message.content)[0]:
            timeline.add(roles.INSTRUCTIONS, text, rule)
        for name, section in message.sections.items():
            if section is None:
                timeline.add(roles.STATE, f"Section removed: {name}", rule)
            else:
                role, category = _SECTIONS.get(name, (roles.INSTRUCTIONS, None))
                timeline.add(role, section, rule).variant = category
        for change, tools in (("added", message.tools_added), ("removed", message.tools_removed)):
            for tool in tools:
                about = string_at(tool, "description") or ""
                text = f"Tool {change}: {string_at(tool, 'name') or tool}\n{about}".rstrip()
                timeline.add(roles.INSTRUCTIONS, text, rule).variant = "tool_catalog"

    def _custom(self, custom_type: str | None, content: Any) -> None:
        """An extension's message. The extension chooses its type, so the rule includes that."""
        self._leave_ended_loop()
        text, images = text_and_images(content)
        if text or images:
            item = self.timeline.add(roles.UNKNOWN, text, f"pi.custom_message/{custom_type}")
            item.has_images = images

    def _count_outside_loop(self, line: Entry) -> None:
        provider = line.provider or (self.provider if line.model in (None, self.model) else None)
        self._count(line.usage, provider, line.model or self.model, in_loop=False)

    def _count(
        self,
        tokens: Tokens | None,
        provider: str | None,
        model: str | None,
        in_loop: bool = True,
        shown: int = 0,
    ) -> None:
        """`shown` is how many characters the response has."""
        if tokens is not None:
            usage, charged = known_usage(tokens), tokens.charged()
            too_low = charged is None and is_undercount(usage.output, shown)
            billing = Billing(provider or None, charged_usd=charged, lower_bound=too_low)
            self.timeline.count(None, model, usage, in_loop, billing)


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]
