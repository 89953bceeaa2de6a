"""Options that many commands share."""

from pathlib import Path

import click

from tracekeep.folder import data_folder


def _remember_data(ctx: click.Context, _option: click.Parameter, value: Path | None) -> None:
    if value is not None:
        ctx.meta["data"] = value


# Accepted before or after the subcommand; a command reads it with `chosen_folder()`.
data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    expose_value=False,
    callback=_remember_data,
    help="The data folder. Default: $TRACEKEEP_DATA, else your user data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def chosen_folder() -> Path:
    return data_folder(click.get_current_context().meta.get("data"))
