"""The formatting that only the web view's templates use."""

from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from markupsafe import Markup

from tracekeep import wording
from tracekeep.api import Hit, Stretch
from tracekeep.export.html.markup import escaped
from tracekeep.figures import clipped, duration, last_parts
from tracekeep.ledger.records.content import encode_json
from tracekeep.model.ids import STRIDE

# Flattens the differences, so that one pause of hours leaves the other bars visible.
_EXPONENT = 0.4
_MOST_MARKS = 8


def session_path(native_id: str) -> str:
    return f"/s/{quote(native_id, safe='')}"


def hit_path(hit: Hit) -> str:
    """It names the words as they were found, so the page need not search again to mark them."""
    found = (hit.snippet[start:end].removesuffix("…").strip() for start, end in hit.marks)
    marks = [("mark", each) for each in dict.fromkeys(filter(None, found))][:_MOST_MARKS]
    path, item = f"/sessions/{hit.item_id // STRIDE}", hit.item_id
    if hit.in_title:
        return f"{path}?{urlencode(marks)}"
    return f"{path}?{urlencode([('item', item), *marks])}#i{item}"


def path_end(path: str | None, parts: int = 1) -> str:
    return wording.shortened(last_parts(path, parts), 80)


def when(at: int | None) -> Markup:
    """In UTC, which the script turns into the reader's time."""
    return Markup(f"<time>{wording.utc_time(at)}</time>")


def highlighted(text: str, matches: list[tuple[int, int]]) -> Markup:
    pieces, done = [], 0
    for start, end in matches:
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
    return clipped(value, longest)


def timeline_bars(stretches: list[Stretch], first: int, last: int) -> Markup:
    """Too many for a template. Those with Items from `first` to `last` are shaded."""
    longest, width = max(each.milliseconds for each in stretches) or 1, 100 / len(stretches)
    bars = []
    for index, each in enumerate(stretches):
        height = int(5 + 27 * (each.milliseconds / longest) ** _EXPONENT)
        tone = "bad" if each.failed_call else "start" if each.starts_loop else ""
        here = " here" if each.stop > first and each.first <= last else ""
        target = each.failed_call or each.first
        x = f"{index * width:.2f}%"
        bars.append(
            f'<a href="?item={target}#i{target}" tabindex="-1" class="{tone}{here}">'
            f"<title>{wording.utc_time(each.started_at)}, {duration(each.milliseconds)}</title>"
            f'<rect x="{x}" width="{width:.2f}%" height="40"/>'
            f'<rect x="{x}" y="{36 - height}" width="{width - 0.3:.2f}%" height="{height}" rx="2"/>'
            "</a>"
        )
    return Markup("".join(bars))
