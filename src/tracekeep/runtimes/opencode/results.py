"""A tool's result, and what a person said in it."""

import re

from tracekeep.model import roles
from tracekeep.model.facts import Item
from tracekeep.runtimes.calls import readable, string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.opencode.lines import Notes, State, Times
from tracekeep.runtimes.timeline import Timeline

_REFUSAL = re.compile(
    r"(?:Error: )?The user (?:declined this tool call|dismissed this question"
    r"|rejected permission to use this specific tool call(?: with the following feedback: (.*))?)",
    re.S,
).match


def add_result(timeline: Timeline, call: Item, state: State) -> None:
    notes, times = state.metadata or Notes(), state.time or Times()
    timeline.set_time(times.end or timeline.at)
    item = timeline.output(None, text_of(state), "opencode.tool")
    item.call_item_id = call.item_id
    if call.role == roles.SHELL_CALL:
        item.exit_code = whole_number(notes.exit)
    # A command that was stopped is "completed" too, but has no exit code.
    if state.status == "error" or item.exit_code is not None or call.role != roles.SHELL_CALL:
        item.failed = state.status == "error" or bool(item.exit_code)
    if times.start and times.end:
        item.duration_ms = whole_number(times.end - times.start)
    item.truncated = notes.truncated if isinstance(notes.truncated, bool) else None
    attached = (*(state.attachments or ()), *(state.content or ()))
    item.has_images = any(each.mime.startswith("image/") for each in attached) or None
    error = error_message(state.error)
    if refusal := _REFUSAL(error):
        timeline.refuse(item, refusal[1], "opencode.refusal")
    elif string_at(state.error, "type") == "permission.rejected":
        if not error.startswith("Permission denied"):  # That is a rule, and not a person.
            timeline.refuse(item, error, "opencode.refusal")
    elif call.tool_name == "question" and notes.answers:
        timeline.steer(readable(notes.answers).strip(), "opencode.answer")


def text_of(state: State) -> str | None:
    texts = [each.text for each in state.content or () if each.text]
    return "\n".join(filter(None, (*texts, error_message(state.error)))) or state.output


def error_message(error: object) -> str:
    if isinstance(error, dict) and "name" in error:
        return string_at(error.get("data"), "message") or ""
    return string_at(error, "message") or (readable(error) if error else "")
