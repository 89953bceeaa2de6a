"""What a tool call's arguments say: readable text, shell structure and files."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from tracekeep.model.facts import Item
from tracekeep.runtimes.shell import Fragment

_PATH_ARGUMENTS = "file_path path notebook_path filePath absolute_path AbsolutePath TargetFile"
_FILE_ARGUMENTS = _PATH_ARGUMENTS.split()
_BASE64 = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{1024,}={0,2}").fullmatch
_encode = msgspec.json.Encoder(decimal_format="number").encode


class _Detail(msgspec.Struct, omit_defaults=True, gc=False):
    arguments: Any = None
    working_directory: str | None = None
    shell_fragments: list[Fragment] | None = None


class Tools(NamedTuple):
    """The tools of a runtime that are more than a plain call."""

    # A tool's name -> the argument that holds shell code, or a subagent's task.
    shells: dict[str, str]
    delegations: dict[str, str]
    # The argument that says where a command runs.
    directory: str = ""
    # A tool's name -> how its arguments state an edit: see `edits/forms.py`.
    editors: Mapping[str, str] = {}
    # The arguments that name a file or list several, besides the usual ones such as `path`.
    paths: tuple[str, ...] = ()


def readable(value: Any) -> str:
    """JSON as plain lines, so that its strings can be read and searched without escapes."""
    if isinstance(value, str):
        return "[base64]" if len(value) > 1024 and _BASE64(value) else value
    if isinstance(value, dict):
        return "\n".join([f"{key}: {readable(each)}" for key, each in value.items()])
    if isinstance(value, list):
        return "\n".join([readable(each) for each in value])
    return _encode(value).decode()


def string_at(value: Any, key: str) -> str | None:
    """`value[key]`, if `value` is an object and that member a string."""
    member = value.get(key) if isinstance(value, dict) else None
    return member if isinstance(member, str) else None


def describe(
    call: Item,
    arguments: Any,
    directory: str | None,
    fragments: list[Fragment] | None,
    other_paths: tuple[str, ...] = (),
) -> None:
    """Fill in a call's detail, and the programs or files that it names."""
    call.detail = _encode(_Detail(arguments, directory, fragments))[1:-1] or None
    if fragments:
        programs = {
            invocation.program: None
            for fragment in fragments
            for statement in fragment.statements
            for invocation in statement.invocations
        }
        call.programs = json_list(list(programs))
    elif isinstance(arguments, dict):
        paths = [arguments[name] for name in _FILE_ARGUMENTS if name in arguments]
        for name in other_paths:
            paths += named if isinstance(named := arguments.get(name), list) else [named]
        call.files = json_list([path for path in paths if isinstance(path, str)])


def json_list(names: list[str]) -> str | None:
    return _encode(names).decode() if names else None
