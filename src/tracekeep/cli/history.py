"""What the commands on agent history share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from tracekeep.api import History
from tracekeep.cli.options import chosen_folder
from tracekeep.errors import InvalidInputError

F = TypeVar("F", bound=Callable[..., Any])


def history() -> History:
    return click.get_current_context().with_resource(History(chosen_folder()))


def checked_time(_ctx: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    from tracekeep.query.when import moment

    try:
        if value is not None:
            moment(value)
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from error
    return value


def _checked_runtime(
    _ctx: click.Context, _option: click.Parameter, value: str | None
) -> str | None:
    from tracekeep.runtimes.registry import runtimes

    name = value and value.lower()
    if name is not None and name not in runtimes():
        raise click.BadParameter(f"{value!r} is not one of {', '.join(runtimes())}")
    return name


def filter_options(command: F) -> F:
    """`--runtime`, `--project`, `--since` and `--until`."""
    when: dict[str, Any] = {"metavar": "WHEN", "callback": checked_time}
    options = [
        click.option(
            "--runtime", metavar="NAME", callback=_checked_runtime, help="Such as claude."
        ),
        click.option(
            "--project", metavar="PATH", help="A folder (. for this one), or part of a path."
        ),
        click.option(
            "--since", help="An age (7d, 12h), today, yesterday, a date or a time.", **when
        ),
        click.option("--until", help="The same. A date includes that day.", **when),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def limit_option(default: int, what: str) -> Callable[[F], F]:
    return click.option(
        "-n", "--limit", type=click.IntRange(0, 2**62), metavar="N", default=default,
        help=f"At most this many {what}; 0 for all. Default: {default}.",
    )  # fmt: skip
