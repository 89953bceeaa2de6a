"""Goose's calls and their results."""

import re
from typing import Any

from tracekeep.model.edits import Edit, Replacement
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.patches import patched
from tracekeep.runtimes.goose.lines import Block, Result
from tracekeep.runtimes.timeline import Timeline

_EDITORS = {"write": forms.WRITE, "edit": "goose.edit", "text_editor": forms.EDITOR}
_TOOLS = Tools(
    {"shell": "command", "developer__shell": "command"},
    dict.fromkeys(("delegate", "summon__delegate", "subagent"), "instructions"),
    editors=_EDITORS | {f"developer__{name}": form for name, form in _EDITORS.items()},
)
_DECLINED = "The user has declined to run this tool"
_INTERRUPTED = ("Interrupted by the user", "Request cancelled by user")
_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,9})\s*\Z").search


def edited(arguments: Any) -> list[Edit]:
    """`edit` has a text `before` and `after`. The older editor also took a unified `diff`."""
    path, old, new, diff = (string_at(arguments, k) for k in ("path", "before", "after", "diff"))
    if diff:
        return patched(diff) or ([Edit(path, exact=False)] if path else [])
    replacements = [Replacement(old, new or "")] if old else []
    return [Edit(path, replacements=replacements, exact=bool(old))] if path else []


def add_call(timeline: Timeline, block: Block) -> None:
    request, rule = block.tool_call, "goose.tool_request"
    if request is None or request.value is None:  # The model's call could not be parsed.
        timeline.call(block.id, None, request and request.error, rule)
        return
    name, arguments = request.value.name, request.value.arguments
    if _TOOLS.editors.get(name or "") == forms.EDITOR and string_at(arguments, "diff"):
        timeline.call(block.id, name, arguments, rule, form="goose.edit")
    else:
        timeline.use_tool(block.id, name, arguments, rule, _TOOLS)


def add_output(timeline: Timeline, block: Block) -> bool:
    """Return whether a person interrupted the call."""
    result, rule = block.tool_result or Result(), "goose.tool_response"
    whole = result.value if isinstance(result.value, dict) else {"content": result.value}
    text, images = text_and_images(_for_the_model(whole.get("content")))
    if result.error is not None:
        text = readable(result.error)
    output = timeline.output(block.id, text, rule)
    output.has_images = images or None
    if _DECLINED in text[:100]:
        timeline.refuse(output, None, rule)
        return False
    if result.status == "error" and any(each in text[:100] for each in _INTERRUPTED):
        return True
    output.failed = result.status == "error" or whole.get("isError") is True
    if timeline.is_shell_call(block.id):
        details = whole.get("structuredContent")
        code = details.get("exit_code") if isinstance(details, dict) else None
        if type(code) is int and abs(code) < 2**40:
            output.exit_code = code
        elif output.failed and (said := _EXIT_CODE(text[-100:])):
            output.exit_code = int(said[1])
        elif not output.failed:  # Older releases call a command a success however it exits.
            output.failed = None
    return False


def _for_the_model(parts: Any) -> Any:
    """Older tools give their output twice: once for the model, and once for the screen."""
    if not isinstance(parts, list):
        return parts
    notes = (each.get("annotations") if isinstance(each, dict) else None for each in parts)
    shown = (isinstance(each, dict) and each.get("audience") == ["user"] for each in notes)
    return [part for part, is_shown in zip(parts, shown, strict=True) if not is_shown] or parts
