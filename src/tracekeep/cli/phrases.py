"""Paths and commands as a terminal shows them."""

import os
import re

from tracekeep.cli.options import given_folder
from tracekeep.figures import count as count
from tracekeep.figures import size as size


def quoted(argument: str) -> str:
    from shlex import quote

    return quote(argument)


def short_path(path: str) -> str:
    home = os.path.join(os.path.expanduser("~"), "")
    return os.path.join("~", path.removeprefix(home)) if path.startswith(home) else path


def command(arguments: str) -> str:
    """A command to suggest, for the same data folder as this one."""
    data = given_folder()
    return f"tracekeep {f'--data {quoted(str(data))} ' if data else ''}{arguments}"


def for_this_folder(message: str) -> str:
    """A message whose suggested commands are for the same data folder as this one."""
    return re.sub("`tracekeep (?!--data )", lambda _: f"`{command('')}", message)


def sync_advice(syncing: bool) -> str:
    return "A sync is at work." if syncing else f"Run `{command('sync')}`."


def not_watching() -> str:
    return (
        "Nothing is capturing in the background, and runtimes delete old history.\n"
        f"To fix that: {command('watch --install')}"
    )
