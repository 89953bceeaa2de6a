"""Where runtimes keep their files, and which of the files there are worth a look."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from tracekeep.runtimes.base import Runtime
from tracekeep.runtimes.registry import runtimes

# A runtime's name -> its folders on this machine.
Places = dict[str, list[str]]
# What is left of a runtime's layout at some depth: patterns, as their parts.
Layout = list[list[str]]


def standard_places() -> Places:
    """Where each installed runtime keeps traces on this machine, whether or not any are there."""
    return {
        name: list(dict.fromkeys(map(os.path.realpath, runtime.places(Path.home(), os.environ))))
        for name, runtime in runtimes().items()
    }


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith(os.path.join(root, "")) for root in roots)


def native_place(runtime: Runtime, path: str, places: Places) -> str | None:
    """The path under the runtime's home: this machine's, or a copy of another's."""
    _, in_a_home, under_home = path.replace(os.sep, "/").rpartition(f"/{runtime.home}/")
    if in_a_home and f"{under_home}/".startswith(tuple(f"{name}/" for name in runtime.folders)):
        return under_home
    for place in places.get(runtime.name, ()):
        if path.startswith(place) and is_within(path, [place]):
            name = os.path.basename(place)
            folder = name if name in runtime.folders else runtime.folders[0]
            return folder + path[len(place) :].replace(os.sep, "/")
    return None


def folder_owners(path: str, places: Places) -> list[Runtime]:
    return [each for each in runtimes().values() if native_place(each, path, places)]


def layout_at(path: str, places: Places) -> Layout | None:
    """What a runtime keeps at or below the path. None where no runtime's layout applies."""
    for runtime in runtimes().values():
        if runtime.layout and (place := native_place(runtime, path, places)):
            layout = [pattern.split("/") for pattern in runtime.layout]
            for name in place.split("/"):
                layout = below(layout, name)
            return layout
    return None


def below(layout: Layout, name: str) -> Layout:
    return [parts[1:] for parts in layout if parts and fnmatchcase(name, parts[0])]
