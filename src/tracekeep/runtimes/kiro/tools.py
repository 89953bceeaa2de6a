"""Kiro's tools, their results, and how its file tools state an edit."""

import re
from typing import Any

from tracekeep.model.edits import Edit
from tracekeep.model.facts import Item
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits

_EDITORS = {
    **dict.fromkeys(("write", "fs_write", "str_replace"), "kiro.written"),
    "fs_append": "kiro.appended",
    "delete_file": "kiro.deleted",
}
_SHELLS = ("shell", "execute_bash", "execute_cmd", "execute_pwsh")
TOOLS = Tools(
    dict.fromkeys(_SHELLS, "command"),
    {"invoke_sub_agent": "prompt"},
    "cwd",
    _EDITORS,
    ("targetFile",),
)
# What Kiro writes in the agent's name when a person stops it.
INTERRUPTIONS = (
    "Response was interrupted by the user",
    "Tool uses were interrupted, waiting for the next user prompt",
)
CANCELLED = "Tool use was cancelled by the user"
_EXIT_STATUS = re.compile(r"(?:exit (?:status|code): )?(-?\d{1,10})").fullmatch
_USUAL_NAMES = {"oldStr": "old_str", "newStr": "new_str", "insertLine": "insert_line"}


def written(arguments: Any) -> list[Edit]:
    if not isinstance(arguments, dict):
        return []
    usual = {_USUAL_NAMES.get(name, name): value for name, value in arguments.items()}
    if "old_str" in usual:
        return stated_edits(forms.REPLACE, usual)
    if usual.get("command") == "insert" and usual.get("insert_line") is None:
        usual["command"] = "append"
    return stated_edits(forms.EDITOR if "command" in usual else forms.WRITE, usual)


def appended(arguments: Any) -> list[Edit]:
    return written({**arguments, "command": "append"}) if isinstance(arguments, dict) else []


def deleted(arguments: Any) -> list[Edit]:
    named = {"path": arguments.get("targetFile"), **arguments} if type(arguments) is dict else {}
    return stated_edits(forms.REMOVE, named)


def shown_text(value: Any) -> str:
    if member(value, "exit_status") is None:
        return readable(value)
    return "\n".join(filter(None, (string_at(value, "stdout"), string_at(value, "stderr"))))


def note_exit(output: Item, found: re.Match[str] | None) -> None:
    """Kiro calls it a success that a command ran at all."""
    if found:
        output.exit_code = int(found[1])
        output.failed = output.exit_code != 0


def note_exit_status(output: Item, value: Any) -> None:
    note_exit(output, _EXIT_STATUS(str(member(value, "exit_status"))))
