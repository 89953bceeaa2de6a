"""Tool calls, which Gemini CLI writes again at each change of their status."""

import re
from typing import Any

from msgspec import Raw, Struct

from tracekeep.model.facts import COMPLETED, INTERRUPTED, REFUSED, Item
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import decoded
from tracekeep.runtimes.decoding import objects_in
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.gemini.lines import FunctionCall, Part, ToolCall, parts_of, text_of
from tracekeep.runtimes.reader import SideFiles, use_saved_output
from tracekeep.runtimes.timeline import Timeline, remember

_TOOLS = Tools(
    {"run_shell_command": "command"},
    {"invoke_agent": "prompt", "delegate_to_agent": "objective"},
    "dir_path",
    {"write_file": forms.WRITE, "replace": forms.REPLACE, "edit": forms.REPLACE},
)
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,9})\n(?:[A-Z][\w ]+: .*\n?)*\Z", re.M).search
_SAVED_TO = re.compile(r"Output too large\..*[/\\]tool-outputs.*[/\\]([^\s/\\]+)$", re.M).match
_DENIED = re.compile(r"\[Operation Cancelled\] Reason: User (?:denied|did not allow)").match
_PLAN_REJECTED = re.compile(
    r"Plan rejected\. (?:User feedback: (.*?)(?:\n\nThe plan is stored at: .*)?\Z|No feedback)",
    re.S,
).match


class Calls(Struct):
    # A call's id -> its output's item id, negated if the call was cancelled.
    outputs: dict[str, int] = {}

    def begin(self, timeline: Timeline, call: FunctionCall, call_id: str) -> None:
        known = timeline.call_item(call_id)
        if known is None:
            timeline.keep_running("gemini.reply")
            timeline.use_tool(call_id, call.name, call.args, "gemini.tool_call", _TOOLS)
        else:
            timeline.add_record_to(known)

    def update(self, timeline: Timeline, call: ToolCall, call_id: str, sides: SideFiles) -> None:
        self.begin(timeline, call, call_id)
        if call.agent_id:
            timeline.launched(call.agent_id, timeline.call_item(call_id), "gemini.agent_id")
        if call.status not in ("success", "error", "cancelled"):
            return
        known = self.outputs.get(call_id)
        if call.status == "cancelled":
            self._cancelled(timeline, call, call_id)
        elif known is not None:
            timeline.add_record_to(abs(known))
        else:
            item = self._output(timeline, call_id, call.name, parts_of(call.result), sides)
            item.text = item.text or _displayed(call.result_display)
            if item.variant != REFUSED:
                item.failed = bool(item.failed) or call.status == "error"
            if call.name == "complete_task" and not item.failed and timeline.loop is not None:
                timeline.say(_answer(call.args), "gemini.complete_task", True)
                timeline.end_loop(COMPLETED)

    def respond(self, timeline: Timeline, part: Part, sides: SideFiles) -> None:
        """The result as the model was sent it, which usually repeats an earlier line."""
        assert part.function_response is not None
        call_id = part.function_response.id or ""
        if call_id in self.outputs:
            timeline.add_record_to(abs(self.outputs[call_id]))
        else:
            self._output(timeline, call_id, part.function_response.name, [part], sides)

    def _cancelled(self, timeline: Timeline, call: ToolCall, call_id: str) -> None:
        """A cancelled call's output comes later, and only as the screen showed it."""
        said = (_displayed(call.result_display), _result(parts_of(call.result), call_id)[0])
        text = "\n".join(filter(None, said))
        if call_id in self.outputs:
            timeline.add_record_to(abs(self.outputs[call_id]))
            if said[0]:
                timeline.amend(abs(self.outputs[call_id]), text=text)
            return
        item = timeline.output(call_id, text, "gemini.tool_result")
        remember(self.outputs, call_id, -item.item_id)
        if _DENIED(said[1]):
            timeline.refuse(item, None, "gemini.denied")
        timeline.end_running_loop(INTERRUPTED)

    def _output(
        self,
        timeline: Timeline,
        call_id: str,
        name: str | None,
        parts: list[Part],
        sides: SideFiles,
    ) -> Item:
        text, failed, images = _result(parts, call_id)
        item = timeline.output(call_id, text, "gemini.tool_result")
        if saved := _SAVED_TO(text):
            use_saved_output(timeline, item, saved[1], sides)
            text = item.text or ""
        text = text.removeprefix("<untrusted_context>\n").removesuffix("</untrusted_context>")
        if timeline.is_shell_call(call_id) and (footer := _EXIT_CODE(f"{text[-600:].rstrip()}\n")):
            item.exit_code = int(footer[1])
        item.text, item.has_images = text, images or None
        item.failed = failed or bool(item.exit_code) or None
        if call_id:
            remember(self.outputs, call_id, item.item_id)
        _add_reaction(timeline, item, name)
        return item


def _add_reaction(timeline: Timeline, output: Item, tool: str | None) -> None:
    """Add what a person said through a call's result."""
    text = output.text or ""
    if output.failed and _DENIED(text):
        timeline.refuse(output, None, "gemini.denied")
    elif tool == "exit_plan_mode" and (rejected := _PLAN_REJECTED(text)):
        timeline.refuse(output, rejected[1], "gemini.plan_feedback")
    elif tool == "ask_user":
        for result in objects_in(text.encode()):
            if isinstance(answers := result.get("answers"), dict):
                timeline.steer("\n".join(map(readable, answers.values())), "gemini.answer")


def _result(parts: list[Part], call_id: str) -> tuple[str, bool, bool]:
    """A call's text, whether that is an error, and whether images came with it."""
    responses = [part.function_response for part in parts if part.function_response]
    # Some releases give each call the results of all that ran with it.
    own = next((each for each in responses if each.id == call_id), None)
    response = own or (responses[0] if responses else None)
    images = any(part.is_image for part in (*parts, *(response.parts if response else ())))
    if response is None or not response.response:
        return text_of(parts), False, images
    value = decoded(response.response)
    error = string_at(value, "error")
    text = string_at(value, "output")
    return error or (readable(value) if text is None else text), error is not None, images


def _displayed(raw: Raw) -> str:
    shown = decoded(raw)
    if not isinstance(shown, list):
        return shown if isinstance(shown, str) else ""
    rows = (row for row in shown if isinstance(row, list))
    lines = ("".join(string_at(cell, "text") or "" for cell in row).rstrip() for row in rows)
    return "\n".join(lines).strip()


def _answer(arguments: Any) -> str:
    while isinstance(arguments, dict) and len(arguments) == 1:
        (arguments,) = arguments.values()
    return readable(arguments)
