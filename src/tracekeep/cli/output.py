"""Writing results. Stored text is data: it never gets to drive the terminal."""

import sys
from collections.abc import Container, Iterable, Sequence

import click

from tracekeep.inert import inert as inert


def print_json(document: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(document, enc_hook=str) + b"\n")


def notice(message: str) -> None:
    click.secho(inert(message), err=True, fg="yellow")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Container[int] = ()
) -> None:
    """Print columns, those in `right` flush right; on a terminal the widest are cut to fit."""
    lines = [list(headers), *([_cell(value) for value in row] for row in rows)]
    widths = [max(_width(line[column]) for line in lines) for column in range(len(headers))]
    for column in filter(right.__contains__, range(len(headers))):
        for line in lines:
            line[column] = line[column].rjust(widths[column])
    if sys.stdout.isatty():
        from shutil import get_terminal_size

        room = get_terminal_size().columns - 2 * (len(widths) - 1)
        widths = [min(width, room) for width in widths]
        # Figures are never cut.
        texts = [column for column in range(len(widths)) if column not in right]
        while sum(widths) > room and widths[widest := max(texts, key=widths.__getitem__)] > 10:
            widths[widest] -= 1
    else:
        widths = [min(width, 60) for width in widths]
    fit = _cut if sys.stdout.isatty() else _pad
    text = ["  ".join(map(fit, line, widths)).rstrip() for line in lines]
    click.echo("\n".join([click.style(text[0], bold=True), *text[1:]]))


def _cell(value: object) -> str:
    return "" if value is None else inert(str(value)).replace("\n", "\\n").replace("\t", " ")


def _width(text: str) -> int:
    if text.isascii() or not text.strip("█▏▎▍▌▋▊▉"):
        return len(text)
    from apsw.unicode import text_width

    return max(text_width(text), 0) or len(text)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _cut(text: str, width: int) -> str:
    if _width(text) > width > 0:
        text = text[: width - 1]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    return _pad(text, width)
