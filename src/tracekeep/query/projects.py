"""Which Sessions `--project` means."""

import posixpath
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import apsw

from tracekeep.model.places import ALONE, slashed, spelling, worktree_of
from tracekeep.model.remotes import repository_name
from tracekeep.query.conditions import Conditions
from tracekeep.query.folders import as_path, in_project, is_folder

_PLACES = "SELECT DISTINCT working_directory, project, remote FROM _sessions"


def keep_project(db: apsw.Connection, where: Conditions, given: str) -> None:
    """Keep the Sessions, `s`, of the projects that this names, or else of the folders that fit."""
    if given.startswith(ALONE):
        where.add("coalesce(s.project, '') = ?", given.removeprefix(ALONE))
        return
    places: list[Any] = db.execute(_PLACES).fetchall()
    path = as_path(given)
    if path is None and (named := _projects_named(given, places)):
        where.among("s.project", named)
        return
    fits, folders = in_project(given, whole_names=False), {row[0] for row in places if row[0]}
    inside = set(filter(fits, folders))
    if path is None:
        where.among("s.working_directory", inside)
        return
    # The index takes two spellings for one folder even where this machine tells them apart.
    below = f"{spelling(path)}/"
    lookalikes = [f for f in folders - inside if f"{spelling(slashed(f))}/".startswith(below)]
    among = "IN (SELECT value FROM json_each(?))"
    where.add(
        f"s.working_directory {among}"
        f" OR (s.project {among} AND NOT coalesce(s.working_directory {among}, 0))",
        *map(Conditions.listed, (inside, _projects_at(path, fits, places), lookalikes)),
    )


def keep_folder(db: apsw.Connection, where: Conditions, given: str) -> None:
    """For `forget`, which goes by whole names of folders and never by an inferred project."""
    query = "SELECT DISTINCT working_directory FROM _sessions WHERE working_directory NOT NULL"
    folders = (folder for (folder,) in db.execute(query))
    fits = in_project(given, whole_names=True)
    where.among("s.working_directory", [folder for folder in folders if fits(folder)])


def _projects_named(given: str, places: list[Any]) -> set[str]:
    """By the last parts of the project's folder or, failing that, of its remote."""

    def plain(name: str) -> str:
        return "/" + posixpath.normpath(normalize("NFC", slashed(name))).lower()

    wanted = plain(repository_name(given) or given)
    projects = {project for _, project, _ in places if project}
    remotes = {(project, remote) for _, project, remote in places if project and remote}
    return {project for project in projects if plain(project).endswith(wanted)} or {
        project
        for project, remote in remotes
        if plain(repository_name(remote) or "").endswith(wanted)
    }


def _projects_at(path: str, holds: Callable[[str], bool], places: list[Any]) -> set[str]:
    """Those whose main folder is at or below the path, and one of which it is another clone."""
    found = set(filter(holds, {project for _, project, _ in places if project}))
    if worktree_of(spelling(path)) is None:
        is_here = is_folder(path)
        for clone in {project for folder, project, _ in places if folder and is_here(folder)}:
            folders = {clone, *(folder for folder, project, _ in places if project == clone)}
            around = (each for each in folders if each and not is_here(each))
            if clone and not any(in_project(each, whole_names=True)(path) for each in around):
                found.add(clone)
    return found
