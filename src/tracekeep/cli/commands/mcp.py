"""`mcp`."""

import sys
from importlib.resources import files

import click

from tracekeep.cli import phrases
from tracekeep.cli.options import chosen_folder, data_option
from tracekeep.cli.output import notice

# Claude Code's --env takes every word that follows it, so the server's name comes before it.
_ADD = {
    "claude": ["claude", "mcp", "add", "--scope", "user", "tracekeep"],
    "codex": ["codex", "mcp", "add", "tracekeep"],
}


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
        click.echo(_setup_text(client, ["mcp", "--no-sync"] if no_sync else ["mcp"]))
        return
    if skill:
        click.echo(files("tracekeep.mcp").joinpath("SKILL.md").read_bytes(), nl=False)
        return
    from tracekeep.mcp.server import serve

    if sys.stdin.isatty():
        notice(f"Waiting for an MCP client. `{phrases.command('mcp --help')}` shows the set-up.")
    serve(chosen_folder(), sync=not no_sync)


def _setup_text(client: str, mcp_arguments: list[str]) -> str:
    """A command line for the user's shell or, for `json`, the entry that other clients read."""
    import json
    import shlex
    from subprocess import list2cmdline

    from tracekeep.sync.launch import describe_launch

    launch = describe_launch(chosen_folder(), *mcp_arguments)
    if client == "json":
        program, *arguments = launch.command
        server = {"command": program, "args": arguments, "env": launch.variables}
        return json.dumps({"mcpServers": {"tracekeep": server}}, indent=2)
    words = list(_ADD[client])
    for name, value in launch.variables.items():
        words += ["--env", f"{name}={value}"]
    join = list2cmdline if sys.platform == "win32" else shlex.join
    return join([*words, "--", *launch.command])
