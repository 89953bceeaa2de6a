"""`record`."""

import sys

import click
import msgspec

from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import inert, print_json


@click.command("record")
@click.argument("record_id", metavar="ID", type=lambda text: int(text.removeprefix("#")))
@json_option
@data_option
def record_command(record_id: int, as_json: bool) -> None:
    """Print a Record's raw bytes, checked against its fingerprint.

    A pipe or file gets exactly the bytes and a newline.
    """
    record = history().record(record_id)
    if as_json:
        facts = msgspec.structs.asdict(record)
        try:
            facts["content"] = record.content.decode()
        except UnicodeDecodeError:
            facts["content_base64"] = facts.pop("content")
        print_json({**facts, "verified": True})
    elif sys.stdout.isatty():
        click.secho(inert(f"{record.locator}:{record.position + 1}"), dim=True)
        click.secho(f"SHA-256 {record.fingerprint}, verified", dim=True)
        click.echo(inert(record.content.decode(errors="replace")))
    else:
        click.echo(record.content)
