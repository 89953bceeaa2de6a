"""What a person decided about a call, which the runtime writes into the call's result."""

import re

from tracekeep.model.facts import Item
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.claude.lines import INTERRUPTION, Line, ToolResult
from tracekeep.runtimes.timeline import Timeline

_REFUSALS = (
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action right now",
    "Permission for this tool use was denied. The tool use was rejected",
    "The agent proposed a plan that was rejected by the user",
)
_BY_A_PERSON = "user-rejected"
_STOPPED = "this call was stopped while running, not refused"
_FEEDBACK = re.compile(r"[Tt]he user said:\s|provided the following reason for the rejection:")
_AFTERWORD = re.compile(r"\n(?:Note: The user's next message may|<system-reminder>)")
# The runtime's own words, for a person who wants to talk before answering.
_CLARIFYING = ("The user wants to clarify these questions", "The user has indicated they have")
_ANSWERS_SO_FAR = re.compile(r"^ +(?:Answer|User notes): (.+)", re.M).findall
_QUOTED_ANSWERS = re.compile(r'"="([^\n]*?)"(?=, "|\.(?: |$)| user notes:| selected |$)', re.M)


def read_error(timeline: Timeline, line: Line, output: Item) -> None:
    """The runtime marks a call as an error also if a person refused or stopped it."""
    text = output.text or ""
    words, *said = _FEEDBACK.split(text, maxsplit=1) if text.startswith(_REFUSALS) else [""]
    if text.startswith(INTERRUPTION) or _STOPPED in words:
        output.failed = None
    elif line.tool_denial_kind == _BY_A_PERSON or (words and line.tool_denial_kind is None):
        feedback = _AFTERWORD.split(said[0])[0] if said else line.user_feedback
        typed = feedback.strip() if isinstance(feedback, str) else ""
        if typed.startswith(_CLARIFYING):
            typed = "\n".join(_ANSWERS_SO_FAR(typed))
        timeline.refuse(output, typed, "claude.refusal")


def read_answers(timeline: Timeline, line: Line, text: str) -> None:
    """What a person chose or typed when the agent asked them."""
    notes = line.tool_use_result
    if isinstance(notes, ToolResult) and isinstance(notes.answers, dict):
        remarks = notes.annotations if isinstance(notes.annotations, dict) else {}
        said = [notes.response]
        for question in {**notes.answers, **remarks}:
            answer = notes.answers.get(question)
            said += answer if isinstance(answer, list) else [answer]
            said.append(string_at(remarks.get(question), "notes"))
    else:
        said = _QUOTED_ANSWERS.findall(text)
    texts = (each for each in said if each and isinstance(each, str))
    timeline.steer("\n".join(texts), "claude.answer")
