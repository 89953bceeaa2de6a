"""What each public relation and column means."""

import tomllib
from importlib.resources import files

import msgspec
from msgspec import Struct

from tracekeep.errors import NotFoundError


class Column(Struct):
    name: str
    type: str
    meaning: str


class Example(Struct):
    about: str
    sql: str


class Relation(Struct):
    name: str
    about: str
    columns: list[Column]
    examples: list[Example]


class Schema(Struct):
    relations: list[Relation]
    # A function's signature -> what it does.
    functions: dict[str, str]


def describe(*names: str) -> Schema:
    """These relations, or all."""
    written = tomllib.loads(files(__package__).joinpath("schema.toml").read_text(encoding="utf-8"))
    functions = written.pop("functions")
    for name in names:
        if name.lower() not in written:
            raise NotFoundError(f"there is no relation {name!r}. There are: {', '.join(written)}")
    relations = [
        Relation(
            name,
            written[name]["about"],
            [Column(column, *about) for column, about in written[name]["columns"].items()],
            msgspec.convert(written[name]["examples"], list[Example]),
        )
        for name in map(str.lower, names or written)
    ]
    return Schema(relations, functions)
