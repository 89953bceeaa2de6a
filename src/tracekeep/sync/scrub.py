"""Rewriting the stores after an erasure, so that no free page, log or search term has a trace."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import apsw

from tracekeep.database import delete_store, rewrite, store_errors, store_size, transaction
from tracekeep.errors import StoreError
from tracekeep.evidence.archive import Archive
from tracekeep.evidence.losses import EARLIER_INDEX
from tracekeep.evidence.store import Evidence
from tracekeep.figures import size
from tracekeep.folder import EVIDENCE_FILE, FINDINGS_FILE, INDEX_FILE, LEDGER_FILE
from tracekeep.index.store import open_index
from tracekeep.meaning.store import scrub_vectors

# Merging the search terms first grows the index and its log by up to this share of it.
_MERGING_SHARE = 0.5
# The index keeps each model's rates under its name, also after the model's calls have gone.
_DROP_UNUSED_PRICES = (
    "DELETE FROM _prices WHERE model NOT IN (SELECT model FROM _model_calls WHERE model NOT NULL)"
)


def check_room(folder: Path) -> None:
    """Refuse to begin an erasure that the disks are too full to finish.

    SQLite rewrites a store into its temporary folder, and from there into the store's log. However
    much goes, tombstones and seals can leave a store about as large as it was.
    """
    copy = max(store_size(folder / name) for name in (EVIDENCE_FILE, INDEX_FILE, LEDGER_FILE))
    for place, needed, free in _shortages(folder, copy):
        raise StoreError(
            f"nothing was erased: rewriting the stores needs {size(needed)} free on the disk of "
            f"{place}, which has {size(free)}. One of the copies goes to {_temporary_folder()}; "
            f"{'TMP' if os.name == 'nt' else 'SQLITE_TMPDIR'} can move it to another disk."
        )


def _shortages(folder: Path, copy: int) -> Iterator[tuple[Path, int, int]]:
    """Each place that is too full to rewrite this many bytes at once, its need and its room."""
    temporary = _temporary_folder()
    needs = {folder: copy + int(_MERGING_SHARE * store_size(folder / INDEX_FILE))}
    shared = folder if temporary.stat().st_dev == folder.stat().st_dev else temporary
    needs[shared] = needs.get(shared, 0) + copy
    for place, needed in needs.items():
        if (free := shutil.disk_usage(place).free) < needed:
            yield place, needed, free


def _temporary_folder() -> Path:
    """As SQLite chooses it: https://sqlite.org/tempfiles.html, section 5."""
    named = [os.environ.get(name, "") for name in ("SQLITE_TMPDIR", "TMPDIR")]
    choices = [] if os.name == "nt" else [*named, "/var/tmp", "/usr/tmp", "/tmp"]
    usable = (each for each in choices if os.path.isdir(each) and os.access(each, os.W_OK))
    return Path(next(usable, None) or tempfile.gettempdir())


def scrub_if_needed(folder: Path, evidence: Evidence) -> None:
    """The need is noted with the erasure itself, so a later sync finishes what a crash left."""
    if not evidence.header.unscrubbed:
        return
    # Imported late, since a sync that finds no change needs no thread.
    from concurrent.futures import ThreadPoolExecutor

    both = store_size(folder / EVIDENCE_FILE) + store_size(folder / INDEX_FILE)
    has_room_for_both = not any(_shortages(folder, both))
    with ThreadPoolExecutor(1) as beside:
        index = beside.submit(_scrub_index, folder)
        if not has_room_for_both:
            index.result()
        (archive := Archive(evidence)).scrub()
        index.result()
    # Last, when no question can still be reading what was erased. It has hashes of secrets.
    (folder / FINDINGS_FILE).unlink(missing_ok=True)
    archive.end_scrubbing()


def _scrub_index(folder: Path) -> None:
    from tracekeep.index import segments

    with store_errors(folder / INDEX_FILE), closing(open_index(folder)) as index:
        with transaction(index):
            index.execute(_DROP_UNUSED_PRICES)
            segments.purge(index)
        for _ in range(2):  # The first may only finish a merge that had copied deleted terms.
            index.execute("INSERT INTO item_search_titles (item_search_titles) VALUES ('optimize')")
        index.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)  # So that the log starts anew.
        rewrite(index)
        scrub_vectors(folder, index)
    delete_store(folder / EARLIER_INDEX)
