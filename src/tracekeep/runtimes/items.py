"""Items that several runtimes make in the same way."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracekeep.model.facts import Item
from tracekeep.runtimes.markers import Marker
from tracekeep.runtimes.reader import SideFiles
from tracekeep.runtimes.timeline import Timeline


def add_marked(timeline: Timeline, marker: Marker, text: str) -> Item:
    """Add the runtime's own text, which only its wording tells from anyone else's."""
    item = timeline.add(marker[0], text, "marker", True)
    item.variant = marker[1]
    return item


def use_saved_output(timeline: Timeline, output: Item, name: str, side_files: SideFiles) -> None:
    """The output is a preview of a side file, whose text takes its place if it was captured."""
    output.truncated = True
    if whole := side_files(name):
        output.text = whole[1].decode(errors="replace")
        timeline.witness(output.item_id, whole[0])


@contextmanager
def in_background(timeline: Timeline) -> Iterator[None]:
    """Calls that are added here are no sign of further work: the Loop's answer stands."""
    answer, timeline.answer = timeline.answer, None
    try:
        yield
    finally:
        timeline.answer = answer
