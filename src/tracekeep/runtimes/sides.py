"""What side files state of Sessions, such as a name that no trace has."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

# Kinds of statement, besides those of `SessionFact`.
WORKING_DIRECTORY = "working_directory"
IMPORTED_FROM = "imported_from"  # The key of another runtime's Session.


class Statement(NamedTuple):
    """A kind of `SessionFact` and its value. An empty text takes back an earlier value."""

    kind: str
    # Anything but a text is ignored.
    value: object
    # Whose fact it is. Without a key it is that of the file's own Session or, if the file has
    # none, of every Session in its project folder.
    key: object = None
    time: object = None


# Given each Record of a side file in turn.
SideReader = Callable[[bytes], Iterable[Statement]]
