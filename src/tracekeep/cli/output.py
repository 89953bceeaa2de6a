"""Writing results. Stored text is data: it never gets to drive the terminal."""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TextIO, TypeVar

import click

from tracekeep.cli.table import print_table as print_table
from tracekeep.control_codes import escape_controls as escape_controls

if TYPE_CHECKING:
    from tracekeep.api import FileProblem

T = TypeVar("T")


def print_json(document: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(
        msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(document) + b"\n"
    )


def print_result(result: T, as_json: bool, print_text: Callable[[T], None]) -> None:
    (print_json if as_json else print_text)(result)


def echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    """Print text that may quote a trace or a path, with its control characters spelled out."""
    click.echo(escape_controls(text), err=err, nl=nl)


def notice(message: str) -> None:
    from tracekeep.cli.phrases import for_this_folder

    text = escape_controls(for_this_folder(message))
    click.secho(folded(text, sys.stderr), err=True, fg="yellow")


def folded(text: str, stream: TextIO) -> str:
    """Broken between words to fit a terminal, unless it has something to copy."""
    if not stream.isatty() or any(sign in text for sign in ("\n", "`", "/", "\\")):
        return text
    from shutil import get_terminal_size
    from textwrap import fill

    return fill(text, get_terminal_size().columns, break_on_hyphens=False, break_long_words=False)


def print_failures(failures: Iterable["FileProblem"]) -> None:
    for failure in failures:
        notice(f"Failed: {failure.path}: {failure.problem}")


def fail_if_any(failures: list["FileProblem"]) -> None:
    print_failures(failures)
    if failures:
        raise SystemExit(1)


def print_paged(text: str) -> None:
    """Through the user's pager, if it is longer than the terminal."""
    if sys.stdout.isatty():
        from shutil import get_terminal_size

        if text.count("\n") >= get_terminal_size().lines:
            click.echo_via_pager(text)
            return
    click.echo(text)
