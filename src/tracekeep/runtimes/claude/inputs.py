"""What reaches the agent in the user's name: prompts, results and the runtime's own text."""

from operator import attrgetter
from typing import Any

from tracekeep.model import roles
from tracekeep.model.facts import INTERRUPTED
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.claude.lines import INTERRUPTION, SUMMARY, Attachment, Block, Line
from tracekeep.runtimes.claude.state import State
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.markers import Marker, marker_of
from tracekeep.runtimes.reader import SideFiles, add_injected

_TYPED = ("typed", "queued", "suggestion_accepted")
_MODES = (
    "plan_mode plan_mode_exit plan_mode_reentry auto_mode auto_mode_exit "
    "workflow_keyword_request ultrathink_effort ultra_effort_enter"
)
_ATTACHMENTS: dict[Marker, str] = {
    (roles.NOTICE, None): (
        "task_reminder todo_reminder silent_turn_reminder elapsed_time_reminder date_change "
        "goal_status read_truncation_notice max_turns_reached hook_system_message hook_success "
        "hook_cancelled hook_blocking_error hook_non_blocking_error hook_additional_context "
        "diagnostics companion_intro"
    ),
    (roles.STATE, None): f"total_tokens_reminder edited_text_file file_history_snapshot {_MODES}",
    (roles.CONTEXT, "file"): (
        "file compact_file_reference plan_file_reference opened_file_in_ide selected_lines_in_ide"
    ),
    (roles.CONTEXT, "environment"): "environment session_context date",
    (roles.CONTEXT, "memory"): "nested_memory",
    (roles.CONTEXT, "internal"): "model queued_command",
    (roles.INSTRUCTIONS, None): "remote_session_change prompt_snapshot",
    (roles.INSTRUCTIONS, "permission"): "command_permissions",
    (roles.INSTRUCTIONS, "skill"): "invoked_skills",
    (roles.INSTRUCTIONS, "tool_catalog"): (
        "skill_listing agent_listing_delta deferred_tools_delta mcp_instructions_delta"
    ),
}
_ATTACHMENT_ROLES = {
    kind: marker for marker, kinds in _ATTACHMENTS.items() for kind in kinds.split()
}
_NAMED_BY_TYPE = frozenset(_MODES.split())
_FIELDS = "text prompt snippet reason message content skills added_lines added_blocks display_path"
_TEXT_FIELDS = attrgetter(*_FIELDS.split(), "filename")


def read_input(state: State, line: Line, content: str | list[Block], side_files: SideFiles) -> None:
    if isinstance(content, str):
        _text(state, line, content, False)
        return
    texts, images, results = [], False, False
    for block in content:
        if block.type == "tool_result":
            results = True
            if state.timeline.loop is None:
                state.open_loop(line, "claude.tool_result")
            state.follow_response()
            state.outputs.result(state.timeline, line, block, side_files)
        elif block.text:
            # An editor puts what is open or selected in a block before the prompt's.
            if len(content) > 1 and not line.is_meta and marker_of(block.text):
                _text(state, line, block.text, False, beside=True)
            else:
                texts.append(block.text)
        elif block.type == "image":
            images = True
    if texts or images:
        _text(state, line, "\n".join(texts), images, beside=results and not line.origin)


def _text(state: State, line: Line, text: str, images: bool, beside: bool = False) -> None:
    """Classify a user line's text; `beside` if it only accompanies other blocks."""
    timeline = state.timeline
    origin = line.origin.kind if line.origin else None
    typed = not beside and (origin == "human" or line.prompt_source in _TYPED)
    marker = None if typed else marker_of(text)
    if origin == "task-notification" or (marker and marker[0] == roles.SUBAGENT_REPORT):
        state.start_or_join(line, "claude.task_notification")
        state.outputs.notification(timeline, text, heuristic=origin is None)
    elif text.startswith(INTERRUPTION) and not typed:
        stated = bool(line.interrupted_message_id or line.interrupted_by_cancel)
        timeline.add(roles.NOTICE, text, "claude.interrupt", not stated)
        state.follow_response()
        state.stop(line, INTERRUPTED)
    elif line.is_compact_summary or (text.startswith(SUMMARY) and not typed):
        timeline.leave_ended_loop()
        guessed = not line.is_compact_summary
        timeline.add(roles.COMPACTION_SUMMARY, text, "claude.compact_summary", guessed)
    elif line.is_meta:
        _meta(state, line, text, images)
    elif marker:
        _marked(state, line, text, marker)
    elif state.is_inline_subagent(line):
        if line.parent_uuid is not None:  # Its first line repeats the delegation.
            timeline.add(roles.SUBAGENT_ACTIVITY, text, "claude.inline_subagent")
    elif not line.is_sidechain and (
        origin not in (None, "human") or line.prompt_source == "system"
    ):
        state.start_or_join(line, "claude.system_prompt")
        timeline.add(roles.NOTICE, text, "claude.system_prompt")
    elif text or images:
        state.start_or_join(line, "claude.prompt")
        delegated = bool(line.is_sidechain)
        timeline.ask(text, "claude.prompt", images, delegated).heuristic = not (typed or delegated)


def _meta(state: State, line: Line, text: str, images: bool) -> None:
    if text.startswith("Stop hook feedback:"):
        state.send_back()
    elif text.startswith(("<local-command-caveat>", "Caveat: The messages below")):
        state.timeline.leave_ended_loop()
    item = state.timeline.add(roles.NOTICE, text, "claude.meta")
    if line.source_tool_use_id in state.skill_calls:
        item.role, item.variant = roles.INSTRUCTIONS, "skill"
    elif images:
        item.role, item.variant, item.has_images = roles.CONTEXT, "file", True


def _marked(state: State, line: Line, text: str, marker: Marker) -> None:
    if text.startswith("<command-message>"):  # A slash command that prompts the agent.
        state.start_or_join(line, "claude.slash_command")
    elif marker[1] == "internal":
        state.timeline.leave_ended_loop()
    add_injected(state.timeline, marker, text)


def read_attachment(state: State, line: Line, attachment: Attachment) -> str | None:
    """Return its kind if that is unknown."""
    kind = attachment.type
    if kind == "queued_command" and _queued(state, line, attachment):
        return None
    if kind == "goal_status" and attachment.met is False and not attachment.sentinel:
        state.send_back()
    role, category = _ATTACHMENT_ROLES.get(kind, (roles.UNKNOWN, None))
    if text := _attachment_text(attachment, line.rendered):
        state.timeline.add(role, text, "claude.attachment").variant = category
    return f"attachment/{kind}" if role == roles.UNKNOWN else None


def _queued(state: State, line: Line, attachment: Attachment) -> bool:
    """Add it if it is a person's prompt or a notification, and return whether it was."""
    timeline, rule = state.timeline, "claude.queued_command"
    text, images = text_and_images(attachment.prompt)
    origin = attachment.origin.kind if attachment.origin else None
    notifies = "task-notification" in (attachment.command_mode, origin)
    human = attachment.command_mode == "prompt" and origin in (None, "human")
    if not notifies and (not human or attachment.is_meta):
        return False
    if not timeline.running:
        state.open_loop(line, rule)
    if notifies:
        state.outputs.notification(timeline, text, heuristic=False)
    elif not state.queue.deliver(timeline, text):
        timeline.ask(text, rule, images, delegated=bool(line.is_sidechain) and origin is None)
    return True


def _attachment_text(attachment: Attachment, rendered: Any) -> str | None:
    """The attachment's own text, else what the model was shown of it."""
    for value in (*_TEXT_FIELDS(attachment), rendered):
        if value and (text := _text_in(value)):
            return text
    return attachment.type if attachment.type in _NAMED_BY_TYPE else None


def _text_in(value: Any) -> str | None:
    if isinstance(value, dict):
        return string_at(value.get("file"), "content") or string_at(value, "content")
    if isinstance(value, list):
        return text_and_images([string_at(each, "content") or each for each in value])[0]
    return value if isinstance(value, str) else None
