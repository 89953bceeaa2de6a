"""Vibe's calls and their results, which it writes as lines of `name: value`."""

import re
from typing import Any

from tracekeep.model import roles
from tracekeep.model.edits import Edit, Replacement
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import whole_number
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.edits.arguments import stated_edits
from tracekeep.runtimes.edits.blocks import blocks_in
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.timeline import Timeline
from tracekeep.runtimes.vibe.lines import Line

TOOLS = Tools(
    dict.fromkeys(("bash", "git_bash", "powershell"), "command"),
    {"task": "task"},
    "cwd",
    {"write_file": forms.WRITE, "edit": forms.REPLACE, "search_replace": "vibe.blocks"},
)
UNIFIED_TOOLS = Tools(
    {**TOOLS.shells, "process.start": "command"},
    {"agents.spawn": "task"},
    "cwd",
    TOOLS.editors,
)
_RULE = "vibe.tool"
_PASSED = re.compile(r"\n(?:returncode|exit_code): (-?\d{1,9})$", re.M).findall
_FAILED = re.compile(r"\nReturn code: (-?\d{1,9})\b").search
_ANSWERS = re.compile(r"""'answer': (['"])(.*?)\1, 'is_other'""").findall
# What Vibe writes when a person says no to a call.
_REFUSALS = ("Tool execution skipped by user", "User cancelled the operation")


def replaced(arguments: Any) -> list[Edit]:
    if pairs := listed(arguments, "content"):  # Since Vibe 3.
        return stated_edits(forms.REPLACE, {**arguments, "edits": pairs})
    path, blocks = string_at(arguments, "file_path"), string_at(arguments, "content") or ""
    pairs = [
        Replacement(each.old.removesuffix("\n"), each.new.removesuffix("\n"))
        for _, each in blocks_in(blocks)
    ]
    return [Edit(path, replacements=pairs, exact=bool(pairs))] if path else []


def add_output(timeline: Timeline, line: Line, text: str) -> bool:
    """Return whether a person stopped the Loop at this call."""
    output = timeline.output(line.tool_call_id, text, _RULE)
    if line.tool_result is not None:
        output.duration_ms = whole_number(line.tool_result.duration, 1000)
    if text.startswith("<user_cancellation>"):
        if (tagged(text, "user_cancellation") or "").startswith(_REFUSALS):
            timeline.refuse(output, None, _RULE)
        return True
    output.failed = text.startswith("<tool_error>")
    if timeline.is_shell_call(line.tool_call_id):
        if output.failed and (code := _FAILED(text)):
            output.exit_code = int(code[1])
        elif not output.failed and (codes := _PASSED(text[-500:])):
            output.exit_code = int(codes[-1])
            output.failed = output.exit_code != 0
    elif line.name == "task" and not output.failed:
        output.role = roles.SUBAGENT_REPORT
    elif line.name == "ask_user_question":
        timeline.steer("\n".join(answer for _, answer in _ANSWERS(text)), _RULE)
    return False
