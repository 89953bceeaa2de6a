"""`sql` and `schema`."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
import msgspec

from tracekeep import api
from tracekeep.cli.fresh import fresh_history
from tracekeep.cli.history import history, limit_option
from tracekeep.cli.options import data_option, json_option, number_option
from tracekeep.cli.output import escape_controls, notice, print_json, print_paged, print_table
from tracekeep.cli.table import terminal_width
from tracekeep.figures import count

_CUT_BY = {
    "row_limit": "at the row limit; --limit 0 lifts it",
    "size_limit": "at the size limit; --limit 0 lifts it",
    "time_limit": "at the time limit; --timeout raises it",
}
_WIDEST = 100
_TSV_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@](?![\d.]+\Z)").match


@click.command("sql", context_settings={"allow_extra_args": True})
@click.argument("query", required=False)
@click.option("--list", "listing", is_flag=True, help="List the named queries.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "tsv", "json"], False),
    default="table",
    metavar="FORMAT",
    help="table, csv, tsv or json. Default: table.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.")
@click.option("--tsv", "as_tsv", is_flag=True, help="Short for --format tsv.")
@click.option(
    "--verbatim",
    is_flag=True,
    help="In CSV and TSV, put no ' before text that looks like a formula.",
)
@click.option(
    "-p", "--param", "texts", multiple=True, metavar="NAME=TEXT", help="Bind :NAME to text."
)
@click.option("--params-json", metavar="JSON", help="Bind an object to :names, or an array to ?s.")
@limit_option(1000, "rows")
@number_option(
    "--max-bytes",
    "N",
    "At most this much data, unless --limit is 0. Default: 4 MiB.",
    least=1,
    default=4 << 20,
)
@number_option(
    "--timeout",
    "SECONDS",
    "Stop after this long; 0 for never. Default: 30.",
    whole=False,
    default=30,
)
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

    \b
      tracekeep sql "SELECT role, count(*) FROM items GROUP BY role"
      tracekeep sql file-history -p file=src/app.py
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
    if click.get_current_context().args:
        raise click.UsageError("put the whole query in quotes, and each parameter after a -p")
    parameters = _parameters(texts, params_json)
    result = fresh_history(may_sync=False).sql(_statement(query, parameters), parameters, **bounds)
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
        rows = [result.columns, *(list(row.values()) for row in result.rows)]
        _print_delimited(forms[0], rows, verbatim=verbatim)
    elif print_table(result.columns, [list(row.values()) for row in result.rows]):
        notice("Values were shortened to fit; --json, --csv or a pipe gives them whole.")
    if result.incomplete_reason:
        notice(f"Cut after {count(len(result.rows), 'row')}, {_CUT_BY[result.incomplete_reason]}.")


def _statement(query: str, parameters: Any) -> str:
    if query == "-":
        return sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    if re.fullmatch(r"\.[a-z]+( .*)?", query):
        raise click.UsageError("sqlite3's dot commands are not SQL; `schema` lists the relations")
    if re.fullmatch(r"\S+\.sql", query):
        raise click.UsageError("to run a file, write: sql - < FILE. A named query has no suffix.")
    if not re.fullmatch(r"\w[\w.-]*", query):
        return query
    named = history().named_query(query)
    if named.parameters and not parameters:
        options = " ".join(f"-p {name}=TEXT" for name in named.parameters)
        raise click.UsageError(escape_controls(f"{named.name} needs {options}"))
    return named.sql


def _list_queries(as_json: bool) -> None:
    queries = history().named_queries()
    if as_json:
        print_json({"queries": queries})
    else:
        rows = [
            [each.name, " ".join(each.parameters), each.problem or each.about] for each in queries
        ]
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
    schema = api.History.schema(*relations)
    if as_json:
        print_json(schema)
    else:
        print_paged("\n".join(_schema_lines(schema, min(terminal_width() or _WIDEST, _WIDEST))))


def _schema_lines(schema: "api.Schema", width: int) -> Iterator[str]:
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


def _print_delimited(form: str, rows: Iterable[Sequence[object]], *, verbatim: bool) -> None:
    """Unless `verbatim`, text that a spreadsheet would run as a formula gets a `'` before it."""
    import csv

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
