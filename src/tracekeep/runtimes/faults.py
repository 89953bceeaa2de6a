"""Naming a fault in a runtime's code, in words that can be stored and shown unmasked."""

import re
import sys
from collections.abc import Callable
from pathlib import PurePath
from traceback import walk_tb
from types import CodeType, FrameType
from typing import Any

from tracekeep.errors import TracekeepError

_OURS = "tracekeep"
_LONGEST_MESSAGE = 120

# A message can quote a trace, as a KeyError's or a ValueError's does. Only these of Python's own
# are shown. They name types and functions, and at most one `name`, which must be in the code.
_TYPE = r"'[\w.]+'"
_NAME = r"'(?P<name>[\w.]+)'"
_FUNCTION = r"[\w.<>]+\(\)"
_PLAIN: dict[type[Exception], tuple[str, ...]] = {
    AttributeError: (
        rf"{_TYPE} object has no attribute {_NAME}",
        rf"(?:module|type object) {_TYPE} has no attribute {_NAME}",
    ),
    NameError: (rf"name {_NAME} is not defined",),
    ModuleNotFoundError: (rf"No module named {_NAME}",),
    KeyError: (_NAME,),
    TypeError: (
        rf"{_TYPE} object is not (?:callable|iterable|subscriptable)",
        rf"unsupported operand type\(s\) for \S{{1,3}}: {_TYPE} and {_TYPE}",
        r'can only concatenate \w+ \(not "[\w.]+"\) to \w+',
        rf"unhashable type: {_TYPE}",
        rf"{_FUNCTION} got an unexpected keyword argument {_NAME}",
        rf"{_FUNCTION} missing 1 required positional argument: '\w+'",
        rf"{_FUNCTION} takes [\w ]+ positional arguments? but \d+ (?:was|were) given",
    ),
}


class RuntimeFaultError(TracekeepError):
    """A runtime's own code failed, through no fault of the user's."""


def blamed(runtime: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, raising an error that names the runtime and the cause in place of its own."""

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except (TracekeepError, OSError, MemoryError):
            raise
        except Exception as error:
            message = f"a fault in the code of the runtime {runtime}: {cause_of(error)}"
            raise RuntimeFaultError(message) from error

    return call


def cause_of(error: Exception) -> str:
    """Such as `NameError: name 'mesage' is not defined (claude/reader.py:88)`."""
    stack = list(walk_tb(error.__traceback__))
    message = _plain_message(error, stack[-1][0].f_code)
    what = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return f"{what} ({_place(stack)})"


def _plain_message(error: Exception, code: CodeType) -> str | None:
    for pattern in _PLAIN.get(type(error), ()):
        # Python 3.13 adds a guess at what was meant.
        if found := re.fullmatch(rf"({pattern})(?:\. Did you mean '\w+'\?)?", str(error)):
            name = found.groupdict().get("name")
            return found[1][:_LONGEST_MESSAGE] if name is None or _is_in(code, name) else None
    return None


def _is_in(code: CodeType, name: str) -> bool:
    # The keywords of a call are one tuple among the constants.
    keywords = (word for each in code.co_consts if isinstance(each, tuple) for word in each)
    return name in (*code.co_names, *code.co_consts, *keywords)


def _place(stack: list[tuple[FrameType, int]]) -> str:
    """The innermost line of the plug-in, if one is involved, or else of tracekeep."""
    packages = [module_of(frame).partition(".")[0] for frame, _ in stack]
    others = (each for each in packages if each != _OURS and each not in sys.stdlib_module_names)
    frame, line = dict(zip(packages, stack, strict=True)).get(next(others, _OURS), stack[-1])
    path = PurePath(frame.f_code.co_filename)
    # The folder that a lone module lies in is no part of it, and may bear a person's name.
    in_package = "." in module_of(frame) or path.stem == "__init__"
    return f"{path.parent.name}/{path.name}:{line}" if in_package else f"{path.name}:{line}"


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
