"""Making a change to the user's own prices count, and carrying their file along."""

import shutil
from contextlib import closing
from pathlib import Path

from tracekeep import lock
from tracekeep.database import store_errors, transaction
from tracekeep.drafts import replacing
from tracekeep.folder import INDEX_FILE, PRICES_FILE
from tracekeep.index.pricing.stored import StoredCosts
from tracekeep.index.store import open_index
from tracekeep.index.summaries import Summaries


def reprice(folder: Path) -> None:
    """Price the index's calls anew, from its own rows. Raise `BusyError` beside another writer."""
    with (
        lock.hold(folder, wait=False),
        store_errors(folder / INDEX_FILE),
        closing(open_index(folder)) as db,
        transaction(db),
    ):
        summaries = Summaries(db)
        StoredCosts(db, folder).update()
        summaries.update()


def copy_prices(source: Path, target: Path) -> None:
    """From one folder to another, unless that has prices of its own."""
    if (source / PRICES_FILE).is_file() and not (target / PRICES_FILE).exists():
        with replacing(target / PRICES_FILE) as draft:
            shutil.copyfile(source / PRICES_FILE, draft)
