"""The Jinja environment. Every value is escaped and has its control characters spelled out."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.runtime import Context

from tracekeep import figures
from tracekeep.inert import plain
from tracekeep.pages import wording
from tracekeep.pages.diffs import diff_of
from tracekeep.pages.markup import marks, prose, verbatim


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
        loader=PackageLoader("tracekeep.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert_value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        prose=prose, verbatim=verbatim, marks=marks, counted=figures.count,
        rounded=figures.rounded, cost=figures.cost, duration=figures.duration, size=figures.size,
    )  # fmt: skip
    environment.globals.update(wording=wording, diff_of=diff_of)
    return environment


def _inert_value(value: Any) -> Any:
    return plain(value) if type(value) is str and not value.isprintable() else value


def stylesheet() -> str:
    return files("tracekeep.pages").joinpath("static/style.css").read_text(encoding="utf-8")
