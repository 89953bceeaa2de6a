"""Which working folders belong to one repository, from what the traces say and nothing else.

The answer depends only on the set of places, so the order of indexing cannot matter.

1. Each place gets a folder: its repository's root if it states one, and a worktree's main folder.
2. A folder inside another goes to that one, unless something says that they are two repositories.
3. Folders with one remote are one project. So are a worktree and the one repository of its name.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tracekeep.model.places import (
    home_of,
    is_shared,
    is_shelf,
    last_name,
    of_windows,
    slashed,
    spelling,
    worktree_of,
)
from tracekeep.model.remotes import repository_name

_PULL_REQUEST = re.compile(r"(.+?)(?:/-)?/(?:pull|pulls|pull-requests|merge_requests)/\d+")


class Place(NamedTuple):
    """Where a Session worked."""

    working_directory: str | None
    repository: str | None
    remote: str | None
    has_branch: bool


@dataclass
class _Folder:
    # As traces spell it.
    spellings: set[str] = field(default_factory=set)
    remotes: set[str] = field(default_factory=set)
    in_git: bool = False
    # Whether it is known to be the top of a repository.
    is_root: bool = False
    # If it holds worktrees away from their repository, that repository's name.
    worktree_of: str | None = None


def projects_of(
    places: Collection[Place], pull_requests: Iterable[tuple[Place, str]] = ()
) -> dict[Place, str | None]:
    """Each place's project: its main folder, or its remote if no folder would tell it apart."""
    return _Grouping(places, pull_requests).projects()


class _Grouping:
    def __init__(
        self, places: Collection[Place], pull_requests: Iterable[tuple[Place, str]]
    ) -> None:
        self.folders = defaultdict[str, _Folder](_Folder)
        self.remote_of = {each: each.remote and repository_name(each.remote) for each in places}
        paths = {
            each: path for each in places if (path := each.repository or each.working_directory)
        }
        self.seen = {_key(path) for path in paths.values()}
        self.seen_names = set(map(last_name, self.seen))
        self.folder_of = {place: self._add(place, path) for place, path in paths.items()}
        self.top_of = self._nest()
        self._add_pull_requests(pull_requests)
        self.moved = _moved(each.remotes for each in self.folders.values())
        self.named = defaultdict[str, list[str]](list)
        for top in set(self.top_of.values()):
            if not self.folders[top].worktree_of and not is_shared(top):
                self.named[last_name(top)].append(top)
        self._lend_remotes()

    def _add(self, place: Place, path: str) -> str:
        key, tree = _key(path), worktree_of(_key(path))
        if tree and not (tree.is_certain or tree.main in self.seen or tree.name in self.seen_names):
            tree = None
        if tree:
            shorter = tree.main or tree.folder
            key, path = shorter, _cut(path, key, shorter)
        folder, remote = self.folders[key], self.remote_of[place]
        folder.spellings.add(path)
        folder.remotes.update([remote] if remote else [])
        folder.is_root |= bool(tree or place.repository)
        folder.in_git |= bool(folder.is_root or place.remote or place.has_branch)
        folder.worktree_of = (tree and tree.name) or folder.worktree_of
        return key

    def _nest(self) -> dict[str, str]:
        """For each folder, the outermost one of its repository."""
        below = defaultdict[str, set[str]](set)
        for key, folder in self.folders.items():
            for above in self._above(key) if not folder.is_root else ():
                below[above] |= folder.remotes
        tops: dict[str, str] = {}
        for key in sorted(self.folders, key=lambda each: (len(each), each)):
            inner, tops[key] = self.folders[key], key
            top = next((tops[above] for above in self._above(key)), None)
            if top is not None and self._holds(top, inner, below[top]):
                tops[key] = top
                self.folders[top].remotes |= inner.remotes
        return tops

    def _above(self, key: str) -> Iterator[str]:
        """The known folders around it, the nearest first."""
        while key := key.rpartition("/")[0]:
            if key in self.folders:
                yield key

    def _holds(self, key: str, inner: _Folder, remotes_below: set[str]) -> bool:
        outer = self.folders[key]
        if inner.is_root or is_shared(key):
            return False
        if inner.remotes and outer.remotes:
            return bool(inner.remotes & outer.remotes)
        if is_shelf(key) and not (outer.is_root or outer.remotes):
            return False
        if inner.remotes:
            is_named = last_name(key) in map(last_name, inner.remotes)
            return is_named or (outer.in_git and remotes_below == inner.remotes)
        return outer.in_git or not inner.in_git

    def _add_pull_requests(self, pull_requests: Iterable[tuple[Place, str]]) -> None:
        """One stands for a missing remote only in a folder of its name: it may be to any other."""
        found = defaultdict[str, set[str]](set)
        for place, url in pull_requests:
            address = _PULL_REQUEST.match(url)
            remote = address and repository_name(address[1])
            if remote and place in self.folder_of:
                top = self.top_of[self.folder_of[place]]
                if last_name(top) == last_name(remote):
                    found[top].add(remote)
        for top, remotes in found.items():
            self.folders[top].remotes = self.folders[top].remotes or remotes

    def _namesakes(self, top: str, name: str) -> list[str]:
        """The repositories that a worktree may be of. Those in other people's homes are not."""
        home = home_of(top)
        near = [each for each in self.named[name] if home_of(each) == home]
        return near or [each for each in self.named[name] if home_of(each) is None]

    def _lend_remotes(self) -> None:
        """A worktree's remote is that of its repository, where perhaps no Session states one."""
        lent = defaultdict[str, set[str]](set)
        for key, folder in self.folders.items():
            if folder.worktree_of and len(mains := self._namesakes(key, folder.worktree_of)) == 1:
                lent[mains[0]] |= folder.remotes
        for top, remotes in lent.items():
            if not self.folders[top].remotes and len({self.moved[each] for each in remotes}) == 1:
                self.folders[top].remotes = remotes

    def _identity(self, top: str) -> str:
        """What the Sessions of this folder that state no remote belong to."""
        folder = self.folders[top]
        remotes = {self.moved[each] for each in folder.remotes}
        if len(remotes) > 1:
            remotes = {each for each in remotes if _bare(each) == _bare(top)}
        if len(remotes) == 1 and not is_shared(top):
            return remotes.pop()
        if folder.worktree_of is None or folder.remotes:
            return f"folder {top}"
        found = {self._identity(each) for each in self._namesakes(top, folder.worktree_of)}
        return found.pop() if len(found) == 1 else f"worktrees {home_of(top)} {folder.worktree_of}"

    def projects(self) -> dict[Place, str | None]:
        identities, tops = dict[Place, str](), defaultdict[str, set[str]](set)
        of_top = {top: self._identity(top) for top in set(self.top_of.values())}
        for place, remote in self.remote_of.items():
            top = self.top_of[self.folder_of[place]] if place in self.folder_of else None
            if remote:
                identities[place] = self.moved.get(remote, remote)
            elif top is not None:
                identities[place] = of_top[top]
            if top is not None:
                tops[identities[place]].add(top)
        labels = {identity: self._label(identity, each) for identity, each in tops.items()}
        uses = Counter(map(_key, labels.values()))
        for identity, label in list(labels.items()):
            is_remote = identity in self.moved
            if is_remote and uses[_key(label)] > 1:
                del labels[identity]
        named = {place: labels.get(identity, identity) for place, identity in identities.items()}
        return {place: named.get(place) for place in self.remote_of}

    def _label(self, identity: str, tops: set[str]) -> str:
        """The folder that is most like the repository's main one."""
        name = _bare(identity) if identity in self.moved else None

        def rank(top: str) -> tuple[bool, bool, int, str]:
            return bool(self.folders[top].worktree_of), _bare(top) != name, len(top), top

        top = min(tops, key=rank)
        path, root = min(self.folders[top].spellings), top
        # Work may have been done only in subfolders.
        while root and _bare(root) != name and not self.folders[top].is_root:
            root = root.rpartition("/")[0]
        return _cut(path, top, root if root and not is_shared(root) else top)


def _key(path: str) -> str:
    return spelling(slashed(path))


def _cut(path: str, key: str, shorter: str) -> str:
    """A path as its trace spells it, without the end that was taken off its key."""
    if shorter == key:
        return path.rstrip("/\\") if "/" in key else path
    rest_of_name, *lost = key[len(shorter) :].split("/")
    kept = posixpath.normpath(slashed(path)).rsplit("/", len(lost))[0]
    kept = kept[: len(kept) - len(rest_of_name)]
    return kept.replace("/", "\\") if "\\" in path and of_windows(kept) else kept


def _bare(name: str) -> str:
    return re.sub(r"[._-]", "", last_name(name))


def _moved(remotes_by_folder: Iterable[set[str]]) -> dict[str, str]:
    """One remote for all of one name that a folder has had: the repository moved, or was forked."""
    groups: dict[str, set[str]] = {}
    for remotes in remotes_by_folder:
        by_name = defaultdict[str, set[str]](set)
        for remote in remotes:
            by_name[_bare(remote)] |= groups.get(remote, {remote})
        for group in by_name.values():
            groups |= dict.fromkeys(group, group)
    return {remote: min(group) for remote, group in groups.items()}
