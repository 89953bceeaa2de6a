"""Text that a runtime puts in a user's message, recognised by how it starts."""

import re

from tracekeep.model import roles

Marker = tuple[str, str | None]

# (role, category) -> (opening tags, opening words)
_MARKERS: dict[Marker, tuple[str, tuple[str, ...]]] = {
    (roles.INSTRUCTIONS, "project"): ("", ("# AGENTS.md instructions",)),
    (roles.INSTRUCTIONS, "user"): ("user_instructions", ()),
    (roles.INSTRUCTIONS, "skill"): ("skills_instructions skill", ()),
    (roles.INSTRUCTIONS, "permission"): (
        "permissions",
        ("Approved command prefix saved:", "Network rule saved:"),
    ),
    (roles.INSTRUCTIONS, "collaboration"): (
        "collaboration_mode multi_agent_mode multi_agent_role realtime_conversation "
        "realtime_delegation",
        ("You are an agent in a team of agents", "You are `/root`, the primary agent"),
    ),
    (roles.INSTRUCTIONS, "plugin"): ("plugins_instructions recommended_plugins", ()),
    (roles.INSTRUCTIONS, "tool_catalog"): ("tools", ()),
    (roles.INSTRUCTIONS, None): ("apps_instructions personality_spec app-context", ()),
    (roles.CONTEXT, "environment"): ("environment_context environments_instructions", ()),
    (roles.CONTEXT, "memory"): ("", ("## Memory",)),
    (roles.CONTEXT, "internal"): (
        "codex_internal_context goal_context user_shell_command user_action command-name "
        "command-message command-args local-command-stdout local-command-stderr "
        "local-command-caveat bash-input bash-stdout bash-stderr",
        (),
    ),
    (roles.CONTEXT, None): ("image /image ide_selection ide_opened_file", ()),
    (roles.STATE, None): (
        "context_window context_window_guidance rollout_budget command_sessions",
        (),
    ),
    (roles.NOTICE, None): (
        "turn_aborted model_switch system-reminder user-prompt-submit-hook",
        (
            "Generated images are saved to ",
            "Warning: apply_patch was requested via ",
            "Warning: The maximum number of unified exec processes",
            "Warning: Your account was flagged",
        ),
    ),
    (roles.SUBAGENT_REPORT, None): ("subagent_notification task-notification", ()),
}
_BY_TAG = {tag: marker for marker, (tags, _) in _MARKERS.items() for tag in tags.split()}
_BY_WORDS = {start: marker for marker, (_, words) in _MARKERS.items() for start in words}
_OPENING = re.compile(rf"\s*(?:<([/\w-]+)[\s>]|({'|'.join(map(re.escape, _BY_WORDS))}))").match


def marker_of(text: str) -> Marker | None:
    """The role and category that the text's opening selects. An unknown tag selects none."""
    opening = _OPENING(text)
    if opening is None:
        return None
    return _BY_TAG.get(opening[1]) if opening[1] else _BY_WORDS[opening[2]]


def tagged(text: str, tag: str) -> str | None:
    """What stands between the first `<tag>` and its end."""
    start = text.find(f"<{tag}>")
    end = text.find(f"</{tag}>", start)
    return text[start + len(tag) + 2 : end].strip() if 0 <= start < end else None
