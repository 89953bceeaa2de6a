"""The bars of a Session's timeline. They hold numbers only, and are too many for a template."""

from markupsafe import Markup

from tracekeep.api import Stretch
from tracekeep.figures import duration
from tracekeep.pages import wording

# Flattens the differences, so that one pause of hours leaves the other bars visible.
_EXPONENT = 0.4


def timeline_bars(stretches: list[Stretch], first: int, last: int) -> Markup:
    """Those with Items from `first` to `last` are marked as being on the page."""
    longest, width = max(each.milliseconds for each in stretches) or 1, 100 / len(stretches)
    bars = []
    for index, each in enumerate(stretches):
        height = int(5 + 27 * (each.milliseconds / longest) ** _EXPONENT)
        tone = "bad" if each.has_failure else "start" if each.starts_loop else ""
        here = " here" * (each.stop > first and each.first <= last)
        x = f"{index * width:.2f}%"
        bars.append(
            f'<a href="?item={each.first}#i{each.first}" tabindex="-1" class="{tone}{here}">'
            f"<title>{wording.time(each.started_at)}, {duration(each.milliseconds)}</title>"
            f'<rect x="{x}" width="{width:.2f}%" height="40"/>'
            f'<rect x="{x}" y="{36 - height}" width="{width - 0.3:.2f}%" height="{height}" rx="2"/>'
            "</a>"
        )
    return Markup("".join(bars))
