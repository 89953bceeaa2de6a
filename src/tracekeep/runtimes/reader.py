"""The part of a runtime that turns a Session's lines into facts."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from msgspec import Struct

from tracekeep.runtimes.timeline import Timeline

# A side file's name -> its Record's id and its bytes, if it was captured.
SideFiles = Callable[[str], tuple[int, bytes] | None]


class Reader(Struct):
    """Reads the lines of one Session, in order. Its fields are all that it may remember."""

    # What each line is decoded into: a Struct with a `timestamp`, holding only the fields in use.
    line_type: ClassVar[type[Any]]

    # Whether it gathers the lines, and adds their facts only in `finish`. Such a reader is given
    # the whole Session again whenever that changes, and need not be plain data.
    folds: ClassVar[bool] = False

    timeline: Timeline

    def begin_source(self, name: str, kind: str) -> None:
        """The lines that follow come from another of the Session's files."""

    def read(self, line: Any, side_files: SideFiles) -> str | None:
        """Add the line's facts to the timeline. Return the line's kind only if it is unknown.

        A `msgspec.DecodeError`, such as the `ValidationError` of `msgspec.convert`, says that a
        part of the line has another shape. Any other exception is reported as the reader's fault.
        """
        raise NotImplementedError

    def finish(self) -> Iterator[Callable[[], None]]:
        """The steps that add the facts that were held back. One that fails stops no other."""
        yield from ()
