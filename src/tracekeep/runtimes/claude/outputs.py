"""Tool results, and the notifications that background work sends later."""

import re

import msgspec
from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import Item
from tracekeep.runtimes.claude import agent_key
from tracekeep.runtimes.claude.lines import Block, Line, ToolResult
from tracekeep.runtimes.content import text_and_images, whole_number
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.reader import SideFiles
from tracekeep.runtimes.timeline import Timeline, remember

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (\d{1,9})\b").match
_SAVED_TO = re.compile(r"<persisted-output>\n[^\n]*[/\\]tool-results[/\\]([^\s/\\]+)").match
_TASKS_REMEMBERED = 1000


class Outputs(Struct):
    # A task's id -> the key of the subagent that it is, or the id of the call that started it.
    agents: dict[str, str] = {}
    tasks: dict[str, str] = {}

    def result(self, timeline: Timeline, line: Line, block: Block, side_files: SideFiles) -> None:
        text, images = text_and_images(block.content)
        item = timeline.output(block.tool_use_id, text, "claude.tool_result")
        item.failed = block.is_error
        if images:
            item.has_images = True
        if block.is_error and timeline.is_shell_call(block.tool_use_id):
            header = _EXIT_CODE(text)
            item.exit_code = int(header[1]) if header else None
        if saved := _SAVED_TO(text):
            item.truncated = True
            if whole := side_files(saved[1]):
                item.text = whole[1].decode(errors="replace")
                timeline.witness(item.item_id, whole[0])
        if isinstance(line.tool_use_result, ToolResult):
            self._add_notes(timeline, line, line.tool_use_result, item, block.tool_use_id)

    def _add_notes(
        self, timeline: Timeline, line: Line, notes: ToolResult, item: Item, call_id: str | None
    ) -> None:
        if line.is_virtual and not item.text:
            streams = [msgspec.json.decode(raw) for raw in (notes.stdout, notes.stderr) if raw]
            item.text = text_and_images([stream for stream in streams if stream])[0]
        if notes.total_duration_ms is not None or notes.duration_ms is not None:
            item.duration_ms = whole_number(notes.total_duration_ms or notes.duration_ms)
            item.output_tokens = whole_number(notes.total_tokens)
        if isinstance(notes.truncated, bool):
            item.truncated = notes.truncated
        if isinstance(notes.code, int) and notes.code >= 400:
            item.failed = True
        task = notes.background_task_id or notes.task_id
        if isinstance(notes.agent_id, str):
            child = agent_key(notes.agent_id, line.session_id)
            remember(self.agents, notes.agent_id, child, _TASKS_REMEMBERED)
            if item.call_item_id is not None:
                timeline.amend(item.call_item_id, other_session=child)
        elif isinstance(task, str) and call_id:
            remember(self.tasks, task, call_id, _TASKS_REMEMBERED)

    def notification(self, timeline: Timeline, text: str, heuristic: bool) -> None:
        rule = "claude.task_notification"
        task = tagged(text, "task-id") or ""
        call_id = self.tasks.get(task) or tagged(text, "tool-use-id")
        if task in self.agents:
            item = timeline.add(roles.SUBAGENT_REPORT, text, rule)
            item.other_session = self.agents[task]
        elif timeline.call_item(call_id):
            item = timeline.output(call_id, text, rule)
            item.failed = {"completed": False, "failed": True}.get(tagged(text, "status") or "")
        else:
            item = timeline.add(roles.NOTICE, text, rule)
        item.heuristic = heuristic
