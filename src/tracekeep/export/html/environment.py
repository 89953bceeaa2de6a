"""The Jinja environment. Every value is escaped and has its control characters spelled out."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.runtime import Context

from tracekeep import wording
from tracekeep.control_codes import plain
from tracekeep.export.html.markup import badges, code_of, coloured, diff_of, prose, verbatim
from tracekeep.figures import cost, count, duration, rounded, size


class _DirectCalls(Context):
    """No function here takes the context, and Jinja's asking each is a fifth of a page's time."""

    def call(
        self,
        function: Callable[..., Any],
        /,
        *arguments: Any,
        _loop_vars: object = None,
        _block_vars: object = None,
        **options: Any,
    ) -> Any:
        return function(*arguments, **options)


class _Templates(Environment):
    context_class = _DirectCalls


@cache
def templates() -> Environment:
    environment = _Templates(
        loader=PackageLoader("tracekeep.export.html"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_plain_value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (prose, coloured, verbatim, badges, rounded, cost, duration, size)
    environment.filters.update({each.__name__: each for each in filters}, counted=count)
    environment.globals.update(wording=wording, diff_of=diff_of, code_of=code_of)
    return environment


def _plain_value(value: Any) -> Any:
    return plain(value) if type(value) is str and not value.isprintable() else value


def stylesheet() -> str:
    return files("tracekeep.export.html").joinpath("static/style.css").read_text(encoding="utf-8")
