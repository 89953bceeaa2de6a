"""Rows as CSV or TSV, in UTF-8."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence

import click

from tracekeep.cli.output import escape_controls

_TSV_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@](?![\d.]+\Z)").match


def print_delimited(form: str, rows: Iterable[Sequence[object]], *, verbatim: bool) -> None:
    """Unless `verbatim`, text that a spreadsheet would run as a formula gets a `'` before it."""
    out = io.StringIO()
    writer = csv.writer(out)
    for row in rows:
        cells = [_cell(value, verbatim) for value in row]
        if form == "csv":
            writer.writerow(cells)
        else:
            out.write("\t".join(cell.translate(_TSV_ESCAPES) for cell in cells) + "\n")
    click.echo(
        escape_controls(out.getvalue()) if sys.stdout.isatty() else out.getvalue().encode(),
        nl=False,
    )


def _cell(value: object, verbatim: bool) -> str:
    if isinstance(value, str) and not verbatim and _FORMULA(value):
        return f"'{value}"
    return "" if value is None else str(value)
