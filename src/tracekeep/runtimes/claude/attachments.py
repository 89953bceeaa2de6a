"""What the runtime attaches to the conversation, including inputs that waited in its queue."""

from operator import attrgetter
from typing import Any

from tracekeep.model import roles
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.claude.inputs import add_agent_message
from tracekeep.runtimes.claude.lines import Attachment, Line
from tracekeep.runtimes.claude.session_facts import read_git_status
from tracekeep.runtimes.claude.speakers import (
    AGENT_ORIGINS,
    ENCLOSURES,
    command_in,
    is_from_agent,
    is_from_program,
)
from tracekeep.runtimes.claude.state import State
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.markers import Marker
from tracekeep.runtimes.reader import add_injected

_MODES = (
    "plan_mode plan_mode_exit plan_mode_reentry auto_mode auto_mode_exit "
    "workflow_keyword_request ultrathink_effort ultra_effort_enter"
)
_ATTACHMENTS: dict[Marker, str] = {
    (roles.NOTICE, None): (
        "task_reminder todo_reminder silent_turn_reminder elapsed_time_reminder date_change "
        "goal_status read_truncation_notice max_turns_reached hook_system_message hook_success "
        "hook_cancelled hook_blocking_error hook_non_blocking_error hook_additional_context "
        "diagnostics companion_intro hook_stopped_continuation hook_error_during_execution "
        "hook_permission_decision hook_deferred_tool async_hook_response critical_system_reminder "
        "compaction_reminder verify_plan_reminder tool_search_usage_reminder thinking_reminder "
        "context_efficiency context_tip agent_mention task_status task_progress "
        "background_task_status memory_update"
    ),
    (roles.STATE, None): (
        "total_tokens_reminder edited_text_file edited_image_file file_history_snapshot todo "
        "token_usage output_token_usage budget_usd attention_budget structured_output "
        f"autocheckpointing {_MODES}"
    ),
    (roles.SUBAGENT_ACTIVITY, None): "teammate_mailbox",
    (roles.CONTEXT, "file"): (
        "file compact_file_reference plan_file_reference opened_file_in_ide selected_lines_in_ide "
        "directory pdf_reference already_read_file mcp_resource"
    ),
    (roles.CONTEXT, "environment"): "environment session_context date",
    (roles.CONTEXT, "memory"): "nested_memory relevant_memories current_session_memory ultramemory",
    (roles.CONTEXT, "internal"): "model queued_command",
    (roles.INSTRUCTIONS, None): (
        "remote_session_change prompt_snapshot output_style team_context proactivity"
    ),
    (roles.INSTRUCTIONS, "permission"): "command_permissions",
    (roles.INSTRUCTIONS, "skill"): "invoked_skills dynamic_skill skill_discovery",
    (roles.INSTRUCTIONS, "tool_catalog"): (
        "skill_listing agent_listing_delta deferred_tools_delta mcp_instructions_delta"
    ),
}
_ATTACHMENT_ROLES = {
    kind: marker for marker, kinds in _ATTACHMENTS.items() for kind in kinds.split()
}
_NAMED_BY_TYPE = frozenset(_MODES.split())
_FIELDS = "text prompt snippet reason message content skills added_lines added_blocks display_path"
_TEXT_FIELDS = attrgetter(*_FIELDS.split(), "filename", "messages", "memories")


def read_attachment(state: State, line: Line, attachment: Attachment) -> str | None:
    """Return its kind if that is unknown."""
    kind = attachment.type
    if kind == "queued_command" and _queued(state, line, attachment):
        return None
    if kind == "goal_status" and attachment.met is False and not attachment.sentinel:
        state.send_back()
    elif kind == "session_context":
        read_git_status(state.timeline, attachment.context)
    role, category = _ATTACHMENT_ROLES.get(kind, (roles.UNKNOWN, None))
    if text := _attachment_text(attachment, line.rendered):
        state.timeline.add(role, text, "claude.attachment").variant = category
    return f"attachment/{kind}" if role == roles.UNKNOWN else None


def _queued(state: State, line: Line, attachment: Attachment) -> bool:
    """Add it if it is a prompt, an agent's message or a notification, and return whether it was."""
    timeline, rule = state.timeline, "claude.queued_command"
    text, images = text_and_images(attachment.prompt)
    origin = attachment.origin.kind if attachment.origin else None
    notifies = "task-notification" in (attachment.command_mode, origin)
    human = attachment.command_mode == "prompt" and origin in (None, "human")
    from_agent = origin in AGENT_ORIGINS or (origin != "human" and is_from_agent(text))
    injected = attachment.is_meta or (origin is None and is_from_program(text))
    if not (notifies or from_agent) and (not human or injected):
        return False
    if not timeline.running:
        state.open_loop(line, rule)
    if notifies:
        state.outputs.notification(timeline, text, heuristic=False)
    elif from_agent:
        add_agent_message(state, line, text, heuristic=origin is None)
    elif not state.queue.deliver(timeline, text):
        enclosures, text = ENCLOSURES.part(text)
        for enclosure in enclosures:
            add_injected(timeline, *enclosure)
        if text or images:
            delegated = bool(line.is_sidechain) and origin is None
            timeline.ask(command_in(text) or text, rule, images, delegated)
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
