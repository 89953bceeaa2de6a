"""The operator's `tracekeep ledger` commands: owners, the log's key, erasure and moving."""

import click

import tracekeep.ledger
from tracekeep.cli.ledger_options import URL_VARIABLE, admin_options, chosen_admin, print_value
from tracekeep.cli.options import chosen_folder, data_option, json_option
from tracekeep.cli.output import echo, notice, print_json, print_table
from tracekeep.cli.phrases import count

_url_argument = click.argument("url", envvar=URL_VARIABLE)


@click.command("rotate-key")
@click.option("--prepare", is_flag=True, help="Only add the new key to the key file.")
@click.option("--to", metavar="KEY", help="Switch to the verifier key that --prepare printed.")
@json_option
@admin_options
def rotate_key_command(prepare: bool, to: str | None, as_json: bool) -> None:
    """Replace the log's signing key, and print the new verifier key.

    Earlier proofs still verify with the key that they were made under. Where several hosts sign,
    use --prepare, copy the key file to them all, and then use --to.
    """
    if prepare and to:
        raise click.UsageError("--prepare and --to are two steps: give one")
    admin = chosen_admin()
    print_value("key", admin.prepare_key() if prepare else admin.rotate_key(to), as_json)


@click.command("erase")
@click.argument("records", nargs=-1, metavar="[RECORD_ID]...")
@click.option("--content", multiple=True, metavar="SHA256", help="Erase this content too.")
@click.option("--reason", default="", help="Why. This stays in the log for good.")
@click.option(
    "--rewrite/--no-rewrite",
    default=True,
    help="Rewrite the tables so that no file of theirs keeps the bytes. Writers wait meanwhile.",
)
@json_option
@admin_options
def erase_command(
    records: tuple[str, ...], content: tuple[str, ...], reason: str, rewrite: bool, as_json: bool
) -> None:
    """Erase records' bodies in a ledger that no index follows.

    For a data folder's own ledger use `tracekeep forget`, which clears the index too.
    """
    digests = [digest.lower() for digest in content]
    erased = chosen_admin().erase(records, digests, reason=reason, rewrite=rewrite)
    if as_json:
        return print_json(erased)
    pieces = count(len(erased.content), "payload")
    click.echo(f"Erased {count(len(erased.record_ids), 'record')} and {pieces}.")
    for digest in erased.shared_content:
        notice(f"Content {digest} stays, because other records cite it.")
    for record_id in erased.quoting_records:
        notice(f"Record {record_id} quotes the start of erased content.")
    return None


@click.command("move")
@_url_argument
@json_option
@data_option
def move_command(url: str, as_json: bool) -> None:
    """Move the data folder's ledger to an empty PostgreSQL database.

    Every proof and checkpoint stays valid. The folder uses the database from then on, and its
    ledger.db takes no more writes. If the move is cut short, run it again.
    """
    with tracekeep.ledger.LedgerAdmin(chosen_folder()) as admin:
        _print_attached(admin.move(url), str(admin.key_file), as_json)


@click.command("attach")
@_url_argument
@json_option
@data_option
def attach_command(url: str, as_json: bool) -> None:
    """Make a ledger on PostgreSQL the data folder's own.

    Every command then uses it, and `sync` indexes it. Run it again to change the URL.
    """
    with tracekeep.ledger.LedgerAdmin(chosen_folder()) as admin:
        _print_attached(admin.attach(url), str(admin.key_file), as_json)


def _print_attached(records: int, key_file: str, as_json: bool) -> None:
    if as_json:
        print_json({"records": records, "key_file": key_file})
    else:
        click.echo(f"This data folder's ledger is now on PostgreSQL: {count(records, 'record')}.")
        echo(f"Every host that signs needs the same key file. Here it is {key_file}")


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
