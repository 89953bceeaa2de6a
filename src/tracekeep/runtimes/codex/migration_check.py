"""Whether a rewritten file says what it said before, as `codex migrate-rollouts` leaves it.

Each earlier line must be there, in order and at its time, unless the migration is known to drop
it. Only the bounds of turns may be added, and anything after the last earlier line.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import unquote

from tracekeep.model.text import wordset
from tracekeep.runtimes.base import Lines, Migrated, listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.codex.migration import PAGINATED
from tracekeep.runtimes.decoding import recover

Json = dict[str, Any]

_NEW_NAMES = {"turn_started": "task_started", "turn_complete": "task_complete"}
_KEPT_EVENTS = wordset("""
    item_completed task_complete task_started thread_goal_updated thread_settings_applied
    token_count turn_aborted
""")
# An event -> the item that it becomes, and the members that both have.
_ITEMS = {
    "user_message": ("UserMessage", ""),
    "agent_message": ("AgentMessage", "phase"),
    "agent_reasoning": ("Reasoning", ""),
    "agent_reasoning_raw_content": ("Reasoning", ""),
    "exec_command_end": ("CommandExecution", "command exit_code duration aggregated_output"),
    "patch_apply_end": ("FileChange", "changes stdout stderr"),
    "mcp_tool_call_end": ("McpToolCall", "duration"),
    "web_search_end": ("WebSearch", "query action results"),
    "image_generation_end": ("Extension", "status result"),
    "context_compacted": ("ContextCompaction", ""),
    "entered_review_mode": ("EnteredReviewMode", ""),
    "exited_review_mode": ("ExitedReviewMode", "review_output"),
    "sub_agent_activity": ("SubAgentActivity", "kind agent_thread_id agent_path"),
    "dynamic_tool_call_response": ("DynamicToolCall", "tool arguments content_items success error"),
}
_PARTS = wordset("Text text image local_image audio local_audio")
# Settings gain and lose members from release to release. These must stay.
_SETTINGS = {
    "session_meta": wordset("""
        id timestamp cwd git forked_from_id parent_thread_id model_provider base_instructions
    """),
    "turn_context": wordset("turn_id cwd model effort approval_policy service_tier"),
    "thread_settings_applied": wordset("model model_provider_id service_tier approval_policy"),
}
# Members that the migration sets or respells, and that say nothing of what was done.
_RESPELLED = wordset("""
    collaboration_mode collaboration_mode_kind dynamic_tools file_system_sandbox_policy history_mode
    permission_profile rate_limits sandbox_policy subagent_history_start_ordinal
""")
# What stands before a person's message in its turn.
_PRELUDE = wordset("""
    additional_tools inter_agent_communication_metadata task_started thread_settings_applied
    turn_context world_state
""")


class _Line(NamedTuple):
    time: Any
    envelope: str | None
    # The payload's type, or else the envelope's.
    kind: str | None
    payload: Json
    is_numbered: bool = False


_UNREADABLE = _Line(None, None, None, {})


def check(before: Lines, after: Lines) -> Migrated | None:
    """None if the change does not even look like a migration."""
    if _is_in_new_layout(before) or not _is_in_new_layout(after):
        return None
    droppable = _Droppable(before)
    comparison = _Comparison(droppable)
    later = _Later(after)
    # A forgotten line, in either version, may be the copy of any one line in the other.
    holes, has_begun = 0, False
    for index, old in enumerate(_parsed(before)):
        if old is None:
            holes += 1
            continue
        if index and _is_always_dropped(old):
            continue
        is_before_context = 0 < index < droppable.compacted and not has_begun
        may_lack = index in droppable.rewound or is_before_context or _is_incomplete(old)
        is_same = False
        while (new := later.line) is not None and not (is_same := comparison.same(old, new)):
            if not (_is_added(new) and (new.time == old.time or not may_lack)):
                if may_lack or holes <= later.holes:
                    break
                holes -= 1
            later.advance()
        if is_same:
            comparison.passed(old)
            holes, later.holes, has_begun = 0, 0, index > 0
            later.advance()
        elif not may_lack:
            if not later.holes:
                return Migrated(later.position, is_cut=new is None)
            later.holes -= 1
    return Migrated(None)


class _Later:
    """A place in the later version. Its `line` is None at the end."""

    def __init__(self, lines: Lines) -> None:
        self._lines = _parsed(lines)
        self.line: _Line | None = None
        self.position = -1
        # The forgotten lines that it has passed.
        self.holes = 0
        self.advance()

    def advance(self) -> None:
        self.position += 1
        for line in self._lines:
            if line is not None:
                self.line = line
                return
            self.position, self.holes = self.position + 1, self.holes + 1
        self.line = None


def _parsed(lines: Lines) -> Iterator[_Line | None]:
    for record in lines():
        yield None if record is None else _line(record)


def _line(record: bytes) -> _Line:
    objects, is_damaged = recover(record)
    payload = objects[0].get("payload") if objects and not is_damaged else None
    if not isinstance(payload, dict):
        return _UNREADABLE
    envelope = string_at(objects[0], "type")
    kind = string_at(payload, "type") if envelope in ("event_msg", "response_item") else envelope
    kind = _NEW_NAMES.get(kind or "", kind)
    return _Line(objects[0].get("timestamp"), envelope, kind, payload, "ordinal" in objects[0])


def _is_in_new_layout(lines: Lines) -> bool:
    first = next(filter(None, _parsed(lines)), _UNREADABLE)
    if first.kind == "session_meta":
        return first.payload.get("history_mode") == PAGINATED
    return first.is_numbered  # The header was forgotten.


class _Droppable:
    """The earlier lines that Codex would not send to the model again, and so may leave out."""

    def __init__(self, before: Lines) -> None:
        self.rewound: set[int] = set()
        self.has_rewinds = False
        # A subagent's file may start anywhere up to this line.
        self.compacted = 0
        self.header = _UNREADABLE
        starts: list[int] = []
        prelude, is_subagent = None, False
        for index, line in enumerate(_parsed(before)):
            kind, payload = (line.kind, line.payload) if line else (None, {})
            if index == 0 and line:
                self.header = line
                source = payload.get("source")
                is_subagent = isinstance(source, dict) and "subagent" in source
            elif kind == "compacted" and is_subagent:
                self.compacted = index
            elif kind == "thread_rolled_back":
                turns = payload.get("num_turns")
                if isinstance(turns, int) and turns > 0 and starts:
                    self.has_rewinds = True
                    self.rewound.update(range(starts[-turns:][0], index))
                    del starts[-turns:]
            elif line and (kind == "user_message" or "recipient" in payload):
                starts.append(prelude or index)
            is_prelude = kind in _PRELUDE or payload.get("role") in ("user", "developer")
            prelude = (prelude or index) if is_prelude else None


def _is_always_dropped(line: _Line) -> bool:
    if line.envelope != "event_msg":
        return line.kind in (None, "session_meta", "ghost_snapshot")
    if line.kind in ("agent_message", "agent_reasoning", "agent_reasoning_raw_content"):
        return not (line.payload.get("message") or line.payload.get("text"))
    return line.kind not in _KEPT_EVENTS and line.kind not in _ITEMS


def _is_incomplete(line: _Line) -> bool:
    """Whether it lacks a member without which Codex cannot read it, and so leaves it out."""
    if line.kind == "token_count" and isinstance(info := line.payload.get("info"), dict):
        total = info.get("total_token_usage")
        return not isinstance(total, dict) or "cached_input_tokens" not in total
    return line.kind == "turn_context" and "approval_policy" not in line.payload


def _is_added(line: _Line) -> bool:
    payload = line.payload
    if line.kind == "task_started":
        return payload.get("model_context_window") is None
    if line.kind == "task_complete":
        return not (payload.get("last_agent_message") or payload.get("error"))
    return line.kind == "item_completed" and string_at(payload.get("item"), "type") == "HookPrompt"


class _Comparison:
    def __init__(self, droppable: _Droppable) -> None:
        self._has_rewinds = droppable.has_rewinds
        self._thread_id = droppable.header.payload.get("id")
        # A subagent's file that is cut down has its header's time on every line.
        self._new_time = droppable.header.time if droppable.compacted else None
        # An item of reasoning repeats the texts of the events just before it.
        self._thoughts: set[int] = set()

    def passed(self, old: _Line) -> None:
        if text := string_at(old.payload, "text"):
            self._thoughts.add(hash(text))

    def same(self, old: _Line, new: _Line) -> bool:
        if old.envelope != new.envelope or new.time not in (old.time, self._new_time or old.time):
            return False
        is_item = new.kind == "item_completed"
        if is_item and self._thread_id not in (None, new.payload.get("thread_id")):
            return False
        if old.envelope == "event_msg" and old.kind in _ITEMS:
            item = new.payload.get("item") if is_item else None
            return isinstance(item, dict) and self._became(old.kind, old.payload, item)
        if old.kind != new.kind:
            return False
        if old.kind in _SETTINGS:
            return _same_settings(old.payload, new.payload, _SETTINGS[old.kind])
        free = {"type", *_RESPELLED}
        if old.kind == "item_completed":
            free.add("thread_id")
        elif old.kind == "turn_aborted" and not old.payload.get("turn_id"):
            free.add("turn_id")
        elif old.kind == "compacted" and self._has_rewinds:
            history = listed(new.payload, "replacement_history")
            if _equal(listed(old.payload, "replacement_history")[: len(history)], history):
                free |= {"replacement_history", "replacement_history_metadata"}
                free.add("mcp_resource_origins")
        return _agree(old.payload, new.payload, {*old.payload, *new.payload} - free)

    def _became(self, kind: str, event: Json, item: Json) -> bool:
        item_type, members = _ITEMS[kind]
        if item.get("type") != item_type or not _agree(event, item, set(members.split())):
            return False
        if event.get("call_id") not in (None, item.get("id")):
            return False
        if item_type == "Reasoning":
            texts = [*listed(item, "summary_text"), *listed(item, "raw_content")]
            others = (each for each in texts if each != event.get("text"))
            return event.get("text") in texts and all(
                isinstance(each, str) and hash(each) in self._thoughts for each in others
            )
        if item_type in ("UserMessage", "AgentMessage"):
            return _same_message(event, item)
        if item_type == "CommandExecution":
            return _same_command(event, item)
        if item_type == "FileChange":
            return event.get("status") in (None, item.get("status"))
        return item_type != "McpToolCall" or _same_mcp_call(event, item)


def _same_message(event: Json, item: Json) -> bool:
    text = string_at(event, "message") or ""
    is_blank = item["type"] == "UserMessage" and not text.strip()
    attached = (listed(event, name) for name in ("images", "local_images", "audio", "local_audio"))
    names = ("text", "image_url", "audio_url", "path")
    parts = [string_at(part, name) for part in listed(item, "content") for name in names]
    if any(string_at(part, "type") not in _PARTS for part in listed(item, "content")):
        return False
    return [*filter(None, parts)] == [*([] if is_blank else [text]), *chain(*attached)]


def _same_command(event: Json, item: Json) -> bool:
    # Some releases keep an output only once.
    streams = {name for name in ("stdout", "stderr", "formatted_output") if item.get(name)}
    stated = {name for name in ("status", "source", "process_id") if event.get(name)}
    return _agree(event, item, streams | stated) and _folder(event) == _folder(item)


def _folder(command: Json) -> str:
    """A working folder, which the migration turns from a path into a URL."""
    path = string_at(command, "cwd") or ""
    path = unquote(path.removeprefix("file:")) if path.startswith("file:") else path
    return path.replace("\\", "/").strip("/?").casefold()


def _same_mcp_call(event: Json, item: Json) -> bool:
    asked, result = event.get("invocation"), event.get("result")
    return (
        isinstance(asked, dict)
        and isinstance(result, dict)
        and _agree(asked, item, {"server", "tool", "arguments"})
        and _equal(result.get("Ok"), item.get("result"))
        and _equal(result.get("Err"), string_at(item.get("error"), "message"))
    )


def _same_settings(old: Json, new: Json, kept: frozenset[str]) -> bool:
    if isinstance(inner := old.get("thread_settings"), dict):
        if not isinstance(new.get("thread_settings"), dict):
            return False
        old, new = inner, new["thread_settings"]
    shared = {name for name in old.keys() & new.keys() if old[name] is not None} - _RESPELLED
    return _agree(old, new, shared | kept) and _sandbox(old) in (None, _sandbox(new))


def _sandbox(settings: Json) -> str | None:
    policy = settings.get("sandbox_policy")
    return string_at(policy, "type") or string_at(policy, "mode")


def _agree(old: Json, new: Json, names: set[str]) -> bool:
    return all(_equal(old.get(name), new.get(name), name) for name in names)


def _equal(old: Any, new: Any, name: str = "") -> bool:
    """Equal, except that members which are empty may come and go."""
    if isinstance(old, dict) and isinstance(new, dict):
        return _agree(old, new, {*old, *new})
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_equal, old, new))
    if old is None or new is None:
        return not (old or new)
    return bool(old == new) or (name == "approval_policy" and old == "on-failure")
