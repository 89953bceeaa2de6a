"""Tool calls and outputs.

An output is written up to twice, in either order: as what the model saw, and as an event that
knows how the tool ended. Tools that a script ran have only the event.
"""

import shlex
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from tracekeep.model.facts import REFUSED
from tracekeep.runtimes import shell
from tracekeep.runtimes.calls import json_list, readable, string_at
from tracekeep.runtimes.codex import output_text
from tracekeep.runtimes.codex.inputs import answers_in
from tracekeep.runtimes.codex.lines import FAILED_BY_STATUS, Payload
from tracekeep.runtimes.content import text_and_images, unquoted
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.timeline import Timeline, remember

_SHELL_TOOLS = ("exec_command", "shell_command", "shell", "local_shell", "container.exec")
# A call of a shell tool has no script if its words are `apply_patch` and a patch.
_EDITORS = {"exec": forms.JAVASCRIPT} | dict.fromkeys(("apply_patch", *_SHELL_TOOLS), forms.PATCH)
_STARTED_BY_AGENT = (None, "agent", "unified_exec_startup")
_OUTPUTS_REMEMBERED = 2000
_REFUSAL = {"variant": REFUSED, "failed": None, "exit_code": None}


class Tools(Struct):
    # Call id -> its output's item id and, if an event wrote it, the facts that the event lacked.
    outputs: dict[str, tuple[int, list[str] | None]] = {}
    # Whether tools that the running script called have reported their own endings.
    script_reported: bool = False
    # The calls that asked a person something, and have no output yet.
    questions: set[str] = set()

    def call(self, timeline: Timeline, payload: Payload) -> None:
        kind = payload.type or ""
        name = payload.name or kind.removesuffix("_call")
        arguments = payload.arguments or payload.input or payload.action
        if kind == "function_call":
            arguments = unquoted(arguments)
        fragments = directory = task = None
        if name in _SHELL_TOOLS and isinstance(arguments, dict):
            fragments = _fragments(arguments.get("cmd") or arguments.get("command"))
            directory = string_at(arguments, "workdir")
        elif name == "spawn_agent":
            task = string_at(arguments, "message") or readable(arguments)
        elif name == "request_user_input" and payload.call_id:
            self.questions.add(payload.call_id)
        self.script_reported = False
        call_id, rule = payload.call_id or payload.id, "codex.call"
        timeline.call(
            call_id,
            name,
            arguments,
            rule,
            fragments=fragments,
            directory=directory,
            task=task,
            form=_EDITORS.get(name),
        )

    def output(self, timeline: Timeline, payload: Payload) -> None:
        found = output_text.parse(payload.tools if payload.output is None else payload.output)
        call_id = payload.call_id or ""
        item_id, lacking = self.outputs.get(call_id, (0, None))
        if lacking is not None:
            del self.outputs[call_id]
            timeline.add_record_to(item_id)
            facts = {name: getattr(found, name) for name in lacking}
            timeline.amend(item_id, truncated=found.truncated, output_tokens=found.tokens, **facts)
            if found.refused:
                timeline.amend(item_id, **_REFUSAL)
            return
        item = timeline.output(call_id, found.text, "codex.output")
        item.duration_ms, item.output_tokens = found.duration_ms, found.tokens
        item.truncated, item.has_images = found.truncated, found.images or None
        if self.script_reported:  # One failed command is one failure, not the script's as well.
            item.failed = (found.broke and not found.refused) or None
        else:
            item.failed, item.exit_code = found.failed, found.exit_code
        if found.process:
            timeline.edits.runs_on(item.call_item_id, found.process)
        if found.refused and not self.script_reported:
            timeline.refuse(item, None, "codex.output")
        if call_id in self.questions:
            self.questions.remove(call_id)
            timeline.steer(answers_in(found.text), "codex.answer")
        if found.child and item.call_item_id is not None:
            timeline.amend(item.call_item_id, other_session=found.child)
        remember(self.outputs, call_id, (item.item_id, None), _OUTPUTS_REMEMBERED)

    def command_ended(self, timeline: Timeline, event: Payload) -> None:
        call_id = event.call_id or event.id
        if not timeline.call_item(call_id):
            if event.source not in _STARTED_BY_AGENT:
                return
            directory = event.cwd
            if directory and directory.startswith("file://"):
                directory = unquote(directory.removeprefix("file://"))
            arguments, fragments = {"command": event.command}, _fragments(event.command)
            self._inner_call(timeline, call_id, "exec_command", arguments, fragments, directory)
        text = event.aggregated_output or event.formatted_output or _streams(event)
        failed = _failed(event) if event.exit_code is None else event.exit_code != 0
        self._ended(timeline, call_id, event, text, failed)

    def patch_ended(self, timeline: Timeline, event: Payload) -> None:
        call_id = event.call_id or event.id
        if not timeline.call_item(call_id):
            item_id = self._inner_call(timeline, call_id, "apply_patch", event.changes)
            if isinstance(event.changes, dict):
                timeline.amend(item_id, files=json_list(list(event.changes)))
        self._ended(timeline, call_id, event, _streams(event), _failed(event))

    def mcp_ended(self, timeline: Timeline, event: Payload) -> None:
        call_id = event.call_id or event.id
        if not timeline.call_item(call_id):
            asked = event.invocation if isinstance(event.invocation, dict) else {}
            name = f"{asked.get('server') or event.server}.{asked.get('tool') or event.tool}"
            self._inner_call(timeline, call_id, name, asked.get("arguments", event.arguments))
        result = event.result if isinstance(event.result, dict) else {}
        error = result.get("Err") or event.error
        answer = result.get("Ok", result)
        answer = answer if isinstance(answer, dict) else {}
        text = text_and_images(error or answer.get("content"))[0]
        failed = bool(error or answer.get("isError") or _failed(event))
        self._ended(timeline, call_id, event, text, failed)

    def _inner_call(
        self,
        timeline: Timeline,
        call_id: str | None,
        name: str,
        arguments: Any,
        fragments: list[shell.Fragment] | None = None,
        folder: str | None = None,
    ) -> int:
        self.script_reported = True
        # An event can come long after its Loop's answer, and is no sign of further work.
        with timeline.using(answer=None):
            item_id = timeline.call(
                call_id,
                name,
                arguments,
                "codex.tool_event",
                fragments=fragments,
                directory=folder,
                form=_EDITORS.get(name),
            ).item_id
        if script_id := timeline.edits.reported(timeline.facts, item_id):
            timeline.amend(script_id, variant=None)
        return item_id

    def _ended(
        self,
        timeline: Timeline,
        call_id: str | None,
        event: Payload,
        text: str,
        failed: bool | None,
    ) -> None:
        took = event.duration
        facts = {
            "failed": failed,
            "exit_code": event.exit_code,
            "text": text or None,
            "duration_ms": took and took.secs * 1000 + took.nanos // 1_000_000,
        }
        # A policy declines too, and then says why.
        is_refused = bool(output_text.is_refusal(text) if text else event.status == "declined")
        is_refused &= event.status == "declined" or (bool(failed) and event.exit_code is None)
        if known := self.outputs.get(call_id or ""):
            item_id = known[0]
            timeline.add_record_to(item_id)
        else:
            item_id = timeline.output(call_id, None, "codex.tool_event").item_id
            lacking = [name for name, each in facts.items() if each is None]
            remember(self.outputs, call_id or "", (item_id, lacking), _OUTPUTS_REMEMBERED)
        timeline.amend(item_id, **{name: each for name, each in facts.items() if each is not None})
        if is_refused:
            timeline.amend(item_id, **_REFUSAL)


def _fragments(command: Any) -> list[shell.Fragment] | None:
    if isinstance(command, str):
        return shell.parse(command) if command else None
    if not command or not isinstance(command, list):
        return None
    words = [str(word) for word in command]
    if (script := shell.script_of(words)) is not None:
        return shell.parse(script)
    if any(name in words[0].lower() for name in ("powershell", "pwsh")):
        return shell.unparsed(words[-1])
    # Other lists are run with no shell. Patches come this way too, and are not commands.
    return None if words[0] == "apply_patch" else shell.parse(shlex.join(words))


def _streams(event: Payload) -> str:
    return (event.stdout or "") + (event.stderr or "")


def _failed(event: Payload) -> bool | None:
    if event.success is not None:
        return not event.success
    return FAILED_BY_STATUS.get(event.status) if isinstance(event.status, str) else None
