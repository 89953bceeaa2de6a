"""Tool results, and the notifications that background work sends later."""

import re

from msgspec import Struct

from tracekeep.model import roles
from tracekeep.model.facts import Billing, Item
from tracekeep.runtimes.blocks import Block
from tracekeep.runtimes.claude import agent_key
from tracekeep.runtimes.claude.decisions import read_answers, read_error
from tracekeep.runtimes.claude.lines import Line, ToolResult
from tracekeep.runtimes.claude.session_facts import read_git_operation
from tracekeep.runtimes.content import decoded, text_and_images, whole_number
from tracekeep.runtimes.markers import tagged
from tracekeep.runtimes.reader import NO_USAGE, SideFiles, use_saved_output
from tracekeep.runtimes.timeline import Timeline, remember

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (\d{1,9})\b").match
_SAVED_TO = re.compile(r"<persisted-output>\n[^\n]*[/\\]tool-results[/\\]([^\s/\\]+)").match
_TASKS_REMEMBERED = 1000
# The tools whose results say more than their text.
_FOLLOWED = ("Skill", "AskUserQuestion", "WebSearch")


class Outputs(Struct):
    # A task's id -> the key of the subagent that it is, or the id of the call that started it.
    agents: dict[str, str] = {}
    tasks: dict[str, str] = {}
    # Some releases write a result before its call: call id -> (item id, exit code, subagent).
    early: dict[str, tuple[int, int | None, str | None]] = {}
    # A call's id -> its tool, if that is one of `_FOLLOWED`.
    followed: dict[str, str] = {}

    def follow(self, call: Block) -> None:
        if call.name in _FOLLOWED and call.id:
            remember(self.followed, call.id, call.name, _TASKS_REMEMBERED)

    def result(self, timeline: Timeline, line: Line, block: Block, side_files: SideFiles) -> None:
        text, images = text_and_images(block.content)
        item = timeline.output(block.tool_use_id, text, "claude.tool_result")
        item.failed = block.is_error
        if images:
            item.has_images = True
        header = _EXIT_CODE(text) if block.is_error else None
        exit_code, call_id, child = int(header[1]) if header else None, block.tool_use_id, None
        if header and timeline.is_shell_call(call_id):
            item.exit_code = exit_code
        if saved := _SAVED_TO(text):
            use_saved_output(timeline, item, saved[1], side_files)
        if isinstance(line.tool_use_result, ToolResult):
            _add_notes(line, line.tool_use_result, item)
            child = self._started(line, line.tool_use_result, call_id)
            if isinstance(line.tool_use_result.git_operation, dict):
                read_git_operation(timeline, line.tool_use_result.git_operation)
        if block.is_error:
            read_error(timeline, line, item)
        elif self.followed.get(call_id or "") == "AskUserQuestion":
            read_answers(timeline, line, text)
        if item.call_item_id is None and call_id:
            remember(self.early, call_id, (item.item_id, exit_code, child), _TASKS_REMEMBERED)
        elif item.call_item_id is not None and child:
            timeline.amend(item.call_item_id, other_session=child)

    def count_searches(self, timeline: Timeline, line: Line, block: Block) -> None:
        """WebSearch asks a model to search. Only its result shows that, and not the tokens."""
        if self.followed.get(block.tool_use_id or "") != "WebSearch" or block.is_error:
            return
        if searches := _searches(line, block):
            model = timeline.loop.model if timeline.loop else None
            billing = Billing(web_searches=searches, lower_bound=True)
            timeline.count(block.tool_use_id, model, NO_USAGE, billing=billing)

    def pair_early(self, timeline: Timeline, call_id: str, call: Item) -> None:
        output_id, exit_code, call.other_session = self.early.pop(call_id)
        shell = call.role == roles.SHELL_CALL
        timeline.amend(output_id, call_item_id=call.item_id, exit_code=exit_code if shell else None)

    def _started(self, line: Line, notes: ToolResult, call_id: str | None) -> str | None:
        """Note the work that a call started. Return its key if that is a subagent."""
        if isinstance(notes.agent_id, str):
            child = agent_key(notes.agent_id, line.session_id)
            remember(self.agents, notes.agent_id, child, _TASKS_REMEMBERED)
            return child
        if isinstance(task := notes.background_task_id or notes.task_id, str) and call_id:
            remember(self.tasks, task, call_id, _TASKS_REMEMBERED)
        return None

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


def _searches(line: Line, block: Block) -> int:
    notes = line.tool_use_result
    if isinstance(notes, ToolResult):
        if (stated := whole_number(notes.search_count)) is not None:
            return stated
        if isinstance(results := decoded(notes.results), list):
            return sum(isinstance(each, dict) for each in results)  # The rest is the model's prose.
    text = text_and_images(block.content)[0]
    return text.count("\nLinks: [") + text.count("\nNo links found.")


def _add_notes(line: Line, notes: ToolResult, output: Item) -> None:
    if line.is_virtual and not output.text:
        streams = [decoded(raw) for raw in (notes.stdout, notes.stderr)]
        output.text = text_and_images([stream for stream in streams if stream])[0]
    if notes.total_duration_ms is not None or notes.duration_ms is not None:
        output.duration_ms = whole_number(notes.total_duration_ms or notes.duration_ms)
        output.output_tokens = whole_number(notes.total_tokens)
    if isinstance(notes.truncated, bool):
        output.truncated = notes.truncated
    if isinstance(notes.code, int) and notes.code >= 400:
        output.failed = True
