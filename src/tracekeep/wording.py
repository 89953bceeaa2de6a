"""What Sessions, Loops and Items are called, alike in the terminal, MCP, exports and pages."""

from __future__ import annotations

from time import gmtime, localtime, strftime
from typing import TYPE_CHECKING, Any

from tracekeep.figures import cost, count, duration
from tracekeep.model import roles
from tracekeep.model.facts import COMPLETED

if TYPE_CHECKING:
    from tracekeep.query.blame.results import Blame
    from tracekeep.query.reading.outline import Outline
    from tracekeep.query.reading.transcript import Item, Loop, Section, Transcript
    from tracekeep.query.search.hits import Hit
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
    if item.tool_name and item.is_call:
        return item.tool_name
    return role_label(item.role)


def role_label(role: str) -> str:
    return _LABELS.get(role) or role.partition(".")[2].replace("_", " ").capitalize()


def is_prose(item: Item) -> bool:
    return item.is_input or item.role in (
        *roles.CONVERSATION,
        roles.REASONING,
        roles.SUBAGENT_REPORT,
    )


def notes(item: Item, shows_images: bool = False, under: Loop | None = None) -> list[str]:
    """`under` is a Loop whose heading is shown. What that says is not repeated."""
    found = (
        item.failed and "failed",
        item.refused and "refused",
        item.exit_code and f"exit {item.exit_code}",
        item.has_images and not shows_images and "images not shown",
        item.role == roles.REASONING and item.text is None and "withheld",
        item.inherited and not (under and under.inherited) and "inherited",
        not item.active and (under is None or under.active) and "rewound",
    )
    return [note for note in found if note]


def tokens_cut(item: Item) -> str:
    return f"{item.tokens_cut:,} tokens cut" if item.tokens_cut else ""


WEAK_HITS = "These are only weak matches. Try other or rarer words."


def hit_facts(hit: Hit) -> list[str]:
    found = (hit.role, hit.tool_name, hit.failed and "failed", not hit.active and "rewound")
    return [fact for fact in (*found, hit.in_title and "title", hit.match) if fact]


def shortened(text: str, length: int) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def title(session: Session) -> str:
    # A cycle's name is its agent's, which all of that agent's cycles share.
    words = session.short_id if session.is_cycle else session.title
    return shortened(words or f"Session {session.short_id}", _TITLE_LENGTH)


def relation(session: Session) -> str:
    return "subagent" if session.delegated_from else "fork" if session.forked_from else ""


def about(session: Session) -> str:
    """For a line that has the Session's id already."""
    words = shortened(session.title or "", 100)
    return f"{kind}: {words}" if (kind := relation(session)) else words


def work_facts(session: Session) -> dict[str, str]:
    """Its repository, and what it was allowed to do."""
    found = {
        "Project": session.project != session.working_directory and session.project,
        "Branch": session.branch,
        "Commit": session.git_commit,
        "Remote": session.remote,
        "Pull requests": ", ".join(session.pull_requests),
        "Permission mode": session.permission_mode,
    }
    return {name: value for name, value in found.items() if value}


def parents(session: Session) -> dict[str, str]:
    named = {"Forked from": session.forked_from, "Launched by": session.delegated_from}
    return {
        link: f"{parent} (unresolved: not indexed)"
        if parent in session.unresolved_parents
        else parent
        for link, parent in named.items()
        if parent
    }


def facts(transcript: Transcript) -> dict[str, str]:
    session, calls = transcript.session, transcript.model_calls
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    low = sum(call.lower_bound or call.cost_usd is None for call in calls)
    found = {
        "Runtime": session.runtime,
        "Began": utc_time(session.created_at),
        "Model": ", ".join(dict.fromkeys(call.model for call in calls if call.model)),
        "Tokens": calls and tokens(sum(c.input for c in calls), sum(c.output for c in calls)),
        "Cost": calls and cost(sum(costs) if costs else None, low),
        "Folder": session.working_directory,
        **work_facts(session),
        "Session": session.native_id,
        **parents(session),
    }
    return {name: str(value) for name, value in found.items() if value}


def outcome(loop: Loop) -> str:
    if loop.outcome or loop.answered:
        return loop.outcome or "answered"
    return "ended" if loop.ended else "no end seen"


def loop_times(loop: Loop) -> list[str]:
    took = loop.started_at and loop.ended_at and duration(loop.ended_at - loop.started_at)
    return [fact for fact in (utc_time(loop.started_at), took) if fact]


def loop_facts(loop: Loop) -> list[str]:
    counted = loop.input_tokens is not None
    found = (
        loop.model,
        counted and tokens(loop.input_tokens or 0, loop.output_tokens or 0),
        counted and cost(loop.cost_usd, loop.lower_bound),
        loop.inherited and "inherited",
        not loop.active and "rewound",
    )
    return [fact for fact in found if fact]


def loop_warnings(loop: Loop) -> list[str]:
    """All that a heading says within a budget."""
    found = (_unusual(loop.outcome), loop.inherited and "inherited", not loop.active and "rewound")
    return [fact for fact in found if fact]


def _unusual(outcome: str | None) -> str | None:
    return None if outcome == COMPLETED else outcome


def outline_lines(outline: Outline) -> list[str]:
    """Each request's Loop, short id and first words."""
    lines = []
    for each in outline.requests:
        is_steering = each.role == roles.STEERING
        note = "steering" if is_steering else _unusual(each.outcome)
        note = note if each.active else "rewound"
        loop = "-" if each.loop is None else each.loop
        lines.append(f"{loop:>3} {each.ref} {f'({note}) ' if note else ''}{each.text}")
    return lines


def local_time(at: int | None) -> str:
    return "" if at is None else strftime("%Y-%m-%d %H:%M", localtime(at // 1000))


def utc_time(at: int | None) -> str:
    """For pages and exports, whose reader may be anywhere."""
    return "" if at is None else strftime("%Y-%m-%d %H:%M UTC", gmtime(at // 1000))


def tokens(read: int, written: int) -> str:
    return f"{read:,} in, {written:,} out"


def kind_of(item: Item) -> str:
    """Which macro shows it."""
    if item.is_call:
        return "call"
    if item.is_input:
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
        spoken, key=lambda item: (not item.is_input, item.role == roles.REASONING), default=None
    )
    return shortened(first.text or "", 80) if first else "No request"


def traced_share(blame: Blame) -> str:
    # Rounded down, so that 100% means all.
    share = f" ({blame.traced * 100 // blame.lines}%)" if blame.lines else ""
    lines = count(blame.lines, "added line" if blame.commits else "line")
    return f"Traced to agents: {blame.traced:,} of {lines}{share}."
