"""Cline's calls and their results. One call may run several commands or read several files."""

import re
import shlex
from typing import Any

from tracekeep.model.facts import Item
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.blocks import Block
from tracekeep.runtimes.calls import Tools, readable, string_at
from tracekeep.runtimes.content import text_and_images, unquoted
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.timeline import Timeline

_DELEGATIONS = {"spawn_agent": "task", "team_run_task": "task"}
_EDITORS = {"editor": "cline.editor", "apply_patch": forms.PATCH}
_TOOLS = Tools({"run_commands": "command"}, _DELEGATIONS, editors=_EDITORS)
# A tool -> the arguments that may list its jobs, and what one job is called.
_BATCHES = {
    "run_commands": (("commands", "command", "cmd"), "command"),
    "read_files": (("files", "file_paths", "paths"), "path"),
}
_EXIT_CODE = re.compile(r"Command exited with code (\d{1,9})").match
_is_refusal = re.compile(r'Tool "[^"]*" was denied by user').match


def add_call(timeline: Timeline, block: Block) -> int:
    """Add a call for each of its jobs, and return their number."""
    jobs = _jobs(block.name or "", block.input)
    for position, arguments in enumerate(jobs):
        call_id = _job_id(block.id, position)
        call = timeline.use_tool(call_id, block.name, arguments, "cline.tool_use", _TOOLS)
        timeline.launched_unnamed(call, call.text)
    return len(jobs)


def _job_id(call_id: str | None, position: int) -> str | None:
    return f"{call_id} {position}" if call_id and position else call_id


def _jobs(tool: str, arguments: Any) -> list[Any]:
    if tool not in _BATCHES:
        return [arguments]
    names, name = _BATCHES[tool]
    if isinstance(arguments, dict) and "args" not in arguments:
        arguments = next((arguments[each] for each in names if each in arguments), arguments)
    jobs = arguments if isinstance(arguments, list) and arguments else [arguments]
    return [{name: job} if isinstance(job, str) else _with_words(job) for job in jobs]


def _with_words(job: Any) -> Any:
    """A program and its arguments, as a shell would take them."""
    program, words = string_at(job, "command"), listed(job, "args")
    return {"command": shlex.join([program, *map(str, words)])} if program and words else job


def add_results(timeline: Timeline, block: Block, jobs: int) -> list[Item]:
    """An error of the whole call is the result of each job."""
    content = block.content
    if isinstance(content, str) and content.startswith(('{"', '[{"')):
        content = unquoted(content)
    is_each = isinstance(content, list) and len(content) == jobs and all(map(_is_result, content))
    return [
        _add_result(timeline, _job_id(block.tool_use_id, position), result, block.is_error)
        for position, result in enumerate(content if is_each else [content] * jobs)
    ]


def _is_result(value: Any) -> bool:
    return isinstance(value, dict) and "success" in value and "result" in value


def _add_result(timeline: Timeline, call_id: str | None, result: Any, failed: bool | None) -> Item:
    error = string_at(result, "error") or ""
    if _is_result(result):
        failed = failed or not result["success"]
        text, images = text_and_images(result["result"])
        text = text if error in text else f"{text}\n{error}".lstrip("\n")
    elif isinstance(result, dict):
        text, images = error or readable(result), False
    else:
        text, images = text_and_images(result)
    item = timeline.output(call_id, text, "cline.tool_result")
    item.failed, item.has_images = bool(failed), images or None
    if failed and _is_refusal(text):
        timeline.refuse(item, None, "cline.refusal")
    elif timeline.is_shell_call(call_id) and (code := _EXIT_CODE(error)):
        item.exit_code = int(code[1])
    return item
