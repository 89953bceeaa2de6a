"""Options that many commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import click

from tracekeep.errors import InvalidInputError
from tracekeep.folder import data_folder

F = TypeVar("F", bound=Callable[..., Any])


class _Number(click.ParamType):  # type: ignore[type-arg]  # Generic only in later releases.
    """A bounded number. Unlike click's ranges, it puts no `[0<=x<=…]` into help and errors."""

    name = "number"
    _LARGEST = 10**15

    def __init__(self, least: int = 0, *, whole: bool = True) -> None:
        self._least, self._whole = least, whole

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = (click.INT if self._whole else click.FLOAT).convert(value, param, ctx)
        if number > self._LARGEST:
            self.fail(f"{value} is too large.", param, ctx)
        if not number >= self._least:
            self.fail(f"give {self._least} or more, not {value}.", param, ctx)
        return number


def number_option(
    names: str, metavar: str, about: str, *, least: int = 0, whole: bool = True, **more: Any
) -> Callable[[F], F]:
    """`names` are the option's spellings, with spaces between."""
    kind = _Number(least, whole=whole)
    return click.option(*names.split(), type=kind, metavar=metavar, help=about, **more)


def item_option(name: str, about: str) -> Callable[[F], F]:
    """It takes an Item's short id, or its `item_id`."""

    def item_id(text: str) -> int:
        from tracekeep.model.item_refs import item_id_of

        try:
            return item_id_of(text)
        except InvalidInputError as error:
            raise ValueError(error) from error

    return click.option(name, type=item_id, metavar="ITEM", help=about)


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda added, add: add(added), reversed(options), command)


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


def given_folder() -> Path | None:
    """What `--data` says."""
    context = click.get_current_context(silent=True)  # Another thread has none.
    return context.meta.get("data") if context else None


def chosen_folder() -> Path:
    return data_folder(given_folder())
