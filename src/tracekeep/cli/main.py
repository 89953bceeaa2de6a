"""The `tracekeep` command. A subcommand's module is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from tracekeep.cli.options import data_option
from tracekeep.cli.output import inert
from tracekeep.errors import TracekeepError

# Help section -> command -> the module of this package that defines `<command>_command`.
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
    },
    "Ask": {
        "sessions": "sessions",
        "show": "show",
        "search": "search",
        "usage": "usage",
        "stats": "stats",
        "sql": "sql",
        "schema": "sql",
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
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        module = import_module(f"tracekeep.cli.{MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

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
            raise click.ClickException(inert(str(error))) from error


@click.group("tracekeep", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tracekeep")
@data_option
def main() -> None:
    """Find, keep and prove what AI agents did."""
