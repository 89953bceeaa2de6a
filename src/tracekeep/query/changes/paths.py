"""Which files a user's path names, and where a Session's patch applies."""

import os

from tracekeep.errors import InvalidInputError
from tracekeep.model.places import slashed, spelling, worktree_of
from tracekeep.query.connection import IndexReader
from tracekeep.runtimes.edits.paths import resolved


class Named:
    """A path in full, from the current folder, or any number of its last parts."""

    def __init__(self, given: str) -> None:
        if (
            not given.strip("/")
            or "\0" in given
            or given != given.encode(errors="replace").decode()
        ):
            raise InvalidInputError(f"{given!r:.80} is no file's path")
        self.here = spelling(resolved(os.path.abspath(os.path.expanduser(given)), None))
        self._ends = {spelling(resolved(each, None)) for each in (given, slashed(given))}
        self.names = {each.rpartition("/")[2].lower() for each in (self.here, *self._ends)}

    def fits(self, path: str) -> bool:
        key = spelling(path)
        ends = self._ends if key[1:2] != ":" else {each.lower() for each in self._ends}
        return key == self.here or any(key == end or key.endswith(f"/{end}") for end in ends)


def below(folder: str | None, path: str) -> str | None:
    """The path from the folder, if it lies there."""
    key, start = spelling(path), f"{spelling(folder)}/" if folder else None
    if start is None:
        return None if path.startswith(("/", "~", "$", "../")) or path[1:2] == ":" else path
    if not key.startswith(start):
        return None
    return "/".join(path.split("/")[-1 - key[len(start) :].count("/") :])


def folder_of(db: IndexReader, session_id: int) -> str | None:
    """The top of the working tree that the Session was in, as far as that is known."""
    query = """SELECT working_directory, branch, repository, project FROM main._sessions
        WHERE session_id = ?"""
    folder, branch, *tops = (
        each and slashed(each) for each in db.execute(query, (session_id,)).get
    )
    if not folder:
        return None
    worktree = worktree_of(folder)
    tops = [worktree and _with_branch(worktree[0], folder, branch or ""), *tops]
    return str(next((top for top in tops if top and below(top, f"{folder}/x")), folder))


def _with_branch(top: str, folder: str, branch: str) -> str:
    """A worktree that is named for a branch such as `fix/login` lies as deep as that name."""
    parts, depth = folder.split("/"), top.count("/") + 1
    is_nested = branch.startswith(f"{parts[depth - 1]}/")
    return "/".join(parts[: depth + branch.count("/")]) if is_nested else top
