"""Reads a task of Cline's extension and early command line, from the list of what it showed."""

import re
from typing import Any

from msgspec import Struct, field

from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED, FAILED, INTERRUPTED, Billing, Usage
from tracekeep.model.times import epoch_ms
from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import Tools, string_at
from tracekeep.runtimes.content import unquoted, whole_number
from tracekeep.runtimes.contents import member
from tracekeep.runtimes.edits import forms
from tracekeep.runtimes.timeline import Timeline

# What it shows a tool as -> what the model calls it.
_NAMES = {
    "readFile": "read_file",
    "newFileCreated": "write_to_file",
    "editedExistingFile": "replace_in_file",
    "fileDeleted": "delete_file",
    "listFilesTopLevel": "list_files",
    "listFilesRecursive": "list_files",
    "listCodeDefinitionNames": "list_code_definition_names",
    "searchFiles": "search_files",
    "webFetch": "web_fetch",
    "webSearch": "web_search",
}
_EDITORS = {
    "write_to_file": forms.WRITE,
    "replace_in_file": "cline.blocks",
    "delete_file": forms.REMOVE,
}
_TOOLS = Tools({"execute_command": "command"}, {}, editors=_EDITORS)
_NOTICES = ("error", "diff_error", "api_req_failed", "mistake_limit_reached", "clineignore_error")
_RESULT = re.compile(r"^\[(\w+)(?: for .{0,20000}?)?\] Result:\n\n?", re.M | re.S)
_ADDED_TO_RESULTS = re.compile(r"\n*^(?:<environment_details>|# (?:task_progress|TODO LIST))", re.M)
_FOLDER = re.compile(r"^# Current Work\w+ Directory \((.+)\) Files$", re.M).search
_EXIT_CODE = re.compile(r"Command (?:failed|executed).{0,20}exit code (\d{1,9})").match
_ERRORS = ("The tool execution failed", "Error:", "Error executing")
_COUNTS = ("tokensIn", "tokensOut", "cacheReads", "cacheWrites")


class Task(Struct):
    timeline: Timeline
    # Each change of model, from the task's metadata.
    models: list[tuple[int, str | None, str | None]]
    model: str | None = None
    provider: str | None = None
    # The id of each call that has no output yet, and what it has printed.
    waiting: list[tuple[str, list[str]]] = field(default_factory=list)
    # The Loop's outcome, if no further request follows.
    setback: str | None = None

    def add(self, entry: Any) -> None:
        timeline = self.timeline
        kind = string_at(entry, "say") or string_at(entry, "ask")
        if kind is None:
            return
        text = string_at(entry, "text") or ""
        timeline.set_time(entry.get("ts"))
        if kind in ("task", "user_feedback") or (kind == "text" and timeline.step == 1):
            self._input(text, bool(entry.get("images")))
        elif kind == "api_req_started":
            self._request(entry, unquoted(text))
        elif kind in ("deleted_api_reqs", "subagent_usage"):
            self._count(unquoted(text), is_total=True)
        elif kind == "resume_task":
            self.end()
        elif kind in _NOTICES:
            timeline.add(roles.NOTICE, text, "cline.error")
            self.setback = FAILED if kind == "api_req_failed" else self.setback
        elif kind in ("command_output", "mcp_server_response") and self.waiting:
            self.waiting[-1][1].append(text)
        elif text.strip() and timeline.running:
            self._work(kind, text, entry.get("partial") is True)

    def end(self) -> None:
        self._outputs("")
        if self.setback:
            self.timeline.end_running_loop(self.setback)

    def _input(self, text: str, images: bool) -> None:
        if not self.timeline.running:
            self.timeline.open_loop("cline.user_message")
        self.timeline.ask(text, "cline.user_message", images)

    def _request(self, entry: Any, request: Any) -> None:
        """What is sent to the model has the results of the calls before it."""
        timeline, sent = self.timeline, string_at(request, "request") or ""
        if timeline.header.working_directory is None and (folder := _FOLDER(sent)):
            timeline.header.working_directory = folder[1]
        self._outputs(sent)
        while self.models and self.models[0][0] <= (timeline.at or 0):
            _, self.model, self.provider = self.models.pop(0)
        self.model = string_at(entry.get("modelInfo"), "modelId") or self.model
        self.provider = string_at(entry.get("modelInfo"), "providerId") or self.provider
        if not timeline.running:  # As when a person switches from planning to acting.
            timeline.open_loop("cline.unprompted_reply")
        timeline.keep_running("cline.unprompted_reply").model = self.model
        reason = string_at(request, "cancelReason")
        self.setback = reason and (INTERRUPTED if reason == "user_cancelled" else FAILED)
        self._count(request, is_total=False)

    def _count(self, request: Any, is_total: bool) -> None:
        fresh, output, cached, written = (whole_number(member(request, n)) or 0 for n in _COUNTS)
        usage = Usage(fresh + cached + written, output, cached, written)
        billing = Billing(self.provider, is_total=is_total)
        self.timeline.count(None, self.model, usage, not is_total, billing)

    def _work(self, kind: str, text: str, is_partial: bool) -> None:
        timeline = self.timeline
        if kind == "reasoning":
            timeline.reason(text, "full", "cline.thinking")
        elif kind in ("text", "followup"):
            question = string_at(unquoted(text), "question") if kind == "followup" else None
            timeline.say(question or text, "cline.assistant_text", False)
        elif kind in ("condense", "summarize_task"):
            timeline.add(roles.COMPACTION_SUMMARY, text, "cline.compaction")
        elif is_partial:  # It is still being written, or was cut off.
            pass
        elif kind in ("completion_result", "plan_mode_respond", "plan_mode_response"):
            answer = string_at(unquoted(text), "response") or text.removesuffix("HAS_CHANGES")
            timeline.say(answer, "cline.submission", True)
            timeline.end_loop(COMPLETED)
        elif kind == "command":
            self._call("execute_command", {"command": text.removesuffix("REQ_APP")})
        elif kind in ("use_mcp_server", "browser_action", "browser_action_launch"):
            self._call(kind, unquoted(text))
        elif kind == "tool" and isinstance(shown := unquoted(text), dict):
            self._tool(shown)

    def _tool(self, shown: dict[str, Any]) -> None:
        tool = string_at(shown, "tool") or ""
        if tool == "summarizeTask":
            self.timeline.add(
                roles.COMPACTION_SUMMARY, string_at(shown, "content"), "cline.summary"
            )
            return
        name = _NAMES.get(tool, tool)
        # Of any tool but an editor, `content` is a glimpse of the result.
        wanted = (
            "path",
            "regex",
            "filePattern",
            *(("content", "diff") if name in _EDITORS else ()),
        )
        self._call(name, {each: shown[each] for each in wanted if each in shown})

    def _call(self, name: str, arguments: Any) -> None:
        call_id = str(self.timeline.step)
        self.timeline.use_tool(call_id, name, arguments, "cline.tool_use", _TOOLS)
        self.waiting.append((call_id, []))

    def _outputs(self, sent: str) -> None:
        """Results name no call, so they are paired only if there is one for each."""
        waiting, self.waiting = self.waiting, []
        results = _RESULT.split(sent, len(waiting))[2::2] if waiting else []
        for position, (call_id, printed) in enumerate(waiting):
            if len(results) == len(waiting):
                self._output(call_id, _ADDED_TO_RESULTS.split(results[position], 1)[0])
            elif printed:
                self.timeline.output(call_id, "\n".join(printed), "cline.tool_result")

    def _output(self, call_id: str, text: str) -> None:
        item = self.timeline.output(call_id, text, "cline.tool_result")
        if text.startswith("The user denied this operation"):
            self.timeline.refuse(item, None, "cline.refusal")
        elif text.startswith(_ERRORS):
            item.failed = True
        elif not self.timeline.is_shell_call(call_id):
            item.failed = False
        elif code := _EXIT_CODE(text):
            item.exit_code, item.failed = int(code[1]), code[1] != "0"


def models_in(metadata: Any) -> list[tuple[int, str | None, str | None]]:
    """When each model and provider came into use."""
    return [
        (
            epoch_ms(member(each, "ts")) or 0,
            string_at(each, "model_id"),
            string_at(each, "model_provider_id"),
        )
        for each in listed(metadata, "model_usage")
    ]
