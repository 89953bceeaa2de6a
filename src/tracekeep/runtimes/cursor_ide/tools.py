"""The tools of Cursor's editor, and what came of a call."""

import re
from typing import Any

from tracekeep.model.edits import Edit, Hunk
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.cursor_ide.lines import Tool
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import path_in, stated_edits
from tracekeep.runtimes.timeline import Timeline
from tracekeep.runtimes.vscode import sketched

SHOWN_EDIT = "codeBlock"  # Stands for the tool where an answer's code was applied to a file.
_EDIT = "cursor-ide.edit"
_PATHS = ("target_file", "targetFile", "relativeWorkspacePath")
TOOLS = Tools(
    {"run_terminal_cmd": "command", "run_terminal_command_v2": "command"},
    {"task_v2": "prompt", "task": "prompt"},
    "cwd",
    {
        "write": forms.WRITE,
        "search_replace": forms.REPLACE,
        "MultiEdit": forms.REPLACE,
        "apply_patch": forms.PATCH,
        "edit_notebook": forms.NOTEBOOK,
        "delete_file": forms.REMOVE,
        **dict.fromkeys(("edit_file", "edit_file_v2", SHOWN_EDIT), _EDIT),
    },
    _PATHS,
)
_SIGNS = {"added": "+", "removed": "-", "unchanged": " "}
_is_hunk_head = re.compile(r"@@|(?:---|\+\+\+) [ab]?/").match
_RULE = "cursor-ide.tool"


def edit(arguments: Any) -> list[Edit]:
    """What the model asked for if that is exact, else what the editor shows, else its sketch."""
    path = path_in(arguments)
    if path and string_at(arguments, "old_string") is not None:
        return stated_edits(forms.REPLACE, arguments)
    if path and string_at(arguments, "contents") is not None:
        return stated_edits(forms.WRITE, arguments)
    if path and (diff := string_at(arguments, "shown_diff")):
        lines = [each for each in diff.split("\n") if each.startswith(("+", "-", " "))]
        return [Edit(path, hunks=[Hunk(lines)], exact=False)]
    return sketched(path, string_at(arguments, "code_edit"))


def add_call(timeline: Timeline, tool: Tool) -> None:
    result = unquoted(tool.result)
    call = timeline.use_tool(None, tool.name, _arguments(tool, result), _RULE, TOOLS)
    if child := string_at(tool.additional_data, "subagentComposerId"):
        timeline.launched(child, call.item_id, _RULE)
    states = (tool.status, tool.user_decision, member(tool.additional_data, "status"))
    # A person can also reject an edit after it was made.
    is_refused = member(result, "rejected") is True or "rejected" in states
    if not (is_refused or tool.status in ("completed", "error", "cancelled")):
        return
    error = unquoted(tool.error)
    texts = (string_at(error, "clientVisibleErrorMessage"), error, _shown(result))
    output = timeline.output(None, next((readable(each) for each in texts if each), None), _RULE)
    output.call_item_id = call.item_id
    codes = (member(result, "exitCodeV2"), member(result, "exitCode"))
    output.exit_code = next((c for c in codes if type(c) is int and abs(c) < 2**32), None)
    if is_refused or (output.text or "").startswith("Edit rejected"):
        timeline.refuse(output, None, _RULE)
    elif tool.status != "cancelled":
        output.failed = "error" in states or bool(output.exit_code)


def _arguments(tool: Tool, result: Any) -> Any:
    given, taken = unquoted(tool.raw_args), unquoted(tool.params)
    arguments = given if given and isinstance(given, dict) else taken or given or None
    if not isinstance(arguments, dict):
        return arguments
    if tool.name in TOOLS.shells:  # The editor's parse of the command says nothing more.
        return {name: each for name, each in arguments.items() if name != "parsingResult"}
    if tool.name in TOOLS.editors and not path_in(arguments):
        paths = (string_at(each, name) for each in (arguments, taken) for name in _PATHS)
        arguments = {**arguments, "path": next(filter(None, paths), None)}
    if TOOLS.editors.get(tool.name or "") == _EDIT and (diff := _shown_diff(tool, result)):
        arguments = {**arguments, "shown_diff": "\n".join(diff)}
    return arguments


def _shown_diff(tool: Tool, result: Any) -> list[str]:
    if lines := listed(member(tool.additional_data, "precomputedDiff"), "lines"):
        pairs = ((string_at(each, "type") or "", string_at(each, "content")) for each in lines)
        return [_SIGNS.get(kind, " ") + (content or "") for kind, content in pairs]
    if unified := string_at(result, "diffString"):
        return [each for each in unified.split("\n") if not _is_hunk_head(each)]
    chunks = (string_at(each, "diffString") for each in listed(member(result, "diff"), "chunks"))
    # These have a space after each sign.
    return [each[:1] + each[2:] for chunk in chunks if chunk for each in chunk.split("\n")]


def _shown(result: Any) -> Any:
    texts = (string_at(result, name) for name in ("output", "contents", "resultForModel"))
    return next((each for each in texts if each is not None), result)
