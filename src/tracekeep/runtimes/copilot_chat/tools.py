"""Copilot Chat's tools: what a call was, as the model made it or as the editor shows it."""

from typing import Any

from tracekeep.model.edits import Edit
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.copilot_chat.shapes import Part, Particulars
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits
from tracekeep.runtimes.vscode import path_of, sketched

TERMINAL = "run_in_terminal"
# Stands for the tool where a response shows an edit, and no call that made it.
SHOWN_EDIT = "textEditGroup"
EDITORS = {
    "create_file": forms.WRITE,
    "replace_string_in_file": forms.REPLACE,
    "multi_replace_string_in_file": "copilot-chat.replacements",
    "apply_patch": forms.PATCH,
    "insert_edit_into_file": "copilot-chat.sketch",
    "edit_notebook_file": "copilot-chat.sketch",
    SHOWN_EDIT: "copilot-chat.sketch",
}
TOOLS = Tools({TERMINAL: "command"}, {"runSubagent": "prompt"}, "cwd", EDITORS)
# The editor shows these beside the call that they serve.
HELPERS = (
    "vscode_get_terminal_confirmation",
    "vscode_get_confirmation",
    "vscode_editFile_internal",
    "vscode_fetchWebPage_internal",
)
# The tool that asks a person, and how its result then begins.
QUESTION, ANSWER = "Ask User", "User responded: "
# How a result begins if its call failed. Nothing else says so.
FAILURES = (
    "ERROR while calling tool",
    "ERROR: ",
    "String replacement failed",
    "Applying patch failed",
    "Invalid input",
)


def sketch(arguments: Any) -> list[Edit]:
    code = member(arguments, "code") or member(arguments, "newCode")  # A text, or its lines.
    return sketched(string_at(arguments, "filePath"), readable(code) if code else None)


def replacements(arguments: Any) -> list[Edit]:
    each = (stated_edits(forms.REPLACE, one) for one in listed(arguments, "replacements"))
    return [edit for edits in each for edit in edits]


def command_of(part: Part, *, as_run: bool) -> str | None:
    """A person or the editor may have changed it before it ran."""
    data = part.tool_specific_data or Particulars()
    names = ("userEdited", "original") if as_run else ("original",)
    commands = (*(string_at(data.command_line, name) for name in names), data.command)
    return next((each for each in commands if each and isinstance(each, str)), None)


def shown_call(part: Part) -> tuple[str | None, Any]:
    """Its tool and, as far as they are shown, its arguments."""
    data = part.tool_specific_data or Particulars()
    if command := command_of(part, as_run=True):
        folder = path_of(data.cwd)
        return TERMINAL, {"command": command, **({"cwd": folder} if folder else {})}
    if data.prompt:
        return part.tool_id, {"prompt": data.prompt}
    message = string_at(part.invocation_message, "value") or part.invocation_message
    uris = member(part.invocation_message, "uris")
    if isinstance(uris, dict) and len(uris) == 1:
        message = {"filePath": path_of(*uris.values()), "shown": message}
    given = data.raw_input or unquoted(data.input or member(part.result_details, "input"))
    return part.tool_id, given or message


def shown_output(part: Part) -> str | None:
    data = part.tool_specific_data or Particulars()
    outputs = listed(part.result_details, "output")
    texts = [string_at(each, "value") for each in outputs if member(each, "isText")]
    texts.append(string_at(data.terminal_command_output, "text"))
    texts += [readable(each) for each in (data.output, data.result) if each]
    return "\n".join(filter(None, texts)) or None


def is_refused(part: Part) -> bool:
    """Denied, or skipped."""
    return part.is_confirmed is False or member(part.is_confirmed, "type") in (0, 5)


def result_text(result: Any) -> str:
    """What the model was given, which is a text or a tree of pieces of a prompt."""
    pieces: list[str] = []
    waiting = [member(each, "value") for each in reversed(listed(result, "content"))]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            node = {"text": node, "lineBreakBefore": True}
        if not isinstance(node, dict):
            continue
        if (text := node.get("text")) and isinstance(text, str):
            if node.get("lineBreakBefore") and pieces and not pieces[-1].endswith("\n"):
                pieces.append("\n")
            pieces.append(text)
        elif "node" in node:
            waiting.append(node["node"])
        else:
            waiting += reversed(listed(node, "children"))
    return "".join(pieces)
