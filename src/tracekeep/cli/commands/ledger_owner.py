"""`tracekeep ledger owner`: who may use the server."""

import click

from tracekeep.cli.ledger_options import admin_options, chosen_admin, print_value
from tracekeep.cli.options import json_option
from tracekeep.cli.output import print_json, print_table


@click.group("owner")
def owner_command() -> None:
    """Manage the owners of the server's API keys."""


@owner_command.command("add")
@click.argument("name")
@json_option
@admin_options
def add_command(name: str, as_json: bool) -> None:
    """Add an owner, and print its API key. The key cannot be shown again."""
    _, api_key = chosen_admin().owners.add(name)
    if api_key is None:
        raise click.ClickException(
            f"owner {name!r} exists; `tracekeep ledger owner rotate` gives it a new key"
        )
    print_value("api_key", api_key, as_json)


@owner_command.command("rotate")
@click.argument("name")
@json_option
@admin_options
def rotate_command(name: str, as_json: bool) -> None:
    """Replace an owner's API key, and print the new one."""
    print_value("api_key", chosen_admin().owners.rotate_key(name), as_json)


@owner_command.command("list")
@json_option
@admin_options
def list_command(as_json: bool) -> None:
    """List the owners."""
    owners = chosen_admin().owners.all()
    if as_json:
        print_json({"owners": owners})
    else:
        print_table(("name", "id"), [(owner.name, owner.owner_id) for owner in owners])
