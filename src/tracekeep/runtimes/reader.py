"""The part of a runtime that turns a Session's lines into facts, and what readers share."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from tracekeep.model.facts import Item, PartialUsage, Usage
from tracekeep.runtimes.decoding import convert, objects_in
from tracekeep.runtimes.markers import Marker
from tracekeep.runtimes.timeline import Timeline

T = TypeVar("T")

# A side file's name -> its Record's id and its bytes, if it was captured.
SideFiles = Callable[[str], tuple[int, bytes] | None]
NO_USAGE = Usage(0, 0)
UNKNOWN_USAGE = PartialUsage(0, 0)
_NEEDED_COUNTS = ("input", "output", "input_tokens", "output_tokens")


class Reader(Struct):
    """Reads the lines of one Session, in order. Its fields are all that it may remember."""

    # What each line is decoded into: a Struct with a `timestamp`, holding only the fields in use.
    line_type: ClassVar[type[Any]]

    # Whether it is given the whole Session again whenever that changes. It may then gather the
    # lines and add their facts in `finish`, and need not be plain data. Only changes are stored.
    folds: ClassVar[bool] = False

    timeline: Timeline

    def begin_source(self, name: str, kind: str) -> None:
        """The lines that follow come from another of the Session's files."""

    def read_beside(self, side_files: SideFiles) -> None:
        """Read a side file that changes as often as the trace, which is then not read again.

        Each sync calls this before and after the new lines, so it must bear repeating.
        """

    def read(self, line: Any, side_files: SideFiles) -> str | None:
        """Add the line's facts to the timeline. Return the line's kind only if it is unknown.

        A `msgspec.DecodeError`, such as the `ValidationError` of `msgspec.convert`, says that a
        part of the line has another shape. Any other exception is reported as the reader's fault.
        """
        raise NotImplementedError

    def finish(self) -> Iterator[Callable[[], None]] | None:
        """Add the facts that were held back, or yield calls that do, which then fail alone."""
        return None


def add_injected(timeline: Timeline, marker: Marker, text: str) -> Item:
    """Add text that the runtime injected, and that was recognised only by how it starts."""
    item = timeline.add(marker[0], text, "marker", True)
    item.variant = marker[1]
    return item


def use_saved_output(timeline: Timeline, output: Item, name: str, side_files: SideFiles) -> None:
    """Replace an output's preview with the side file that has all of it, if that was captured."""
    output.truncated = True
    if whole := side_files(name):
        output.text = whole[1].decode(errors="replace")
        timeline.add_record_to(output.item_id, whole[0])


def side_object(side_files: SideFiles, name: str, shape: type[T]) -> tuple[int, T | None]:
    """The Record's id and the fields of a side file that is one JSON object."""
    record_id, content = side_files(name) or (0, b"")
    objects = objects_in(content)
    return record_id, convert(objects[0], shape)[0] if objects else None


def known_usage(tokens: Any) -> Usage:
    """A response's `tokens.usage()` or, if that lacks its input or output, what there is of it."""
    whole: Usage | None = tokens.usage()
    if whole is not None:
        return whole
    zeros = {name: 0 for name in _NEEDED_COUNTS if getattr(tokens, name, 0) is None}
    return PartialUsage(*astuple(replace(tokens, **zeros).usage()))


def usage_beyond(total: Usage, counted: Usage) -> Usage:
    """What a total holds that was not counted yet."""
    counters = (
        None if a is None and b is None else max((a or 0) - (b or 0), 0)
        for a, b in zip(astuple(total), astuple(counted), strict=True)
    )
    return Usage(*counters)  # type: ignore[arg-type]


def usage_since(total: Usage, earlier: Usage) -> Usage:
    """What was used between two totals. A total that fell was reset to zero."""
    fell = total.input < earlier.input or total.output < earlier.output
    return total if fell else usage_beyond(total, earlier)
