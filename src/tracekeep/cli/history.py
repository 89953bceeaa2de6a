"""What the commands on agent history share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click

from tracekeep.api import History
from tracekeep.cli.options import Number, chosen_folder
from tracekeep.errors import InvalidInputError, StoreError

F = TypeVar("F", bound=Callable[..., Any])


def history() -> History:
    kept = History(chosen_folder())
    kept.warn_behind = False  # Commands say it in their own words.
    return click.get_current_context().with_resource(kept)


def checked(check: Callable[[str], object]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    """An option's callback, for which a value that `check` refuses is bad usage."""

    def callback(_ctx: click.Context, _option: click.Parameter, value: Any) -> Any:
        try:
            for each in value if isinstance(value, tuple) else [value] * (value is not None):
                check(each)
        except InvalidInputError as error:
            raise click.BadParameter(str(error)) from error
        return value

    return callback


def _check_time(when: str) -> None:
    from tracekeep.query.when import moment

    moment(when)


def _check_runtime(name: str) -> None:
    with suppress(StoreError):
        history().sessions(runtime=name, limit=1)


session_option = click.option("--session", metavar="ID", help="One Session, with its subagents.")
model_option = click.option("--model", metavar="NAME", help="All or part of a model's name.")
origin_option = click.option(
    "--origin", metavar="NAME", help="The machine or person that the history came from."
)
file_option = click.option("--file", metavar="PATH", help="Sessions that read or edited this file.")


def filter_options(command: F) -> F:
    """`--runtime`, `--project`, `--since`, `--until` and `--origin`."""
    when: dict[str, Any] = {"metavar": "WHEN", "callback": checked(_check_time)}
    options = [
        click.option(
            "--runtime",
            metavar="NAME",
            callback=checked(_check_runtime),
            help="Such as claude or codex.",
        ),
        click.option(
            "--project", metavar="PATH", help="A folder (. for this one), or part of a path."
        ),
        click.option(
            "--since", help="An age (7d, 12h), today, yesterday, a date or a time.", **when
        ),
        click.option("--until", help="The same. A date or month counts to its end.", **when),
        origin_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def limit_option(default: int, what: str) -> Callable[[F], F]:
    return click.option(
        "-n", "--limit", type=Number(), metavar="N", default=default,
        help=f"At most this many {what}; 0 for all. Default: {default or 'all'}.",
    )  # fmt: skip
