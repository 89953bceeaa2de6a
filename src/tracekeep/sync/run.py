"""A sync: archive what is new, durably, and then index it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tracekeep import lock
from tracekeep.database import store_errors
from tracekeep.errors import NotFoundError
from tracekeep.evidence.store import Evidence
from tracekeep.folder import StrPath, printable
from tracekeep.sync.archiving import Archiving
from tracekeep.sync.freshness import follows, note_folders
from tracekeep.sync.indexing import check_index, stamp_index, update_index
from tracekeep.sync.places import is_within, standard_places
from tracekeep.sync.report import Effort, SyncReport
from tracekeep.sync.scrub import scrub_if_needed
from tracekeep.sync.sealing import seal
from tracekeep.sync.workers import Workers


@contextmanager
def writing(
    folder: Path, effort: Effort, *, wait: bool = True, rebuild: bool = False
) -> Iterator[tuple[Evidence, Workers]]:
    """Change the archive as its only writer. The index is brought up to date afterwards."""
    with (
        lock.hold(folder, wait=wait, waiting=lambda: effort.begin("waiting")),
        Evidence(folder, write=True) as evidence,
        Workers() as workers,
        store_errors(evidence.path),
    ):
        check_index(folder, evidence, effort)
        yield evidence, workers
        seal(evidence, workers, effort)
        update_index(folder, evidence, workers, effort, rebuild=rebuild)
        if effort.report.complete:
            scrub_if_needed(folder, evidence)
        stamp_index(folder)


def sync(
    folder: Path,
    paths: Sequence[StrPath],
    effort: Effort,
    *,
    wait: bool = True,
    remember: bool = True,
) -> SyncReport:
    """Sync these files and folders or, with none, the standard places and the remembered ones."""
    given = [os.path.realpath(os.path.expanduser(path)) for path in paths]
    if remember:
        for path in given:
            if not os.path.exists(path):
                raise NotFoundError(f"there is no file or folder {printable(path)}")
    places = standard_places()
    standard = [place for each in places.values() for place in each]
    with writing(folder, effort, wait=wait) as (evidence, workers):
        if remember:
            for path in filter(os.path.isdir, given):
                if not is_within(path, [*standard, *evidence.roots()]):
                    evidence.db.execute("INSERT INTO roots VALUES (?)", (os.fsencode(path),))
        roots = given or [*standard, *evidence.roots()]
        effort.report.looked_in = [printable(root) for root in roots]
        archiving = Archiving(evidence, workers, effort, places)
        archiving.run(roots, everywhere=not given)
        if effort.report.complete and not given:
            note_folders(folder, archiving.times)
    return effort.finish()


def catch_up(folder: Path, effort: Effort) -> SyncReport:
    """A sync that nobody asked for. It waits for no other writer."""
    standard, remembered = follows(folder)
    if standard:
        return sync(folder, (), effort, wait=False)
    with writing(folder, effort, wait=False) as (evidence, workers):
        roots = evidence.roots() if remembered else []
        Archiving(evidence, workers, effort, standard_places()).run(roots, everywhere=False)
    return effort.finish()


def capture_known(evidence: Evidence, workers: Workers, effort: Effort) -> None:
    """Archive what is new in the places that history has been captured from, and nowhere else."""
    places = standard_places()
    archiving = Archiving(evidence, workers, effort, places)
    known = list(archiving.capture.signatures())
    used = [
        place
        for each in places.values()
        for place in each
        if any(is_within(k, [place]) for k in known)
    ]
    roots = [*used, *evidence.roots()]
    archiving.run(roots + [path for path in known if not is_within(path, roots)], everywhere=False)


def rebuild(folder: Path, effort: Effort) -> SyncReport:
    """Derive the index from the archive alone. Readers see the old one until it is done."""
    with writing(folder, effort, rebuild=True):
        pass
    return effort.finish()


def remove_folder(folder: Path, path: StrPath) -> None:
    """Stop syncing a remembered folder. What was captured from it stays."""
    root = os.path.realpath(os.path.expanduser(path))
    with Evidence(folder) as evidence:
        if root not in evidence.roots():
            raise NotFoundError(
                f"{printable(root)} is not a remembered folder; `status` lists them"
            )
    with Evidence(folder, write=True) as evidence, store_errors(evidence.path):
        evidence.db.execute("DELETE FROM roots WHERE path = ?", (os.fsencode(root),))
