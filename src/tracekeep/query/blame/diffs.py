"""Reading the patches that git prints with no context lines."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

_FILE = re.compile(rb"^diff --git ", re.MULTILINE)
_HUNK = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_NAME = re.compile(rb"^(---|\+\+\+|rename from|rename to) (.*?)\t?$", re.MULTILINE)
_BLOBS = re.compile(rb"^index (\w+)\.\.(\w+)", re.MULTILINE)
_REMOVED = re.compile(rb"\n-(.*)")


class Hunk(NamedTuple):
    """Lines count from 0. An empty range stands where the lines would be."""

    old: range
    new: range


class FileDiff:
    """A path or a blob is None on the side that has no file."""

    def __init__(self, patch: bytes) -> None:
        head, mark, body = patch.partition(b"\n@@ ")
        self._body = mark + body
        names = dict(_NAME.findall(head))
        self.old_path = _path(names.get(b"---"), names.get(b"rename from"))
        self.path = _path(names.get(b"+++"), names.get(b"rename to"))
        blobs = _BLOBS.search(head)
        self.old_blob = blobs[1].decode() if blobs and self.old_path else None
        self.blob = blobs[2].decode() if blobs and self.path else None

    @cached_property
    def hunks(self) -> list[Hunk]:
        return [Hunk(_range(a, b), _range(c, d)) for a, b, c, d in _HUNK.findall(self._body)]

    @cached_property
    def added(self) -> list[int]:
        return [line for hunk in self.hunks for line in hunk.new]

    @cached_property
    def removed(self) -> list[int]:
        return [line for hunk in self.hunks for line in hunk.old]

    def removed_text(self) -> bytes:
        """A line for each of `removed`."""
        return b"".join(line + b"\n" for line in _REMOVED.findall(self._body))

    def kept(self, length: int) -> dict[int, int]:
        """Where each unchanged line of the new file was in the old one."""
        places: dict[int, int] = {}
        old = new = 0
        for hunk in self.hunks:
            places.update(zip(range(new, hunk.new.start), range(old, hunk.old.start), strict=False))
            old, new = hunk.old.stop, hunk.new.stop
        return places | {line: line - new + old for line in range(new, length)}


def file_diffs(patch: bytes) -> Iterator[FileDiff]:
    """Binary files and changes of mode have no lines, and are left out."""
    for part in _FILE.split(patch)[1:]:
        if (diff := FileDiff(part)).path or diff.old_path:
            yield diff


def unquoted(name: bytes) -> str:
    """Git writes an odd name as a C string."""
    if name.startswith(b'"'):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _path(with_prefix: bytes | None, renamed: bytes | None) -> str | None:
    if renamed:
        return unquoted(renamed)
    return None if with_prefix in (None, b"/dev/null") else unquoted(with_prefix or b"")[2:]


def _range(start: bytes, length: bytes) -> range:
    count = int(length or 1)
    first = int(start) - bool(count)
    return range(first, first + count)
