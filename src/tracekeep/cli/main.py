"""The `tracekeep` command. A subcommand's module is imported only when it runs."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from tracekeep.cli.options import data_option
from tracekeep.cli.paths import expand_paths
from tracekeep.control_codes import escape_controls
from tracekeep.errors import TracekeepError

# Help section -> command -> the module in `commands` that defines `<command>_command`.
SECTIONS: dict[str, dict[str, str]] = {
    "Capture": {
        "sync": "sync",
        "watch": "watch",
        "status": "status",
        "rebuild": "sync",
        "restore": "restore",
        "forget": "forget",
        "backup": "backup",
        "import": "backup",
        "batch": "batch",
    },
    "Ask": {
        "sessions": "sessions",
        "show": "show",
        "search": "search",
        "usage": "usage",
        "stats": "stats",
        "sql": "sql",
        "schema": "schema",
        "record": "record",
        "meta": "meta",
        "secrets": "secrets",
    },
    "Share": {"export": "export", "serve": "serve", "mcp": "mcp", "publish": "publish"},
    "Prove": {
        "audit": "audit",
        "prove": "prove",
        "verify": "verify",
        "anchor": "anchor",
        "score": "score",
        "ledger": "ledger",
    },
    "Set up": {"completion": "completion"},
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}
# What other tools call a command.
_SYNONYMS = {
    "sessions": ("list", "ls", "log"),
    "search": ("find", "grep"),
    "usage": ("cost",),
    "show": ("view", "cat"),
    "sql": ("query",),
    "sync": ("init", "index"),
    "serve": ("web", "ui"),
    "forget": ("delete", "rm"),
    "--version": ("version",),
}


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        _accept_any_text()
        return super().main(*arguments, **options, windows_expand_args=False)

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
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [
                (name, found.get_short_help_str(66)) for name, found in commands.items() if found
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TracekeepError as error:
            from tracekeep.cli.phrases import for_this_folder

            raise click.ClickException(escape_controls(for_this_folder(str(error)))) from error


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
