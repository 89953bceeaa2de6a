"""Write the pages that come from the program itself: `make reference`."""

from pathlib import Path

import click

from tracekeep import History
from tracekeep.cli.main import SECTIONS, main

DOCS = Path(__file__).parents[2] / "docs"
NOTICE = "<!-- Written by `make reference`. Change the program's own texts, not this page. -->\n"


def commands():
    yield "# Commands\n"
    yield (
        "This page holds what `tracekeep COMMAND --help` prints. A command exits 0 on success, 1 on\n"
        "failure and 2 on bad usage. With `--json` it prints one JSON document.\n"
    )
    top = click.Context(main, info_name="tracekeep", terminal_width=100, **main.context_settings)
    for title, names in SECTIONS.items():
        yield f"## {title}\n"
        for name in names.split():
            yield from help_of(name, top)


def help_of(name, parent):
    command = parent.command.get_command(parent, name)
    context = click.Context(command, info_name=name, parent=parent)
    yield f"### `{context.command_path.removeprefix('tracekeep ')}`\n"
    yield f"```text\n{click.unstyle(command.get_help(context))}\n```\n"
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from help_of(each, context)


def sql():
    schema = History.schema()
    yield "# SQL\n"
    yield '```sh\ntracekeep sql "SELECT title, runtime FROM sessions LIMIT 5"\n```\n'
    yield (
        "Queries are SQLite's, and only read. [Asking questions](asking.md#sql-and-schema) describes\n"
        "the command, and `tracekeep schema` prints what follows. A type that ends in `?` may be NULL.\n"
        "Times are milliseconds since 1970, in UTC.\n"
    )
    for relation in schema.relations:
        yield f"## `{relation.name}`\n\n{relation.about}\n\n| Column | Type | Meaning |\n|---|---|---|"
        yield from (f"| `{c.name}` | {c.type} | {cell(c.meaning)} |" for c in relation.columns)
        yield ""
        yield from (f"```sql\n-- {e.about}\n{e.sql.strip()}\n```\n" for e in relation.examples)
    yield "## Functions\n\n| Function | Meaning |\n|---|---|"
    yield from (f"| `{name}` | {cell(about)} |" for name, about in schema.functions.items())


def cell(text):
    return text.replace("|", "\\|").replace("<", "&lt;")


def pages():
    made = {"commands.md": commands(), "sql.md": sql()}
    return {
        DOCS / name: "\n".join([NOTICE, *lines]).rstrip() + "\n" for name, lines in made.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
