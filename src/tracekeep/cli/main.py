"""The `tracekeep` command. A subcommand's module is imported only when it runs."""

import os
import sys
from functools import partial
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from tracekeep.cli.options import data_option
from tracekeep.control_codes import escape_controls
from tracekeep.errors import TracekeepError

SECTIONS = {
    "Capture": "sync watch status rebuild restore forget backup import batch",
    "Ask": (
        "sessions show resume changes search digest blame "
        "usage stats sql schema record meta secrets"
    ),
    "Share": "export serve mcp publish",
    "Prove": "audit prove verify anchor score ledger",
    "Set up": "semantic completion",
}
# A command -> the module in `commands` that defines `<command>_command`. Most have their own.
MODULES = {name: name for names in SECTIONS.values() for name in names.split()}
MODULES |= {"rebuild": "sync", "import": "backup", "restore": "backup", "schema": "sql"}
# What other tools call a command.
_SYNONYMS = {
    "sessions": ("list", "ls", "log"),
    "search": ("find", "grep"),
    "usage": ("cost",),
    "show": ("view", "cat"),
    "resume": ("continue",),
    "sql": ("query",),
    "sync": ("init", "index"),
    "serve": ("web", "ui"),
    "forget": ("delete", "rm"),
    "--version": ("version",),
}


class Program(click.Group):
    """A top-level command, which reports an expected failure as a message."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        _accept_any_text()
        return super().main(*arguments, **options, windows_expand_args=False)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TracekeepError as error:
            from tracekeep.cli.phrases import for_this_folder

            raise click.ClickException(escape_controls(for_this_folder(str(error)))) from error


class _Commands(Program):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        module = import_module(f"tracekeep.cli.commands.{MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        expand_paths(command)
        if ctx.resilient_parsing:  # A shell is asking what could come next.
            from tracekeep.cli.commands.completion import add_completers

            add_completers(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help":
            args = [*args[1:], "--help"]
        if not (args[0] in MODULES or args[0].startswith("-") or ctx.resilient_parsing):
            ctx.fail(f"No such command {args[0]!r}.{_suggestion(args[0].lower())}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            found = {name: self.get_command(ctx, name) for name in names.split()}
            rows = [(name, each.get_short_help_str(66)) for name, each in found.items() if each]
            with formatter.section(title):
                formatter.write_dl(rows)


def _accept_any_text() -> None:
    """A pipe or file gets UTF-8, which loses nothing. A terminal gets what it can show."""
    for stream in (sys.stdout, sys.stderr):
        if not isinstance(stream, TextIOWrapper):  # It is closed, or an embedding program's.
            continue
        if stream.isatty():
            stream.reconfigure(errors="replace")
        else:
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _suggestion(typed: str) -> str:
    from difflib import get_close_matches

    meant = [name for name, others in _SYNONYMS.items() if typed in others]
    meant = meant or get_close_matches(typed, MODULES, 1)
    return f" Did you mean {meant[0]!r}?" if meant else ""


def _refuse_early_json(ctx: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        ctx.fail("--json goes after the command, as in `tracekeep sessions --json`")


@click.group("tracekeep", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tracekeep")
@click.option("--json", is_flag=True, hidden=True, expose_value=False, callback=_refuse_early_json)
@data_option
def main() -> None:
    """Find, keep and prove what AI agents did.

    Begin with `tracekeep sync`, which finds your coding agents' history by itself. Then try
    `sessions`, `search WORDS` or `serve --open`.
    """


def expand_paths(command: click.Command) -> None:
    """Expand `~` and wildcards in paths, which Windows' shells leave to the program.

    click would do that to every argument, and so change a query with `*`, `%` or `$` in it.
    """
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
