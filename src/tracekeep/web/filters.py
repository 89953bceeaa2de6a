"""The filters that only the web view's templates use."""

from typing import Any
from urllib.parse import quote

import msgspec
from markupsafe import Markup

from tracekeep.figures import last_parts
from tracekeep.ledger.records.content import encode_json
from tracekeep.pages import wording
from tracekeep.pages.markup import escaped


def session_path(native_id: str) -> str:
    return f"/s/{quote(native_id, safe='')}"


def path_end(path: str | None, parts: int = 1) -> str:
    return wording.shortened(last_parts(path, parts), 80)


def when(at: int | None) -> Markup:
    """In UTC, which the script turns into the reader's time."""
    return Markup(f"<time>{wording.time(at)}</time>")


def highlighted(text: str, marks: list[tuple[int, int]]) -> Markup:
    pieces, done = [], 0
    for start, end in marks:
        pieces += [
            escaped(text[done:start]),
            f'<mark class="hit">{escaped(text[start:end])}</mark>',
        ]
        done = end
    return Markup("".join([*pieces, escaped(text[done:])]))


def readable(value: Any, longest: int) -> str:
    if isinstance(value, bytes):
        value = value[:longest].hex()
    if not isinstance(value, str):
        value = msgspec.json.format(encode_json(value), indent=0).decode()
    text: str = value
    return text if len(text) <= longest else text[:longest] + "…"
