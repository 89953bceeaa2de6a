"""`meta`."""

import sys

import click
import msgspec

from tracekeep.api import Metadata
from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option, number_option
from tracekeep.cli.output import echo, escape_controls, print_json
from tracekeep.errors import InvalidInputError, NotFoundError

_if_version = number_option("--if-version", "N", "Only if it is still at this version.")


@click.group("meta")
@data_option
def meta_command() -> None:
    """Keep your own JSON on a Session.

    It survives rebuilds, and SQL reads it as session_metadata.
    """


@meta_command.command("set")
@click.argument("session")
@click.argument("document", metavar="JSON")
@_if_version
@json_option
@data_option
def set_command(session: str, document: str, if_version: int | None, as_json: bool) -> None:
    """Replace a Session's JSON. With -, it is read from standard input.

    \b
      tracekeep meta set 8a6945b5 '{"ticket": "PAY-12"}'
    """
    if document == "-":
        try:
            document = sys.stdin.buffer.read().decode("utf-8-sig").strip()
        except UnicodeDecodeError as error:
            raise InvalidInputError(f"the metadata is not UTF-8: {error}") from error
    _report(history().set_metadata(session, document, if_version=if_version), "Set", as_json)


@meta_command.command("get")
@click.argument("session")
@json_option
@data_option
def get_command(session: str, as_json: bool) -> None:
    """Print a Session's JSON."""
    stored = history().metadata(session)
    if as_json:
        _report(stored, "", as_json)
    elif stored.metadata is None:
        raise NotFoundError(f"Session {stored.native_id} has no metadata")
    else:
        click.echo(escape_controls(stored.metadata) if sys.stdout.isatty() else stored.metadata)


@meta_command.command("delete")
@click.argument("session")
@_if_version
@json_option
@data_option
def delete_command(session: str, if_version: int | None, as_json: bool) -> None:
    """Remove a Session's JSON."""
    _report(history().set_metadata(session, None, if_version=if_version), "Deleted", as_json)


def _report(stored: Metadata, verb: str, as_json: bool) -> None:
    if as_json:
        document = msgspec.Raw(stored.metadata or "null")
        print_json({**msgspec.structs.asdict(stored), "metadata": document})
    else:
        echo(f"{verb} the metadata of {stored.native_id} (version {stored.version}).")
