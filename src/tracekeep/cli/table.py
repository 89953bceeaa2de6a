"""Rows as columns. On a terminal they are fitted to its width."""

import re
import sys
from collections.abc import Container, Iterable, Sequence

import click

from tracekeep.control_codes import escape_controls

_NARROWEST = 10
_TIME = r"\d{4}-\d\d-\d\d[ \d:]{0,9}"
_WIDEST_PADDING = 60
_ROOMY = 110


def terminal_width() -> int | None:
    """None if the output is no terminal."""
    if not sys.stdout.isatty():
        return None
    from shutil import get_terminal_size

    return get_terminal_size().columns


def is_narrow() -> bool:
    """Whether a table should do without its lesser columns."""
    return (terminal_width() or _ROOMY) < _ROOMY


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Container[int] = (),
    paths: Container[int] = (),
) -> bool:
    """Return whether anything was cut. Times and `right` never are; `paths` keep their ends."""
    lines = [[_cell(value) for value in row] for row in (headers, *rows)]
    columns = range(len(headers))
    needed = [max(_width(line[column]) for line in lines) for column in columns]
    for column in filter(right.__contains__, columns):
        for line in lines:
            line[column] = line[column].rjust(needed[column])
    room = terminal_width()
    if room is None:
        _print_columns(lines, [min(width, _WIDEST_PADDING) for width in needed])
        return False
    texts = [n for n in columns if n not in right and not re.fullmatch(_TIME, lines[-1][n])]
    widths = _narrowed(needed, room, texts)
    if widths is None:
        return _print_blocks(lines, room)
    _print_columns(
        [[cut(line[n], widths[n], keep_end=n in paths) for n in columns] for line in lines], widths
    )
    return widths != needed


def cut(text: str, width: int, *, keep_end: bool = False) -> str:
    if _width(text) <= width:
        return text
    if keep_end:
        return cut(text[::-1], width)[::-1]
    text = text[: width - 1]
    while text and _width(text) >= width:
        text = text[:-1]
    return text + "…"


def _narrowed(needed: list[int], room: int, texts: list[int]) -> list[int] | None:
    """The widest of the `texts` gives way first. None if that is not enough."""
    widths = [min(width, room) for width in needed]
    while sum(widths) + 2 * (len(widths) - 1) > room:
        widest = max(texts, key=widths.__getitem__, default=None)
        if widest is None or widths[widest] <= _NARROWEST:
            return None
        widths[widest] -= 1
    return widths


def _print_columns(lines: list[list[str]], widths: list[int]) -> None:
    text = ["  ".join(map(_pad, line, widths)).rstrip() for line in lines]
    click.echo("\n".join([click.style(text[0], bold=True), *text[1:]]))


def _print_blocks(lines: list[list[str]], room: int) -> bool:
    """Too many columns to stand side by side: a block for each row, with a line for each value."""
    names = [cut(name.strip(), room // 2) for name in lines[0]]
    indent = max(map(_width, names)) + 2
    labels = [click.style(_pad(name, indent), bold=True) for name in names]
    rows = [[value.strip() for value in line] for line in lines[1:]] or [[""] * len(names)]
    blocks = (
        "\n".join(
            label + cut(value, room - indent) for label, value in zip(labels, row, strict=True)
        )
        for row in rows
    )
    click.echo("\n\n".join(blocks))
    return any(_width(value) > room - indent for row in rows for value in row)


def _cell(value: object) -> str:
    return (
        "" if value is None else escape_controls(str(value)).replace("\n", "\\n").replace("\t", " ")
    )


def _width(text: str) -> int:
    if text.isascii() or not text.strip("█▏▎▍▌▋▊▉"):
        return len(text)
    from apsw.unicode import text_width

    return max(text_width(text), 0) or len(text)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))
