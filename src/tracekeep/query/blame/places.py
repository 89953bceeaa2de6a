"""Whether a Session worked in this repository, which may since have moved or been cloned."""

import os
import re
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from tracekeep.errors import TracekeepError
from tracekeep.model.ids import id_range
from tracekeep.model.remotes import repository_name
from tracekeep.query.blame.repository import Repository
from tracekeep.query.connection import IndexReader

_FACTS = "SELECT working_directory, project, remote, git_commit FROM main._sessions WHERE rowid = ?"
_HASHES = "SELECT hash FROM main._commits WHERE item_id BETWEEN ? AND ? LIMIT 50"


class Place(IntEnum):
    # Another repository on this machine.
    APART = 0
    # It names another remote, as a fork or a renamed repository does too.
    DOUBTFUL = 1
    UNSTATED = 2
    HERE = 3


class Places:
    def __init__(self, db: IndexReader, repository: Repository) -> None:
        self._db, self._repository = db, repository
        self._places: dict[tuple[int, str], Place] = {}
        self._on_disk: dict[str, Place | None] = {}
        self._sessions: dict[int, Any] = {}
        self._remotes = _remote_names(repository)
        self._names = {_name(each) for each in (str(repository.root), *self._remotes)}

    def root_of(self, session_id: int, file: str, path: str) -> str | None:
        """The working tree in which `file` is the repository's `path`, if there can be one."""
        if not f"/{file}".lower().endswith(f"/{path}".lower()):
            return None
        root = _slashed(file[: -len(path)])
        for above in (str(self._repository.root), *self._facts(session_id)[:2]):
            above = _slashed(above or "")
            if above and root.startswith(f"{above}/"):
                folder = self._repository.root / root[len(above) :].lstrip("/")
                # Such as `docs/README.md` for `README.md`. A package may be named as its project.
                is_ours = os.path.isdir(folder) and not os.path.exists(folder / ".git")
                if is_ours and self._root_on_disk(root) is not Place.HERE:
                    return None
        return root

    def of_session(self, session_id: int) -> Place:
        return self.of(session_id, _slashed(self._facts(session_id)[0] or ""))

    def of(self, session_id: int, root: str) -> Place:
        if (session_id, root) not in self._places:
            self._places[session_id, root] = self._judge(session_id, root)
        return self._places[session_id, root]

    def _judge(self, session_id: int, root: str) -> Place:
        if (place := self._root_on_disk(root)) is not None:
            return place
        _, project, remote, commit = self._facts(session_id)
        ours = f"{_slashed(str(self._repository.root))}/"
        if any(f"{_slashed(each)}/".startswith(ours) for each in (root, project) if each):
            return Place.HERE
        remote = remote and repository_name(remote)
        if _name(remote or root) in self._names:
            return Place.HERE
        hashes = [each for (each,) in self._db.execute(_HASHES, id_range(session_id))]
        if self._repository.known([*hashes, commit or ""]):
            return Place.HERE
        return Place.DOUBTFUL if remote and self._remotes else Place.UNSTATED

    def _facts(self, session_id: int) -> Any:
        if session_id not in self._sessions:
            self._sessions[session_id] = self._db.execute(_FACTS, (session_id,)).get
        return self._sessions[session_id]

    def _root_on_disk(self, root: str) -> Place | None:
        """None unless a working tree is there now."""
        if root not in self._on_disk:
            self._on_disk[root] = None
            # Looking at a network path that a trace names would connect to it.
            is_local = os.path.isabs(root) and not root.startswith("//")
            if is_local and os.path.exists(f"{root}/.git"):
                with suppress(TracekeepError):
                    self._on_disk[root] = Place.HERE if self._is_clone(root) else Place.APART
        return self._on_disk[root]

    def _is_clone(self, root: str) -> bool:
        if os.path.samefile(root, self._repository.root):
            return True
        other = Repository(Path(root))
        # Both ways, since either may be shallow.
        return bool(
            self._remotes & _remote_names(other)
            or other.known(self._roots)
            or self._repository.known(other.first_commits())
        )

    @cached_property
    def _roots(self) -> set[str]:
        return self._repository.first_commits()


def _remote_names(repository: Repository) -> set[str]:
    return {name for url in repository.remotes if (name := repository_name(url))}


def _slashed(path: str) -> str:
    return path.replace("\\", "/").rstrip("/")


def _name(path: str) -> str:
    """Alike for `git-sync`, `GitSync` and `git_sync.git`."""
    return re.sub(r"\.git$|[-_.]", "", _slashed(path).rpartition("/")[2].lower())
