"""Whose words a user's line holds, where only the way that it starts can tell."""

import re

from tracekeep.model import roles
from tracekeep.runtimes.enclosures import Enclosures
from tracekeep.runtimes.markers import tagged

# What the runtime, editors and other hosts put around a prompt.
ENCLOSURES = Enclosures(
    {
        "<ide_opened_file>": (roles.CONTEXT, None),
        "<ide_selection>": (roles.CONTEXT, None),
        "<ide_diagnostics>": (roles.CONTEXT, None),
        "<uploaded_files>": (roles.CONTEXT, "file"),
        "<context ref=": (roles.CONTEXT, "file"),
        "<browser_instruction>": (roles.INSTRUCTIONS, None),
        "<system_instruction>": (roles.INSTRUCTIONS, None),
        "<system-reminder>": (roles.NOTICE, None),
        "<session-start-hook>": (roles.NOTICE, None),
        "<user-prompt-submit-hook>": (roles.NOTICE, None),
        "<local-command-caveat>": (roles.NOTICE, None),
    }
)
AGENT_ORIGINS = ("peer", "coordinator", "teammate")

is_from_agent = re.compile(
    r"\s*(?:<\\?(?:teammate|cross-session|agent)-message[\s>]"
    r"|(?:Another Claude session|A peer session|The coordinator) sent a message"
    r"(?: while you were working)?:)"
).match
is_from_lead = re.compile(r'\s*<teammate-message teammate_id="team-lead"').match
# A timer, a background job or an outside service woke the agent.
is_from_program = re.compile(
    r"\s*(?:<(?:scheduled-task|bash-notification|agent-notification|tick)[\s>]|<channel source="
    r"|\[SYSTEM NOTIFICATION - NOT USER INPUT\])"
).match
_COMMAND = re.compile(r"\s*<command-(?:message|name)>").match


def command_in(text: str) -> str | None:
    """A slash command or a skill, as it was typed."""
    if not _COMMAND(text):
        return None
    head, _, arguments = text.partition("<command-args>")
    name = tagged(head, "command-name") or tagged(head, "command-message")
    typed = arguments.rsplit("</command-args>", 1)[0].strip()
    return f"/{name.removeprefix('/')} {typed}".rstrip() if name else None
