"""Kiro's tools, and how its file tools state an edit."""

from typing import Any

from tracekeep.model.edits import Edit
from tracekeep.runtimes.calls import Tools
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
