"""What the readers of VS Code and of the editors that descend from it share."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

from tracekeep.model.edits import Edit, Replacement
from tracekeep.runtimes.calls import string_at
from tracekeep.runtimes.decoding import convert, objects_in
from tracekeep.runtimes.sides import WORKING_DIRECTORY, Statement

T = TypeVar("T")

_URI = re.compile(r"(file|vscode-remote)://([^/]*)(/[^?#]*)").match
_has_drive = re.compile(r"/[A-Za-z]:").match
_is_elision = re.compile(r"\W*\.\.\. ?existing \w+.*").fullmatch


def path_of(uri: Any) -> str | None:
    """The path in a URI, which is written as a text or as an object."""
    if isinstance(uri, str):
        if not (found := _URI(uri)):
            return None
        share = f"//{found[2]}" if found[1] == "file" and found[2] else ""
        path: str | None = unquote(share + found[3])
    else:
        path = string_at(uri, "path")
    return path[1:].replace("/", "\\") if path and _has_drive(path) else path


def workspace(record: bytes) -> Iterator[Statement]:
    """What a `workspace.json` states. One of several folders names none."""
    for fields in objects_in(record):
        yield Statement(WORKING_DIRECTORY, path_of(fields.get("folder")))


def sketched(path: str | None, code: str | None) -> list[Edit]:
    """An edit that gives new lines without their places, which another model then found."""
    lines = [line for line in (code or "").split("\n") if not _is_elision(line)]
    replacements = [Replacement("", "\n".join(lines))] if code else []
    return [Edit(path, replacements=replacements, exact=False)] if path else []


def fitted(value: Any, shape: type[T]) -> T:
    """The value in that shape, without the members that have another."""
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return (convert(value, shape)[0] if isinstance(value, dict) else None) or shape()
