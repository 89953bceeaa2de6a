"""What a page calls things. Times are in UTC, since the reader may be anywhere."""

from time import gmtime, strftime
from typing import Any

from tracekeep.figures import cost as cost
from tracekeep.figures import duration
from tracekeep.model import roles
from tracekeep.query.reading.runs import Run, cost_of, is_call, is_input
from tracekeep.query.reading.transcript import Item, Loop, Section
from tracekeep.query.sessions import Session

# Longer text is shown as it is: parsing it as Markdown would take too long.
LONGEST_PROSE = 100_000
_TITLE_LENGTH = 90
_SUBJECTS = ("file_path", "path", "filePath", "description", "pattern", "query", "url")
_LABELS = {
    roles.REQUEST: "User",
    roles.STEERING: "User, steering",
    roles.COMMENTARY: "Agent",
    roles.FINAL_ANSWER: "Answer",
    roles.DELEGATION: "Task",
    roles.TOOL_CALL: "Call",
    roles.SHELL_CALL: "Shell",
    roles.SUBAGENT_ACTIVITY: "Subagent",
    roles.SUBAGENT_REPORT: "Subagent's report",
    roles.UNKNOWN: "Runtime",
}


def label(item: Item) -> str:
    if item.tool_name and is_call(item):
        return item.tool_name
    return role_label(item.role)


def role_label(role: str) -> str:
    return _LABELS.get(role) or role.partition(".")[2].replace("_", " ").capitalize()


def is_prose(item: Item) -> bool:
    return is_input(item) or item.role in (
        *roles.CONVERSATION,
        roles.REASONING,
        roles.SUBAGENT_REPORT,
    )


def notes(item: Item, shows_images: bool = False) -> list[str]:
    found = (
        item.failed and "failed",
        item.exit_code and f"exit {item.exit_code}",
        item.has_images and not shows_images and "images not shown",
        item.role == roles.REASONING and item.text is None and "withheld",
        item.inherited and "inherited",
        not item.active and "rewound",
    )
    return [note for note in found if note]


def shortened(text: str, length: int) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def title(session: Session) -> str:
    if session.runtime == "ledger":  # Its name is its agent's, which all the cycles share.
        return shortened(session.short_id, _TITLE_LENGTH)
    return shortened(
        session.name or session.opening or f"Session {session.short_id}", _TITLE_LENGTH
    )


def facts(run: Run) -> dict[str, str]:
    session, calls = run.session, run.model_calls
    found = {
        "Runtime": session.runtime,
        "Began": time(session.created_at),
        "Model": ", ".join(dict.fromkeys(call.model for call in calls if call.model)),
        "Tokens": calls and tokens(sum(c.input for c in calls), sum(c.output for c in calls)),
        "Cost": calls and cost(cost_of(calls)),
        "Folder": session.working_directory,
        "Session": session.native_id,
        "Forked from": session.forked_from,
        "Launched by": session.delegated_from,
    }
    return {name: str(value) for name, value in found.items() if value}


def outcome(loop: Loop) -> str:
    return loop.outcome or ("ended" if loop.ended else "no end seen")


def loop_facts(loop: Loop) -> list[str]:
    counted = loop.input_tokens is not None
    found = (
        time(loop.started_at),
        loop.started_at and loop.ended_at and duration(loop.ended_at - loop.started_at),
        loop.model,
        counted and tokens(loop.input_tokens or 0, loop.output_tokens or 0),
        counted and cost(loop.cost_usd),
        loop.inherited and "inherited",
        not loop.active and "rewound",
    )
    return [fact for fact in found if fact]


def time(at: int | None) -> str:
    return "" if at is None else strftime("%Y-%m-%d %H:%M UTC", gmtime(at // 1000))


def tokens(read: int, written: int) -> str:
    return f"{read:,} in, {written:,} out"


def kind_of(item: Item) -> str:
    """Which macro shows it."""
    if is_call(item):
        return "call"
    if is_input(item):
        return "input"
    return {roles.COMMENTARY: "commentary", roles.FINAL_ANSWER: "answer"}.get(item.role, "aside")


def gist(item: Item, arguments: Any = None) -> str:
    """The line that stands for a folded Item."""
    named = arguments if isinstance(arguments, dict) and item.role != roles.SHELL_CALL else {}
    subjects = (named[name] for name in _SUBJECTS if isinstance(named.get(name), str))
    return shortened(next(subjects, (item.text or "").removeprefix("*** Begin Patch")), 160)


def opening(section: Section) -> str:
    """Its request or, if something else started it, the agent's first words."""
    spoken = (item for item in section.items if item.text and is_prose(item))
    first = min(
        spoken, key=lambda item: (not is_input(item), item.role == roles.REASONING), default=None
    )
    return shortened(first.text or "", 80) if first else "No request"
