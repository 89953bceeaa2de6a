"""Expanding `~` and wildcards in paths, which Windows' shells leave to the program.

click would do that to every argument, and so change a query with `*`, `%` or `$` in it.
"""

import os
from functools import partial
from typing import Any

import click


def expand_paths(command: click.Command) -> None:
    for parameter in command.params:
        # A KEY is given as text or as a file.
        if isinstance(parameter.type, click.Path | click.File) or parameter.metavar == "KEY":
            parameter.type_cast_value = partial(_cast, parameter)  # type: ignore[method-assign]
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        expand_paths(subcommand)


def _cast(parameter: click.Parameter, ctx: click.Context, value: Any) -> Any:
    if isinstance(value, str):
        value = os.path.expanduser(value)
    elif isinstance(value, list | tuple):
        value = [os.path.expanduser(each) for each in value]
        if parameter.nargs == -1:
            value = [path for pattern in value for path in _matches(pattern)]
    return type(parameter).type_cast_value(parameter, ctx, value)


def _matches(pattern: str) -> list[str]:
    """A pattern that matches nothing stays, so that the error names it."""
    if os.path.lexists(pattern):
        return [pattern]
    from glob import glob

    return sorted(glob(pattern, recursive=True)) or [pattern]
