"""What the attachments that Claude Code adds to a conversation are."""

from typing import Any

from tracekeep.model import roles
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.claude.lines import Attachment
from tracekeep.runtimes.content import text_and_images
from tracekeep.runtimes.markers import Marker

_MODES = (
    "plan_mode plan_mode_exit plan_mode_reentry auto_mode auto_mode_exit "
    "workflow_keyword_request ultrathink_effort ultra_effort_enter"
)
_TYPES: dict[Marker, str] = {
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
ROLES = {kind: marker for marker, kinds in _TYPES.items() for kind in kinds.split()}
_NAMED_BY_TYPE = frozenset(_MODES.split())


def text_of(attachment: Attachment, rendered: Any) -> str | None:
    """The attachment's own text, else what the model was shown of it."""
    for value in (
        attachment.text,
        attachment.prompt,
        attachment.snippet,
        attachment.reason,
        attachment.message,
        attachment.content,
        attachment.skills,
        attachment.added_lines,
        attachment.added_blocks,
        attachment.display_path,
        attachment.filename,
        rendered,
    ):
        if value and (text := _text(value)):
            return text
    return attachment.type if attachment.type in _NAMED_BY_TYPE else None


def _text(value: Any) -> str | None:
    if isinstance(value, dict):
        return string_at(value.get("file"), "content") or string_at(value, "content")
    if isinstance(value, list):
        return text_and_images([string_at(each, "content") or each for each in value])[0]
    return value if isinstance(value, str) else None
