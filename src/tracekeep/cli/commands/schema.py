"""`schema`."""

from collections.abc import Iterator

import click

from tracekeep.api import History, Schema
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import print_json, print_paged
from tracekeep.cli.table import terminal_width

_WIDEST = 100


@click.command("schema")
@click.argument("relations", nargs=-1, metavar="[RELATION]...")
@json_option
@data_option
def schema_command(relations: tuple[str, ...], as_json: bool) -> None:
    """Describe the SQL relations, with example queries."""
    schema = History.schema(*relations)
    if as_json:
        print_json(schema)
    else:
        print_paged("\n".join(_lines(schema, min(terminal_width() or _WIDEST, _WIDEST))))


def _lines(schema: Schema, width: int) -> Iterator[str]:
    for relation in schema.relations:
        yield f"{click.style(relation.name, bold=True)}: {relation.about}"
        for column in relation.columns:
            start = f"  {column.name:19} {column.type:9}"
            yield click.wrap_text(column.meaning, width, start, " " * len(start))
        for example in relation.examples:
            yield click.style(f"\n  -- {example.about}", dim=True)
            yield "".join(f"  {line}\n" for line in example.sql.splitlines())
    yield click.style("Functions", bold=True)
    for signature, about in schema.functions.items():
        yield click.wrap_text(f"{signature}: {about}", width, "  ", "    ")
    yield "\nA type that ends in ? may be NULL. Times are UTC epoch milliseconds."
