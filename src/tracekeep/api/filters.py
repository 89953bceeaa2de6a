"""The filters of every question. Options, URL parameters and MCP schemas derive from these.

A filter that is None is not applied. `query/scope.py` and the questions turn them into SQL.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypedDict

from tracekeep.when import When


class About(NamedTuple):
    # What help calls the value. A flag has none.
    metavar: str | None
    help: str


_Text = str | None
_Tool = Annotated[_Text, About("NAME", "With calls to this tool.")]
_Failed = Annotated[bool, About(None, "Calls that failed, and their output.")]


class Filters(TypedDict, total=False):
    """Which Sessions a question is about, and which time. Every question takes these."""

    runtime: Annotated[_Text, About("NAME", "Such as claude or codex.")]
    project: Annotated[_Text, About("NAME", "A project's name, or a folder (. for this one).")]
    branch: Annotated[_Text, About("NAME", "Sessions that were on this git branch.")]
    since: Annotated[When | None, About("WHEN", "An age (7d), today, monday, last week or a date.")]
    until: Annotated[When | None, About("WHEN", "The same. A date or month counts to its end.")]
    origin: Annotated[_Text, About("NAME", "The machine or person that it came from.")]
    session: Annotated[_Text, About("ID", "One Session, with its subagents.")]
    file: Annotated[_Text, About("PATH", "Sessions that read or edited this file.")]


class ListFilters(Filters, total=False):
    tool: _Tool
    program: Annotated[_Text, About("NAME", "With commands that ran this program.")]
    edited: Annotated[_Text, About("PATH", "With edits to this file, by its whole path.")]


class CallFilters(ListFilters, total=False):
    failed: _Failed


class UsageFilters(Filters, total=False):
    model: Annotated[_Text, About("NAME", "All or part of a model's name.")]


class SearchFilters(UsageFilters, total=False):
    role: Annotated[
        str | Sequence[str] | None, About("ROLE", "conversation, human, shell, output or any role.")
    ]
    tool: _Tool
    failed: _Failed


def filters_of(kind: type) -> dict[str, About]:
    return {name: hint.__metadata__[0] for name, hint in kind.__annotations__.items()}
