"""`mcp`."""

import sys
from importlib.resources import files

import click

from tracekeep.cli import phrases
from tracekeep.cli.options import chosen_folder, data_option
from tracekeep.cli.output import notice


@click.command("mcp")
@click.option("--no-sync", is_flag=True, help="Serve the index as it is, and capture nothing.")
@click.option("--skill", is_flag=True, help="Only print a SKILL.md that teaches the tools.")
@data_option
def mcp_command(no_sync: bool, skill: bool) -> None:
    """Let an agent search its history, over MCP on stdio.

    The tools only read, and likely credentials are masked. To set it up:

    \b
      claude mcp add --scope user tracekeep -- tracekeep mcp
      codex mcp add tracekeep -- tracekeep mcp
    """
    if skill:
        click.echo(files("tracekeep.mcp").joinpath("SKILL.md").read_bytes(), nl=False)
        return
    from tracekeep.mcp.server import serve

    if sys.stdin.isatty():
        notice(f"Waiting for an MCP client. `{phrases.command('mcp --help')}` shows the set-up.")
    serve(chosen_folder(), sync=not no_sync)
