"""The Jinja environment. Every value is escaped and has its control characters spelled out."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from tracekeep.inert import plain
from tracekeep.model import roles
from tracekeep.pages import wording
from tracekeep.pages.diffs import diff_of
from tracekeep.query.runs import is_call, is_input
from tracekeep.query.transcript import Item, Section

_MASKS = re.compile(r"\[masked:[a-z0-9.-]+\]")
_WEB_LINK = re.compile("https?://", re.IGNORECASE).match
_SUBJECTS = ("file_path", "path", "filePath", "description", "pattern", "query", "url")


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("tracekeep.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert_value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(prose=prose, verbatim=verbatim)
    environment.globals.update(
        wording=wording, diff_of=diff_of, kind_of=kind_of, gist=gist, opening=opening
    )
    return environment


def _inert_value(value: Any) -> Any:
    return plain(value) if type(value) is str and not value.isprintable() else value


def stylesheet() -> str:
    return files("tracekeep.pages").joinpath("static/style.css").read_text(encoding="utf-8")


@cache
def _markdown() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference"])
    parser.validateLink = lambda url: bool(_WEB_LINK(url))  # type: ignore[method-assign]
    return parser


def prose(text: str) -> Markup:
    """Markdown without its HTML and images, and with links only to the web."""
    if len(text) > wording.LONGEST_PROSE:
        return Markup("<pre>{}</pre>").format(verbatim(text))
    # A content security policy allows no style attribute, which is how a column is aligned.
    html = _markdown().render(plain(text)).replace(' style="text-align:', ' align="')
    return Markup(html.replace("<a href=", '<a rel="noopener noreferrer nofollow" href='))


def verbatim(text: str) -> Markup:
    return Markup(_MASKS.sub(r"<mark>\g<0></mark>", str(escape(plain(text)))))


def kind_of(item: Item) -> str:
    """Which macro shows it."""
    if is_call(item):
        return "call"
    if is_input(item):
        return "input"
    return {roles.COMMENTARY: "commentary", roles.FINAL_ANSWER: "answer"}.get(item.role, "aside")


def gist(item: Item, arguments: Any = None) -> str:
    """The line that stands for a folded Item."""
    named = arguments if isinstance(arguments, dict) and item.role != roles.SHELL_CALL else {}
    subjects = (named[name] for name in _SUBJECTS if isinstance(named.get(name), str))
    return wording.shortened(next(subjects, (item.text or "").removeprefix("*** Begin Patch")), 160)


def opening(section: Section) -> str:
    """Its request or, if something else started it, the agent's first words."""
    spoken = (item for item in section.items if item.text and wording.is_prose(item))
    first = min(
        spoken, key=lambda item: (not is_input(item), item.role == roles.REASONING), default=None
    )
    return wording.shortened(first.text or "", 80) if first else "No request"
