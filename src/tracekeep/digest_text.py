"""A digest as lines of text, for a terminal or as Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

from tracekeep.control_codes import markdown_text
from tracekeep.figures import cost, count, duration
from tracekeep.model.places import slashed
from tracekeep.wording import local_time, shortened

if TYPE_CHECKING:
    from tracekeep.query.digest.report import Digest, Totals, Work

# The depths of a digest's lines.
TITLE, PROJECT, DAY, SESSION, DETAIL = range(5)
_MOST_FILES = 12
_MARKDOWN = ("# {}", "\n## {}", "\n### {}\n", "- {}", "  - {}")


def lines(digest: Digest) -> Iterator[tuple[int, str]]:
    """Each with its depth. They hold a trace's text as it is, so whoever shows them escapes it."""
    edges = {"from": digest.since, "to": digest.until}
    period = [f"{word} {local_time(at)}" for word, at in edges.items() if at is not None]
    yield TITLE, f"{' '.join(['Digest', *period])}: {_summary(digest.total)}"
    for project in digest.projects:
        yield PROJECT, f"{project.project or 'No project'}: {_summary(project.total)}"
        for day in project.days:
            name = f"{date.fromisoformat(day.day):%a} {day.day}" if day.day else "No date"
            yield DAY, f"{name}: {_summary(day.total)}"
            for work in day.sessions:
                title = shortened(work.title or "Untitled", 100)
                yield SESSION, f"{title} ({work.runtime} {work.short_id})"
                yield from ((DETAIL, line) for line in _details(work) if line)


def markdown(digest: Digest) -> str:
    return "\n".join(_MARKDOWN[depth].format(_escaped(text)) for depth, text in lines(digest))


def _escaped(text: str) -> str:
    """A line may begin with a user's words, which must not open a heading or a list."""
    return re.sub(r"^(\d*)([#+=.)-])", r"\1\\\2", markdown_text(text))


def _summary(total: Totals) -> str:
    counted = {
        "Session": total.sessions,
        "decision cycle": total.cycles,
        "file": total.files,
        "commit": total.commits,
    }
    facts = [count(number, noun) for noun, number in counted.items() if number]
    if total.unfinished:
        facts.append(f"{total.unfinished:,} unfinished")
    return ", ".join([*facts, *_effort(total)]) or "nothing"


def _effort(total: Totals) -> Iterator[str]:
    if total.active_ms:
        yield f"{duration(total.active_ms)} active"
    if total.cost_usd is not None or total.unpriced_calls:
        yield cost(total.cost_usd, total.unpriced_calls + total.lower_bound_calls)


def _details(work: Work) -> Iterator[str]:
    outcomes = [f"{count(number, 'Loop')} {name}" for name, number in work.outcomes.items()]
    yield ", ".join([*outcomes, *_effort(work.total), *[f"on {work.branch}"] * bool(work.branch)])
    if work.answer:
        yield f"Answer: {shortened(work.answer, 160)}"
    if work.files:
        folder = f"{slashed(work.working_directory)}/" if work.working_directory else ""
        names = [path.removeprefix(folder) for path in work.files[:_MOST_FILES]]
        rest = len(work.files) - len(names)
        yield f"Changed: {', '.join(names)}{f' and {rest:,} more' if rest else ''}"
    for commit in work.commits:
        yield " ".join(
            filter(None, ("Commit:", commit.hash, commit.subject or "(no message seen)"))
        )
    if left := work.unfinished:
        yield f"Unfinished ({left.reason}): {shortened(left.request or f'Loop {left.loop}', 160)}"
        yield from (f"To do: {step}" for step in left.steps)
