"""Rewriting the stores after an erasure, so that no free page, log or search term has a trace."""

from contextlib import closing
from pathlib import Path

import apsw

from tracekeep.database import store_errors
from tracekeep.errors import BusyError
from tracekeep.evidence.store import Evidence
from tracekeep.folder import INDEX_FILE
from tracekeep.index.store import open_index


def scrub_if_needed(folder: Path, evidence: Evidence) -> None:
    """The need is noted with the erasure itself, so a later sync finishes what a crash left."""
    if not evidence.db.execute("SELECT unscrubbed FROM store").get:
        return
    with store_errors(folder / INDEX_FILE), closing(open_index(folder)) as index:
        # A deleted term stays in the search index until its segment is merged.
        index.execute("INSERT INTO item_search (item_search) VALUES ('optimize')")
        _rewrite(index)
    evidence.db.execute("DELETE FROM remains")  # Nobody can tell what they hold.
    _rewrite(evidence.db)
    evidence.db.execute("UPDATE store SET unscrubbed = 0")


def _rewrite(db: apsw.Connection) -> None:
    db.execute("VACUUM")
    try:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError as error:
        raise BusyError(
            f"a long query holds an old state of {db.filename}, so erased bytes are still in that "
            "file. Run `tracekeep sync` when it has ended."
        ) from error
