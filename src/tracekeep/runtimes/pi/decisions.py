"""What a person decided about a call. Pi itself never asks: extensions do, in their own words."""

import re

from tracekeep.model.facts import Item
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.pi.lines import Message
from tracekeep.runtimes.timeline import Timeline

_REFUSAL = re.compile(
    r"(?:(?:Blocked|Denied|Rejected) by (?:the )?user\b"
    r"|(?:The )?user (?:denied|rejected|declined)\b[^:\n]*)(?:: *(.+))?",
    re.I | re.S,
).match
_is_asking_tool = re.compile(r"question(?:naire)?|ask(?:[_-]?user)?(?:[_-]?questions?)?", re.I)
_ANSWER = re.compile(r"User (?:wrote|answered|selected): (.+)", re.S).match


def read_decision(timeline: Timeline, message: Message, output: Item) -> None:
    text = output.text or ""
    if message.is_error:
        refusal = _REFUSAL(text)
        if refusal and output.exit_code is None:  # A command that ran may print anything.
            timeline.refuse(output, refusal[1], "pi.refusal")
    elif _is_asking_tool.fullmatch(message.tool_name or ""):
        quoted = _ANSWER(text)
        timeline.steer(_answers(message.details) or (quoted and quoted[1]), "pi.answer")


def _answers(details: object) -> str:
    if not isinstance(details, dict) or details.get("cancelled"):
        return ""
    answers = details.get("answers")
    each_answer = answers if isinstance(answers, list) else [details]
    said = (string_at(each, "answer") or string_at(each, "label") for each in each_answer)
    return "\n".join(filter(None, said))
