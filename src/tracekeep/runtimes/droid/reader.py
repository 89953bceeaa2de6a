"""Reads a Session of Factory Droid."""

import re

from msgspec import field

from tracekeep.model import roles
from tracekeep.model.facts import (
    COMPLETED,
    FAILED,
    INTERRUPTED,
    NAME,
    TITLE,
    Billing,
    Parent,
)
from tracekeep.runtimes.blocks import Block, add_reply, as_blocks
from tracekeep.runtimes.calls import Tools
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.droid import SETTINGS
from tracekeep.runtimes.droid.lines import Line, Message, Settings
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.enclosures import Enclosures
from tracekeep.runtimes.reader import (
    Reader,
    SideFiles,
    add_injected,
    side_object,
)

_EDITORS = {
    "Create": forms.WRITE,
    "Edit": forms.REPLACE,
    "MultiEdit": forms.REPLACE,
    "ApplyPatch": forms.PATCH,
}
_TOOLS = Tools({"Execute": "command"}, {"Task": "prompt"}, editors=_EDITORS)
# Its many other reasons, such as `model_rate_limited`, are failures.
_OUTCOMES = {
    **dict.fromkeys(("completed", "spec_handoff"), COMPLETED),
    **dict.fromkeys(("cancelled", "permission_rejected", "process_exit"), INTERRUPTED),
}
_ENCLOSURES = Enclosures(
    {"<system-reminder>": (roles.NOTICE, None), "<system-notification>": (roles.NOTICE, None)}
)
_EXIT_CODE = re.compile(r"\[Process exited with code (\d{1,9})\]\s*\Z").search
_says_stopped = re.compile(r"(Error: )?Request (cancelled|interrupted) by user\.?").fullmatch
_is_named_file = re.compile(r"Contents of .+ \(lines [^)]+\):\n").match
_FOLDER = re.compile(r"^% pwd\n(.+)$", re.M).search


class DroidReader(Reader):
    line_type = Line

    # In a fork, the last message that it copied, until that is read.
    last_copied: str | None = None
    models: set[str] = field(default_factory=set)

    def read_beside(self, side_files: SideFiles) -> None:
        timeline, header = self.timeline, self.timeline.header
        record_id, settings = side_object(side_files, timeline.key + SETTINGS, Settings)
        if settings is None or settings.token_usage is None:
            return
        total = header.totals[""] = settings.token_usage.usage()
        last, loop = settings.last_call_token_usage, timeline.loop
        began = loop.started_at if loop and loop.outcome == COMPLETED else None
        header.last_response = (began, last.usage()) if began and last else None
        # The sum of several models' calls has no one price.
        model = None if len(self.models) > 1 else next(iter(self.models), settings.model)
        with timeline.using(step=0, record_id=record_id, at=header.last_time):
            timeline.count("total", model, total, False, Billing(is_total=True))

    def read(self, line: Line, side_files: SideFiles) -> str | None:
        timeline, kind = self.timeline, line.type
        if kind == "session_start":
            self._header(line)
        elif kind == "agent_turn_outcome":
            timeline.end_loop(_OUTCOMES.get(line.reason, FAILED) if line.reason else None)
        elif kind not in ("message", "compaction_state"):
            return None if kind in ("todo_state", "session_end") else kind
        elif line.id is None or timeline.enter(line.id):
            self._note_history(line)
            if line.message is not None:
                self._message(line.message)
            elif line.summary_text:
                timeline.leave_ended_loop()
                timeline.add(roles.COMPACTION_SUMMARY, line.summary_text, "droid.compaction")
        return None

    def _header(self, line: Line) -> None:
        timeline, header = self.timeline, self.timeline.header
        timeline.identify("droid.session_start")
        header.working_directory = line.cwd or header.working_directory
        titles = (each for each in (line.session_title, line.title) if each != "New Session")
        timeline.state(NAME if line.is_named else TITLE, next(filter(None, titles), None))
        if line.calling_session_id:
            caller = line.calling_session_id
            header.delegated_from = Parent(caller, timeline.record_id, "droid.calling_session")
            timeline.add_family_key(caller)
            timeline.launched_with(line.calling_tool_use_id)
        if line.parent and line.parent != line.calling_session_id:
            self.last_copied = line.forked_at_message_id
            rule = "droid.fork" if self.last_copied else "droid.continuation"
            header.forked_from = Parent(line.parent, timeline.record_id, rule)
            header.continues_totals = not self.last_copied

    def _note_history(self, line: Line) -> None:
        if line.id is not None:
            self.timeline.add_history_entry(line.id)
            if line.id == self.last_copied:
                self.timeline.copied()

    def _message(self, message: Message) -> None:
        timeline, blocks = self.timeline, as_blocks(message.content)
        if message.role == "assistant" and message.visibility != "user_only":
            loop = timeline.keep_running("droid.unprompted_reply")
            if message.model_id:
                loop.model, loop.effort = message.model_id, message.reasoning_effort
                self.models.add(message.model_id)
            if add_reply(timeline, blocks, "droid", self._call):
                timeline.end_loop(COMPLETED)  # Early releases write no outcome.
            return
        for block in blocks:
            if block.type == "tool_result":
                self._result(block)
        texts = [block.text for block in blocks if block.text]
        if (
            message.role != "user"
            or message.visibility in ("llm_only", "user_only")
            or message.hook_event_name
        ):
            for text in texts:
                self._notice(text)
        else:
            self._input(texts, any(block.type == "image" for block in blocks))

    def _call(self, block: Block) -> None:
        call = self.timeline.use_tool(block.id, block.name, block.input, "droid.tool_use", _TOOLS)
        self.timeline.launched_unnamed(call, block.id)

    def _result(self, block: Block) -> None:
        text, images = text_and_images(block.content)
        item = self.timeline.output(block.tool_use_id, text, "droid.tool_result")
        item.has_images = images or None
        item.failed = text.startswith("Error: ") if block.is_error is None else block.is_error
        if self.timeline.is_shell_call(block.tool_use_id) and (footer := _EXIT_CODE(text[-64:])):
            item.exit_code = int(footer[1])
            item.failed = item.failed or item.exit_code != 0

    def _notice(self, text: str) -> None:
        timeline = self.timeline
        self._find_folder(text)
        if _says_stopped(text):
            timeline.end_running_loop(INTERRUPTED)
        else:
            timeline.leave_ended_loop()
        timeline.add(roles.NOTICE, text, "droid.notice")

    def _find_folder(self, reminder: str) -> None:
        """Early releases name it only in what they tell the model."""
        if self.timeline.header.working_directory is None and (found := _FOLDER(reminder)):
            self.timeline.header.working_directory = found[1]

    def _input(self, texts: list[str], images: bool) -> None:
        timeline, prompts = self.timeline, list[str]()
        for text in texts:
            enclosures, prompt = _ENCLOSURES.part(text)
            for marker, enclosed in enclosures:
                self._find_folder(enclosed)
                timeline.leave_ended_loop()
                add_injected(timeline, marker, enclosed)
            if _says_stopped(prompt):
                self._notice(prompt)
            elif prompts and _is_named_file(prompt):
                timeline.leave_ended_loop()
                add_injected(timeline, (roles.CONTEXT, "file"), prompt)
            elif prompt:
                prompts.append(prompt)
        if prompts or images:
            if not timeline.running:
                timeline.open_loop("droid.user_message")
            is_delegated = timeline.header.delegated_from is not None
            timeline.ask("\n".join(prompts), "droid.user_message", images, is_delegated)
