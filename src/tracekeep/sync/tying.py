"""Giving kept files and rows to their Sessions, which is what `forget` and `restore` go by.

Only a Session that the archive knows gets any: runtimes leave files of Sessions that they deleted
long ago, and those must not be listed as Sessions. So a file may be tied long after it was kept.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath

from tracekeep.evidence.capture import Capture
from tracekeep.runtimes.base import KEPT, Runtime
from tracekeep.runtimes.registry import runtimes
from tracekeep.sync.keeping import ids_in

_TAIL_BYTES = 1 << 18


class Ties:
    def __init__(self, capture: Capture, traces: Iterable[str]) -> None:
        """`traces` are the paths in which to look for aliases, the likeliest first."""
        self._capture, self._archive = capture, capture.archive
        self._unread = self._aliases_in(traces)
        self._aliases: dict[tuple[str, str], str] = {}

    def key_of(self, runtime: Runtime, path: str, place: str) -> str | None:
        for key in possible_owners(runtime, path, place):
            if self._archive.has_session(runtime.name, key):
                return key
        if (alias := runtime.alias_in(place)) is None:
            return None
        while (runtime.name, alias) not in self._aliases and (found := next(self._unread, None)):
            self._aliases.setdefault(*found)
        return self._aliases.get((runtime.name, alias))

    def tie_the_rest(self) -> None:
        for source in self._capture.evidence.sources_without_session():
            if source.kind == KEPT and (runtime := runtimes().get(source.runtime)):
                path = self._capture.evidence.path_of(source.source_id)
                if key := self.key_of(runtime, path, source.name):
                    self._archive.tie(source, self._archive.session(runtime.name, key), None)

    def _aliases_in(self, paths: Iterable[str]) -> Iterator[tuple[tuple[str, str], str]]:
        for path in paths:
            known = self._capture.known(path)
            if known is None or known.source_id is None:
                continue
            source = self._capture.evidence.source(known.source_id)
            runtime, key = runtimes().get(source.runtime), source.key or ""
            for alias in aliases_of(runtime, key, path) if runtime else ():
                yield (source.runtime, alias), key


def possible_owners(runtime: Runtime, path: str, place: str) -> list[str]:
    """The keys of the Sessions that a kept file may belong to, the likeliest first."""
    return [*runtime.owners_of(PurePath(path)), *ids_in(runtime, place)]


def aliases_of(runtime: Runtime, key: str, trace: str) -> set[str]:
    # A subagent has its parent's alias, and an id of another form.
    if runtime.alias_pattern and re.fullmatch(runtime.id_pattern, key):
        return set(map(os.fsdecode, re.findall(runtime.alias_pattern, _tail(trace))))
    return set()


def _tail(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as stream:
        stream.seek(max(os.fstat(stream.fileno()).st_size - _TAIL_BYTES, 0))
        return stream.read()
    return b""
