"""`tracekeep ledger public`."""

import click

from tracekeep.cli.ledger_options import chosen_ledger, ledger_options
from tracekeep.cli.options import json_option
from tracekeep.cli.output import echo, notice, print_json, print_table
from tracekeep.control_codes import one_line


@click.command("public")
@click.argument("agent", required=False)
@click.option("--off", "--undo", is_flag=True, help="Make the agent private again.")
@json_option
@ledger_options
def public_command(agent: str | None, off: bool, as_json: bool) -> None:
    """Let anyone read an agent's Trace on the server.

    That covers all of its records, past and future, apart from those with likely secrets. With no
    AGENT, list the agents that are public.
    """
    if agent is None:
        if off:
            raise click.UsageError("name the AGENT to make private")
        return _list(as_json)
    changed = chosen_ledger().update_agent(agent, public=not off)
    path, name = f"/public/{changed.agent_id}", one_line(changed.name)
    if as_json:
        print_json({"agent": changed, "path": None if off else path})
    elif off:
        echo(f"{name} is private. Copies that others have made stay theirs.")
    else:
        echo(f"{name} is public, at {path} on this ledger's server.")
        notice("Records with likely secrets are withheld, as far as they are detected.")
    return None


def _list(as_json: bool) -> None:
    agents = [agent for agent in chosen_ledger().agents() if agent.public]
    if as_json:
        print_json({"agents": agents})
    elif agents:
        print_table(("name", "path"), [(one.name, f"/public/{one.agent_id}") for one in agents])
    else:
        notice("No agent is public. `tracekeep ledger public AGENT` makes one so.")
