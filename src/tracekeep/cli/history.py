"""What the commands on agent history share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from tracekeep import api
from tracekeep.api import Filters, History
from tracekeep.api.filters import filters_of
from tracekeep.cli.options import F, chosen_folder, number_option, together
from tracekeep.errors import InvalidInputError, StoreError
from tracekeep.when import moment


def history(*, masked: bool = False) -> History:
    kept = History(chosen_folder(), masked=masked)
    kept.warn_behind = False  # Commands say it in their own words.
    return click.get_current_context().with_resource(kept)


def checked(check: Callable[[str], object]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """An option's callback, for which a value that `check` refuses is bad usage."""

    def callback(_ctx: click.Context, _option: click.Parameter, value: Any) -> Any:
        try:
            for each in value if isinstance(value, tuple) else [value]:
                if each is not None:
                    check(each)
        except InvalidInputError as error:
            raise click.BadParameter(str(error)) from error
        return value

    return callback


def _check_runtime(name: str) -> None:
    with suppress(StoreError):
        history().sessions(runtime=name, limit=1)


_CHECKS: dict[str, Callable[[str], object]] = {
    "runtime": _check_runtime,
    "since": moment,
    "until": moment,
    "role": lambda name: api.roles_named(name),  # Only `search` has to load it.
}


def filter_option(name: str, kind: type = Filters) -> Callable[[F], F]:
    metavar, about = filters_of(kind)[name]
    options: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
    if name in _CHECKS:
        options["callback"] = checked(_CHECKS[name])
    if name == "role":
        options["multiple"], about = True, f"{about} May be repeated."
    return click.option(f"--{name}", help=about, **options)


def filter_options(kind: type) -> Callable[[F], F]:
    """An option for each of these filters, under the name of the API's keyword argument."""
    return together(*(filter_option(name, kind) for name in filters_of(kind)))


def limit_option(default: int, what: str) -> Callable[[F], F]:
    about = f"At most this many {what}; 0 for all. Default: {default or 'all'}."
    return number_option("-n --limit", "N", about, default=default)
