"""`record`."""

import os
import sys
from pathlib import Path

import click
import msgspec

from tracekeep.cli.history import history
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import echo, escape_controls, print_json
from tracekeep.model.ids import record_name


@click.command("record")
@click.argument("record_id", metavar="ID")
@click.option(
    "--images",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write its images into this folder, and print their paths.",
)
@json_option
@data_option
def record_command(record_id: str, images: Path | None, as_json: bool) -> None:
    """Print a Record's raw bytes, checked against its fingerprint.

    ID is a #number that another command printed. Leave out the #, at which a shell begins a
    comment. A pipe or file gets exactly the bytes and a newline.
    """
    if images is not None:
        paths = _save_images(record_id, images)
        if as_json:
            print_json({"images": paths})
        else:
            echo("\n".join(paths))
        return
    record = history().record(record_id)
    if as_json:
        facts = msgspec.structs.asdict(record)
        try:
            facts["content"] = record.content.decode()
        except UnicodeDecodeError:
            facts["content_base64"] = facts.pop("content")
        print_json({**facts, "verified": True})
    elif sys.stdout.isatty():
        click.secho(escape_controls(f"{record.locator}:{record.position + 1}"), dim=True)
        click.secho(f"SHA-256 {record.fingerprint}, verified", dim=True)
        echo(record.content.decode(errors="replace"))
    else:
        click.echo(record.content)


def _save_images(name: str, folder: Path) -> list[str]:
    record_id = record_name(name)
    found, paths = history().images(record_id), []
    if not found:
        raise click.ClickException(f"Record {record_id} holds no PNG, JPEG, GIF or WebP image")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(found, 1):
            path = folder / f"record-{record_id}-{number}.{image.kind}"
            if not (path.is_file() and path.read_bytes() == image.data):
                with open(path, "xb", opener=lambda name, how: os.open(name, how, 0o600)) as file:
                    file.write(image.data)
            paths.append(str(path))
    except OSError as error:
        raise click.ClickException(
            escape_controls(f"{error.filename}: {error.strerror}")
        ) from error
    return paths
