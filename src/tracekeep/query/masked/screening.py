"""One scan of a block, which tells the Items that are worth searching by themselves."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from tracekeep.secrets.detection import byte_spans

# An Item's block, its start there, and the sizes of its text and of the detail after that.
Place = tuple[int, int, int, int | None]

# In a block texts touch, which hides a value at the edge of one.
_BETWEEN = b"\n\n"


def suspects(block: bytes, places: list[Place], *, whole: bool) -> Iterator[tuple[int, bytes]]:
    """The start and text of each Item that may hold a credential.

    Unless the scan is `whole`, only texts are read, and only by our own rules.
    """
    pieces, hits = [block[start : start + size] for _, start, size, _ in places], set()
    for number, (_, start, size, detail_size) in enumerate(places if whole else ()):
        if detail_size:
            detail = block[start + size : start + size + detail_size]
            try:
                pieces[number] += _BETWEEN + _as_read(detail)
            except (ValueError, RecursionError):
                hits.add(number)
    if spans := byte_spans(_BETWEEN.join(pieces), whole=whole):
        ends = list(accumulate(len(piece) + len(_BETWEEN) for piece in pieces))
        for first, last in spans:
            hits.update(range(bisect_right(ends, first), bisect_right(ends, last - 1) + 1))
    for _, start, size, _ in (places[hit] for hit in sorted(hits) if hit < len(places)):
        yield start, block[start : start + size]


def _as_read(detail: bytes) -> bytes:
    """A call's strings as masking reads them: after their names, and an array's as lines."""
    found: dict[str, None] = {}
    waiting: list[Any] = [msgspec.json.decode(b"{%b}" % detail)]
    while waiting:
        value = waiting.pop()
        if type(value) is dict:
            for name, member in value.items():
                if type(member) is str:
                    found[f'{name}: "{member}"'] = None
                else:
                    found[name] = None
                    waiting.append(member)
        elif type(value) is list:
            if all(type(member) is str for member in value):
                found["\n".join(value)] = None
            else:
                waiting += value
        elif type(value) is str:
            found[f'{value}"'] = None
    return _BETWEEN.decode().join(found).encode()
