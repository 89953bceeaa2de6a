"""What a person typed, out of the wrappers in which editors, apps and other agents send input."""

import html
import re
from typing import Any, NamedTuple

from tracekeep.runtimes.base import listed
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.content import unquoted
from tracekeep.runtimes.markers import tagged

PERSON, AGENT, RUNTIME = "person", "agent", "runtime"

_REQUEST_HEADINGS = re.compile(r"^## My request( for Codex)?:[ \t]*", re.M).finditer
# "My request:" alone is too common to be a wrapper's, unless the text opens like one.
_WRAPPER_OPENINGS = (
    "# Applications mentioned",
    "# Browser comments",
    "# Chrome tabs",
    "# Context from my IDE setup",
    "# Diff comments",
    "# Files mentioned by the user",
    "# Files pasted by the user",
    "# In app browser",
    "# Response annotations",
    "# Review findings",
    "# Selected text",
    "## My request",
    "## Referenced chats",
    "<in-app-browser-context",
)
_REPLY = "send_user_message_question_reply"
_FROM_AGENT = ("<codex_delegation>",)
_FROM_RUNTIME = ("<heartbeat>", "<hook_prompt", "<goal_context>", "<codex_internal_context")


class Input(NamedTuple):
    text: str
    speaker: str = PERSON
    # What the editor or app put before the person's words.
    context: str | None = None


def unwrap(written: str) -> Input:
    text = written.lstrip()
    if not text.startswith(("#", "<")):
        return Input(written)
    if text.startswith(_FROM_RUNTIME):
        return Input(written, RUNTIME)
    if text.startswith(_FROM_AGENT):
        return Input(html.unescape(tagged(text, "input") or "") or written, AGENT)
    if text.startswith(f"<{_REPLY}>"):
        replies = unquoted(tagged(text, _REPLY))
        answers = [string_at(r, "answer") for r in replies] if isinstance(replies, list) else []
        return Input("\n".join(filter(None, answers)) or written)
    # The last heading counts, since a selection before it may quote one.
    for heading in [*_REQUEST_HEADINGS(text)][-1:]:
        typed = text[heading.end() :].strip()
        if typed and (heading[1] or text.startswith(_WRAPPER_OPENINGS)):
            return Input(typed, context=text[: heading.start()].strip() or None)
    return Input(written)


def answers_in(output: Any) -> str:
    """What a person chose or typed, from the output of `request_user_input`."""
    result = unquoted(output)
    questions = result.get("answers") if isinstance(result, dict) else None
    return "\n".join(
        answer.removeprefix("user_note: ")
        for question in (questions.values() if isinstance(questions, dict) else ())
        for answer in listed(question, "answers")
        if isinstance(answer, str)
    )
