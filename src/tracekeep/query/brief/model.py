"""A brief, and its text."""

from collections.abc import Iterator
from time import gmtime, strftime

from msgspec import Struct

from tracekeep.control_codes import plain
from tracekeep.figures import count
from tracekeep.query.reading.outline import line_within
from tracekeep.query.sessions import Session

TITLES = {
    "goal": "Goal",
    "summary": "Latest compaction summary",
    "corrections": "The person's corrections",
    "requests": "Other requests",
    "files": "Files changed",
    "failures": "What failed",
    "last": "Last state",
}
# These hold whole messages, and the others a line for each entry.
PROSE = ("goal", "summary", "last")
_FACT_TOKENS = 25


class Entry(Struct):
    text: str
    # The short id of the Item that has all of it.
    ref: str | None = None
    # Our own words, such as "Answer" or "3 edits".
    label: str = ""


class Part(Struct):
    # A key of `TITLES`.
    kind: str
    entries: list[Entry]
    # How many more there are.
    left_out: int = 0


class Brief(Struct):
    session: Session
    parts: list[Part]

    def markdown(self) -> str:
        """The text that the budget is for. No line of it begins with a trace's words."""
        lines = list(_heading(self.session))
        for part in self.parts:
            more = f" ({part.left_out:,} more not shown)" if part.left_out else ""
            lines.append(f"\n## {TITLES[part.kind]}{more}")
            lines += (entry_text(part.kind, entry) for entry in part.entries)
        return plain("\n".join(lines))


def entry_text(kind: str, entry: Entry) -> str:
    about = ", ".join(filter(None, [entry.ref, entry.label]))
    if kind in PROSE:
        return "\n".join([f"[{about}]", *(f"> {line}" for line in entry.text.splitlines() if line)])
    return f"- {entry.text} [{about}]" if about else f"- {entry.text}"


def _heading(session: Session) -> Iterator[str]:
    def short(text: str | None) -> str:
        return line_within(text or "", _FACT_TOKENS)

    yield f"# Hand-off from {session.runtime} Session {short(session.short_id)}"
    at = session.last_active_at
    facts = (
        short(session.working_directory),
        session.branch and f"branch {short(session.branch)}",
        count(session.loops, "Loop"),
        at and strftime("last active %Y-%m-%d %H:%M UTC", gmtime(at // 1000)),
        session.pull_requests and short(session.pull_requests[-1]),
    )
    yield f"({', '.join(str(fact) for fact in facts if fact)})"
    yield "This is recorded history: check it against the files before you act on it."
