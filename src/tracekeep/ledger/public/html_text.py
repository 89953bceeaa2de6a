"""Values and tables as HTML. Public folders of format 1 are compared with this, so it stays."""

from collections.abc import Iterable, Sequence
from html import escape


def table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f"<table>\n{line('th', headers)}{body}</table>" if rows else ""


def text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "none" if value is None else escape(str(value)).replace("\r", "&#13;")
