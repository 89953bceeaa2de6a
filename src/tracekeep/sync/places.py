"""Where runtimes keep their files."""

import os
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tracekeep.runtimes.base import Runtime
from tracekeep.runtimes.registry import runtimes

# A runtime's name -> each of its real paths on this machine -> that path's place under its home.
# The place of a home itself is empty.
Places = dict[str, dict[str, str]]


class Spot(NamedTuple):
    """A path as its runtime knows it."""

    runtime: Runtime
    place: str

    def child(self, name: str) -> "Spot":
        return Spot(self.runtime, f"{self.place}/{name}" if self.place else name)


def standard_places() -> Places:
    """Where each installed runtime keeps history on this machine, whether or not any is there."""
    user_home = Path.home()

    @cache
    def real(path: str) -> str:
        """Most of these paths are absent, and only the few folders above them need resolving."""
        folder, name = os.path.split(path)
        if name in ("", os.pardir) or os.path.lexists(path):
            return os.path.realpath(path)
        return os.path.join(real(folder), name)

    return {name: _places_of(runtime, user_home, real) for name, runtime in runtimes().items()}


def _places_of(runtime: Runtime, user_home: Path, real: Callable[[str], str]) -> dict[str, str]:
    homes, found = runtime.homes(user_home, os.environ), {}
    for path in runtime.places(user_home, os.environ):
        named = (each for each in runtime.folders if path.as_posix().endswith(f"/{each}"))
        place = next(named, None) or (path.name if path.parent in homes else runtime.folders[0])
        found[real(str(path))] = place
    for home in filter(os.path.isdir, homes):
        found.setdefault(os.path.realpath(home), "")
        for pattern in runtime.session_data:
            if pattern.partition("/")[0] not in runtime.folders:
                for path in sorted(home.glob(pattern)):
                    if _is_what_it_seems(path):
                        found[os.path.realpath(path)] = path.relative_to(home).as_posix()
    for apps in runtime.app_homes(user_home, os.environ):
        found.update((os.path.realpath(apps / each), each) for each in runtime.app_folders)
    return found


def _is_what_it_seems(path: Path) -> bool:
    """All in such a place is kept, so a link there counts only if it leads to its namesake."""
    return not path.is_symlink() or os.path.realpath(path).endswith(path.name)


def roots_of(places: Places) -> list[str]:
    """The folders and files that a sync looks in."""
    return [path for each in places.values() for path, place in each.items() if place]


def homes_of(places: Places) -> dict[str, Runtime]:
    homes = ((name, path) for name in places for path, place in places[name].items() if not place)
    return {path: runtimes()[name] for name, path in homes}


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith(os.path.join(root, "")) for root in roots)


def native_place(runtime: Runtime, path: str, places: Places) -> str | None:
    """The path under the runtime's home, if in a folder of history: ours, or a copy of one."""
    portable = path.replace(os.sep, "/")
    for folder in runtime.app_folders:
        if (start := f"{portable}/".find(f"/{folder}/")) >= 0:
            return portable[start + 1 :]
    _, in_a_home, under_home = portable.rpartition(f"/{runtime.home}/")
    if in_a_home and _is_history(runtime, under_home):
        return under_home
    for root, place in places.get(runtime.name, {}).items():
        if place and path.startswith(root) and is_within(path, [root]):
            return place + portable[len(root) :]
    return None


def _is_history(runtime: Runtime, place: str) -> bool:
    top = place.partition("/")[0]
    return f"{place}/".startswith(tuple(f"{name}/" for name in runtime.folders)) or any(
        fnmatchcase(top, pattern) for pattern in runtime.session_data
    )


def spots_of(path: str, places: Places) -> list[Spot]:
    """The path as each runtime knows it that has it in a folder of history."""
    everyone = runtimes().values()
    return [Spot(each, place) for each in everyone if (place := native_place(each, path, places))]


def folder_owners(path: str, places: Places) -> list[Runtime]:
    return [spot.runtime for spot in spots_of(path, places)]


def spot_of(path: str, places: Places) -> Spot | None:
    """None unless the path is in a runtime's folders of history."""
    return next(iter(spots_of(path, places)), None)


def spot_in_home(path: str, places: Places) -> Spot | None:
    """The same for a path anywhere in one of this machine's homes."""
    homes = homes_of(places)
    home = max((each for each in homes if is_within(path, [each])), key=len, default=None)
    if home is None:
        return None
    return Spot(homes[home], path[len(home) + 1 :].replace(os.sep, "/"))
