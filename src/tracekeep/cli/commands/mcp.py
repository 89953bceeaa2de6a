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
@click.option(
    "--setup",
    "client",
    type=click.Choice(["claude", "codex", "json"]),
    help="Only print the line that adds this installation to a client.",
)
@data_option
def mcp_command(no_sync: bool, skill: bool, client: str | None) -> None:
    """Let an agent search its history, over MCP on stdio.

    The tools only read, and likely credentials are masked. To set it up, run the line that one of
    these prints:

    \b
      tracekeep mcp --setup claude
      tracekeep mcp --setup codex
      tracekeep mcp --setup json     # for another client's settings
    """
    if skill and client:
        raise click.UsageError("choose one of --skill and --setup")
    if client:
        _print_setup(client, no_sync)
        return
    if skill:
        click.echo(files("tracekeep.mcp").joinpath("SKILL.md").read_bytes(), nl=False)
        return
    from tracekeep.mcp.server import serve

    if sys.stdin.isatty():
        notice(f"Waiting for an MCP client. `{phrases.command('mcp --help')}` shows the set-up.")
    serve(chosen_folder(), sync=not no_sync)


def _print_setup(client: str, no_sync: bool) -> None:
    from tracekeep.mcp.clients import setup_text
    from tracekeep.sync.launch import describe_launch

    arguments = ["mcp", "--no-sync"] if no_sync else ["mcp"]
    click.echo(setup_text(client, describe_launch(chosen_folder(), *arguments)))
