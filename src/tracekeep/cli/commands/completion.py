"""`completion`, and what a shell is offered for each parameter. No other command loads this."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from functools import partial

import apsw
import click
from click.shell_completion import CompletionItem, get_completion_class

from tracekeep.api import History
from tracekeep.control_codes import escape_controls
from tracekeep.errors import TracekeepError
from tracekeep.figures import last_parts
from tracekeep.model import roles

_VARIABLE = "_TRACEKEEP_COMPLETE"
# Names come from traces, and bash puts them on the command line as they are.
_HARMLESS = re.compile(r"[\w./][\w./@+ -]*").fullmatch
_LONGEST_HELP = 60

# Each value, with a word about it.
Completions = dict[str, str | None]
Completer = Callable[[History, str], Completions]


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion_command(shell: str) -> None:
    """Print a script that makes Tab complete commands and ids.

    Add one line to your shell's start-up file:

    \b
      bash  eval "$(tracekeep completion bash)"
      zsh   eval "$(tracekeep completion zsh)"   # after compinit
      fish  tracekeep completion fish | source
    """
    writer = get_completion_class(shell)
    assert writer is not None
    root = click.get_current_context().find_root().command
    click.echo(writer(root, {}, "tracekeep", _VARIABLE).source())


def _fixed(values: Iterable[str]) -> Completer:
    return lambda _kept, _typed: dict.fromkeys(values)


def _indexed(kind: str) -> Completer:
    return lambda kept, _typed: dict.fromkeys(kept.names(kind))


def _session_ids(kept: History, typed: str) -> Completions:
    return {
        each.short_id if len(typed) <= len(each.short_id) else each.native_id: (
            f"{each.runtime} {each.title or ''}"
        )
        for each in kept.sessions_beginning(typed)
    }


def _projects(kept: History, typed: str) -> Completions:
    paths = kept.names("project")
    if typed.startswith("/"):
        return dict.fromkeys(paths)
    return dict.fromkeys(map(last_parts, paths))


def _named_queries(kept: History, _typed: str) -> Completions:
    return {each.name: each.about for each in kept.named_queries()}


def _relations(_kept: History, _typed: str) -> Completions:
    return {each.name: each.about for each in History.schema().relations}


# By a parameter's name, in whichever command has it, or else by "command parameter".
_COMPLETERS: dict[str, Completer] = {
    **dict.fromkeys(("session", "sessions", "prove subject"), _session_ids),
    **{kind: _indexed(kind) for kind in ("runtime", "origin", "branch", "model", "tool", "agent")},
    "project": _projects,
    "role": _fixed(("conversation", "human", "call", "shell", "output", *roles.ALL)),
    "sql query": _named_queries,
    "schema relations": _relations,
}


def add_completers(command: click.Command) -> None:
    """Choices and paths are completed by click itself."""
    for parameter in command.params:
        name = parameter.name or ""
        if completer := _COMPLETERS.get(name) or _COMPLETERS.get(f"{command.name} {name}"):
            parameter.shell_complete = partial(_complete, completer)  # type: ignore[method-assign]
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        add_completers(subcommand)


def _complete(completer: Completer, ctx: click.Context, typed: str) -> list[CompletionItem]:
    try:
        with History(ctx.meta.get("data")) as kept:
            found = completer(kept, typed)
    except (TracekeepError, apsw.Error, UnicodeError):
        return []  # A message would land in the middle of the line that is being typed.
    for_bash = os.environ.get(_VARIABLE) == "bash_complete"
    return [
        CompletionItem(
            shlex.quote(value) if for_bash and " " in value else value, help=_help(about)
        )
        for value, about in found.items()
        if value.startswith(typed) and _HARMLESS(value)
    ]


def _help(about: str | None) -> str | None:
    """On one line, and without the commas at which fish's script splits it."""
    return about and escape_controls(" ".join(about.replace(",", " ").split())[:_LONGEST_HELP])
