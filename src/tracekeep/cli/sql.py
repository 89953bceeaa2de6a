"""`sql` and `schema`."""

import sys
from typing import Any

import click
import msgspec

from tracekeep.api import History
from tracekeep.cli.history import history, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json, print_table

_CUT_BY = {
    "row_limit": "at the row limit; --limit 0 lifts it",
    "size_limit": "at the size limit; --limit 0 lifts it",
    "time_limit": "at the time limit; --timeout raises it",
}


@click.command("sql")
@click.argument("query")
@click.option(
    "-p", "--param", "texts", multiple=True, metavar="NAME=TEXT", help="Bind :NAME to text."
)
@click.option("--params-json", metavar="JSON", help="Bind an object to :names, or an array to ?s.")
@limit_option(1000, "rows")
@click.option("--max-bytes", type=click.IntRange(1), default=4 << 20, metavar="N",
              help="At most this much data, unless --limit is 0. Default: 4 MiB.")  # fmt: skip
@click.option("--timeout", type=click.FloatRange(0), default=30, metavar="SECONDS",
              help="Stop after this long; 0 for never. Default: 30.")  # fmt: skip
@json_option
@data_option
def sql_command(
    query: str, texts: tuple[str, ...], params_json: str | None, as_json: bool, **bounds: Any
) -> None:
    """Run one read-only SQL query.

    A QUERY of - is read from standard input. `tracekeep schema` describes the relations.
    """
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    result = history().sql(query, _parameters(texts, params_json), **bounds)
    for row in result.rows:
        for name, value in row.items():
            if isinstance(value, bytes):
                row[name] = (
                    {"encoding": "hex", "byte_length": len(value), "value": value.hex()}
                    if as_json
                    else value.hex()
                )
    if as_json:
        print_json(result)
    else:
        print_table(result.columns, [list(row.values()) for row in result.rows])
    if result.incomplete_reason:
        notice(f"Cut after {len(result.rows):,} rows, {_CUT_BY[result.incomplete_reason]}.")


def _parameters(texts: tuple[str, ...], written: str | None) -> Any:
    scalar = str | int | float | bool | None
    try:
        given = msgspec.json.decode(written or "{}", type=dict[str, scalar] | list[scalar])
    except msgspec.DecodeError as error:
        raise click.BadParameter(str(error), param_hint="--params-json") from error
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or isinstance(given, list):
            raise click.BadParameter(
                "write NAME=TEXT, and not beside an array", param_hint="--param"
            )
        given[name] = value
    return given


@click.command("schema")
@click.argument("relations", nargs=-1, metavar="[RELATION]...")
@json_option
@data_option
def schema_command(relations: tuple[str, ...], as_json: bool) -> None:
    """Describe the SQL relations, with example queries."""
    schema = History.schema(*relations)
    if as_json:
        print_json(schema)
        return
    for relation in schema.relations:
        click.echo(f"{click.style(relation.name, bold=True)}: {relation.about}")
        for column in relation.columns:
            start = f"  {column.name:19} {column.type:9}"
            click.echo(click.wrap_text(column.meaning, 100, start, " " * len(start)))
        for example in relation.examples:
            click.secho(f"\n  -- {example.about}", dim=True)
            click.echo("".join(f"  {line}\n" for line in example.sql.splitlines()))
    click.secho("Functions", bold=True)
    for signature, about in schema.functions.items():
        click.echo(f"  {signature}: {about}")
    click.echo("\nA type that ends in ? may be NULL. Times are UTC epoch milliseconds.")
