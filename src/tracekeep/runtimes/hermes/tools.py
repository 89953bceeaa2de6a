"""Hermes's calls and their results."""

from typing import Any

from tracekeep.model.facts import Item
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.timeline import Timeline

_EDITORS = {"write_file": forms.WRITE, "patch": forms.REPLACE}
_TOOLS = Tools({"terminal": "command"}, {"delegate_task": "goal"}, "workdir", _EDITORS)
_PATCHING = _TOOLS._replace(editors={"patch": forms.PATCH})
_STEERING_START, _STEERING_END = "\n\n[OUT-OF-BAND USER MESSAGE", "\n[/OUT-OF-BAND USER MESSAGE]"
# A tool -> the member of its result that is its output.
_OUTPUTS = {"terminal": "output", "read_file": "content", "execute_code": "output"}


def add_call(timeline: Timeline, call: Any) -> None:
    function = member(call, "function") or call
    name, arguments = string_at(function, "name"), unquoted(member(function, "arguments"))
    tools = _PATCHING if string_at(arguments, "mode") == "patch" else _TOOLS
    tasks = listed(arguments, "tasks") if name == "delegate_task" else []
    for each in tasks or [arguments]:
        item = timeline.use_tool(string_at(call, "id"), name, each, "hermes.tool_call", tools)
        timeline.launched_unnamed(item, item.text)


def add_result(timeline: Timeline, call_id: str | None, tool: str | None, text: str) -> Item:
    steering = ""
    if text.endswith(_STEERING_END) and _STEERING_START in text:
        text, _, steering = text.removesuffix(_STEERING_END).rpartition(_STEERING_START)
    is_shell = timeline.is_shell_call(call_id)
    # Hermes may put a hint after the JSON, which is one line.
    first, _, hint = text.partition("\n")
    result = unquoted(first) if first.startswith("{") else None
    error = string_at(result, "error")
    output = string_at(result, "output" if is_shell else _OUTPUTS.get(tool or "", ""))
    if output is not None:
        text = "\n".join(filter(None, (output, error, hint)))
    item = timeline.output(call_id, text, "hermes.tool_result")
    code = member(result, "exit_code")
    if is_shell and type(code) is int and 0 <= code < 2**32:
        item.exit_code = code
    item.failed = bool(error or item.exit_code) or member(result, "success") is False
    if error and error.startswith(("BLOCKED: User denied", "BLOCKED: Command denied by user")):
        timeline.refuse(item, None, "hermes.refusal")
    if steering:
        timeline.keep_running("hermes.unprompted_reply")
        timeline.steer(steering.partition("\n")[2], "hermes.steering")
    return item
