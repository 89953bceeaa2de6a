"""`sql` and `schema`."""

import re
import sys
from typing import Any

import click
import msgspec

from tracekeep.api import History
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import history, limit_option
from tracekeep.cli.options import data_option, json_option
from tracekeep.cli.output import notice, print_json, print_table

_CUT_BY = {
    "row_limit": "at the row limit; --limit 0 lifts it",
    "size_limit": "at the size limit; --limit 0 lifts it",
    "time_limit": "at the time limit; --timeout raises it",
}


@click.command("sql")
@click.argument("query", required=False)
@click.option("--list", "listing", is_flag=True, help="List the named queries.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "tsv", "json"], False),
              default="table", help="Default: table.")  # fmt: skip
@click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.")
@click.option("--tsv", "as_tsv", is_flag=True, help="Short for --format tsv.")
@click.option("--verbatim", is_flag=True,
              help="In CSV and TSV, put no ' before text that looks like a formula.")  # fmt: skip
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
    query: str | None,
    texts: tuple[str, ...],
    params_json: str | None,
    listing: bool,
    form: str,
    as_csv: bool,
    as_tsv: bool,
    verbatim: bool,
    as_json: bool,
    **bounds: Any,
) -> None:
    """Run one read-only SQL query.

    QUERY is SQL, a name from --list, or - for standard input. `tracekeep schema` describes the
    relations.
    """
    asked = {"csv": as_csv, "tsv": as_tsv, "json": as_json, form: True}
    forms = [name for name, chosen in asked.items() if chosen and name != "table"]
    if len(forms) > 1:
        raise click.UsageError(f"choose one of {' and '.join(forms)}")
    as_json = forms == ["json"]
    if listing:
        _list_queries(as_json)
        return
    if query is None:
        raise click.UsageError("give a QUERY, or --list")
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    elif re.fullmatch(r"\w[\w.-]*", query):
        query = history().named_query(query).sql
    result = fresh_history(may_sync=False).sql(query, _parameters(texts, params_json), **bounds)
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
    elif forms:
        from tracekeep.cli.delimited import print_delimited

        rows = [result.columns, *(list(row.values()) for row in result.rows)]
        print_delimited(forms[0], rows, verbatim=verbatim)
    else:
        print_table(result.columns, [list(row.values()) for row in result.rows])
    if result.incomplete_reason:
        notice(f"Cut after {len(result.rows):,} rows, {_CUT_BY[result.incomplete_reason]}.")


def _list_queries(as_json: bool) -> None:
    queries = history().named_queries()
    if as_json:
        print_json({"queries": queries})
    else:
        rows = [[each.name, " ".join(each.parameters), each.about] for each in queries]
        print_table(["Name", "Parameters", "About"], rows)
        notice(f"Add your own as NAME.sql in {history().folder / 'queries'}")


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
