"""Following lines back through git's history to the change that wrote them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tracekeep.model.common_lines import common_lines
from tracekeep.model.places import slashed
from tracekeep.query.blame.candidates import Candidates
from tracekeep.query.blame.carrying import Removed, carried, removed_by
from tracekeep.query.blame.claims import Claim, Claims, Evidence, Version
from tracekeep.query.blame.diffs import file_diffs
from tracekeep.query.blame.places import Places
from tracekeep.query.blame.repository import Commit, Origin, Repository
from tracekeep.query.blame.text import Text
from tracekeep.query.connection import IndexReader

_MOST_MOVES = 12
# Of a larger patch, only the file's own part is searched for moved lines.
_LARGEST_PATCH = 1 << 20


class Traced(NamedTuple):
    # The commit that wrote the line. None if it is not committed.
    commit: str | None
    claim: Claim | None


class Tracer:
    def __init__(self, db: IndexReader, repository: Repository) -> None:
        self.repository = repository
        self.evidence = Evidence(Candidates(db), Places(db, repository), self._content_of)
        self._contents: dict[tuple[str | None, str], bytes] = {}

    def working(self, path: str, text: Text, lines: Collection[int]) -> dict[int, Traced]:
        repository, head = self.repository, self.repository.head
        diffs = repository.uncommitted
        own = next((diff for diff in diffs if diff.path == path), None)
        old_path = own.old_path if own else None if repository.at_head(path) is None else path
        before = Text((old_path and repository.at_head(old_path)) or b"")
        kept = own.kept(len(text.keys)) if own else _kept(before, text)
        earlier = {line: (old_path or "", kept[line]) for line in lines if line in kept}
        found = {}
        if new := [line for line in lines if line not in kept]:
            since = repository.commits([head])[head].authored_at if head else 0
            moved = carried(path, text, new, removed_by(diffs))
            found = self._written(Version(path, old_path, before, text, None, since), new, moved)
            earlier |= moved
        return found | (self._followed(head, earlier, 0) if head else {})

    def committed(
        self, commit: str, path: str, lines: Collection[int], moves: int = 0
    ) -> dict[int, Traced]:
        # By origin and line there: the lines here.
        origins = defaultdict[Origin, dict[int, int]](dict)
        for line, (origin, there) in self.repository.blame(commit, path, lines).items():
            origins[origin][there] = line
        commits = self.repository.commits({origin.commit for origin in origins})
        parents = {c.id: c.parents[0] for c in commits.values() if c.parents}
        self.repository.commits(set(parents.values()))
        patches = self.repository.diffs(parents.items(), "--diff-filter=MDR", "-M")
        names = {
            each: (f"{parents.get(each.commit)}:{each.old_path}", f"{each.commit}:{each.path}")
            for each in origins
        }
        blobs = self.repository.blobs(
            name for each, pair in names.items() for name in pair[each.old_path is None :]
        )
        found: dict[int, Traced] = {}
        for origin, places in origins.items():
            before, after = (Text(blobs.get(name, b"")) for name in names[origin])
            version = self.version(commits[origin.commit], *origin[1:], before, after)
            removed = _removed(patches.get(origin.commit, b""), origin.path)
            moved = carried(origin.path, after, places, removed) if moves < _MOST_MOVES else {}
            traced = self._written(version, places, moved)
            if moved:
                traced |= self._followed(parents[origin.commit], moved, moves + 1)
            found |= {places[there]: each for there, each in traced.items()}
        return found

    def version(
        self, commit: Commit, path: str, old_path: str | None, before: Text, after: Text
    ) -> Version:
        parents = self.repository.commits(commit.parents[:1]).values()
        since = min(commit.authored_at, max((each.authored_at for each in parents), default=0))
        is_cut_off = not commit.parents and commit.id in self.repository.cut_off
        return Version(path, old_path, before, after, commit, since, is_cut_off)

    def _written(
        self, version: Version, lines: Collection[int], moved: Collection[int]
    ) -> dict[int, Traced]:
        new = [line for line in lines if line not in moved]
        claims = Claims(self.evidence, version).added(new) if new else {}
        commit = version.commit.id if version.commit else None
        return {line: Traced(commit, claims.get(line)) for line in new}

    def _followed(
        self, commit: str, places: dict[int, tuple[str, int]], moves: int
    ) -> dict[int, Traced]:
        found: dict[int, Traced] = {}
        for path in dict.fromkeys(path for path, _ in places.values()):
            lines = {line: there for line, (name, there) in places.items() if name == path}
            traced = self.committed(commit, path, set(lines.values()), moves)
            found |= {line: traced[there] for line, there in lines.items() if there in traced}
        return found

    def _content_of(self, commit: Commit | None, file: str) -> bytes:
        """An edit's file may be under any root, so the longest end of its path that exists."""
        key = (commit and commit.id, file)
        if key not in self._contents:
            # On Windows, a part with backslashes could lead out of the tree, or to a server.
            parts = [p for p in slashed(file).split("/") if p.isprintable() and p.strip(".")]
            paths = ["/".join(parts[start:]) for start in range(len(parts))]
            if commit:
                found = iter(self.repository.blobs(f"{commit.id}:{p}" for p in paths).values())
            else:
                found = _contents(self.repository.root, paths)
            self._contents[key] = next(found, b"")
        return self._contents[key]


def _kept(before: Text, after: Text) -> dict[int, int]:
    """Where lines were. Git shows no change to a file that it is told to skip or take as binary."""
    if before.keys == after.keys:
        return {line: line for line in range(len(after.keys))}
    return {new: old for old, new in common_lines(before.keys, after.keys)}


def _contents(root: Path, paths: list[str]) -> Iterator[bytes]:
    for path in paths:
        if ":" not in path and os.path.isfile(root / path) and os.access(root / path, os.R_OK):
            yield (root / path).read_bytes()


def _removed(patch: bytes, path: str) -> list[Removed]:
    is_small = len(patch) <= _LARGEST_PATCH
    return removed_by(diff for diff in file_diffs(patch) if is_small or diff.path == path)
